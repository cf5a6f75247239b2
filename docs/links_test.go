// Package docs has no code. Its tests hold the manual to the programs.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/lab"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link      = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	mention   = regexp.MustCompile(`\bdocs/([\w-]+\.md)(?:#([\w-]+))?`)
	unsafeID  = regexp.MustCompile(`[^\w -]`)
)

func pages(t *testing.T) []string {
	t.Helper()
	names, _ := filepath.Glob("*.md")
	if len(names) == 0 {
		t.Fatal("the manual has no page")
	}
	return names
}

func prose(t *testing.T, page string) string {
	return codeBlock.ReplaceAllString(lab.ReadFile(t, page), "")
}

// leads reports whether a file exists, and has a heading for the anchor if there is one.
func leads(t *testing.T, file, anchor string) bool {
	if _, err := os.Stat(file); err != nil || anchor == "" {
		return err == nil
	}
	for _, h := range heading.FindAllStringSubmatch(prose(t, file), -1) {
		if anchor == strings.ReplaceAll(unsafeID.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") {
			return true
		}
	}
	return false
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "../README.md") {
		for _, l := range link.FindAllStringSubmatch(prose(t, page), -1) {
			file := page
			if l[1] != "" {
				file = filepath.Join(filepath.Dir(page), l[1])
			}
			if !leads(t, file, l[2]) {
				t.Errorf("%s: the link %s leads nowhere", page, l[0][1:])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := lab.ReadFile(t, "../README.md")
	for _, page := range pages(t) {
		if !strings.Contains(readme, "(docs/"+page+")") {
			t.Errorf("README.md has no link to docs/%s", page)
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	for _, root := range []string{"auth", "bench", "cmd", "deploy", "e2e", "examples", "internal", "router", "scripts", "tls"} {
		err := filepath.WalkDir("../"+root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			for _, m := range mention.FindAllStringSubmatch(lab.ReadFile(t, path), -1) {
				if !leads(t, m[1], m[2]) {
					t.Errorf("%s names %s, which does not exist", path, m[0])
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}
