package docs

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/lab"
)

var (
	testCited    = regexp.MustCompile("`((?:Test|Fuzz)\\w+)`(†?)")
	testDeclared = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
)

func TestTheKnownFaultsNameTestsThatExist(t *testing.T) {
	declared := map[string]bool{} // each name, followed by † if it needs the tag e2e
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, mark := lab.ReadFile(t, path), ""
		if strings.HasPrefix(source, "//go:build e2e") {
			mark = "†"
		}
		for _, m := range testDeclared.FindAllStringSubmatch(source, -1) {
			declared[m[1]+mark] = true
		}
		return nil
	})
	cited := testCited.FindAllStringSubmatch(prose(t, "pitfalls.md"), -1)
	if err != nil || len(cited) == 0 {
		t.Fatalf("the page names %d tests (%v)", len(cited), err)
	}
	for _, m := range cited {
		if !declared[m[1]+m[2]] {
			t.Errorf("pitfalls.md names %s, which does not exist, or not with that mark", m[0])
		}
	}
}
