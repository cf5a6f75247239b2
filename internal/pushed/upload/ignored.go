package upload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"strait/internal/textfile"
)

// The values of the key gitignored. A file that git ignores may be a stray secret, or the output of a build that states need,
// so without the key it is refused.
const (
	skipIgnored = "skip"
	sendIgnored = "send"
)

const maxIgnoredNamed = 10

// ignoreRules are the lines of the .gitignore files that hold in a folder, the outermost first. Their paths are absolute.
type ignoreRules []gitignore.Pattern

func segments(name string) []string { return strings.Split(filepath.ToSlash(name), "/") }

func (r ignoreRules) match(name string, isDir bool) bool {
	return len(r) > 0 && gitignore.NewMatcher(r).Match(segments(name), isDir)
}

func isCheckout(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// enter returns the rules for a folder, given those of its parent.
func (r ignoreRules) enter(dir string) (ignoreRules, error) {
	if isCheckout(dir) { // as a submodule is
		r = nil
	}
	name := filepath.Join(dir, ".gitignore")
	if info, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return r, nil
	}
	text, err := textfile.Read(name)
	r = slices.Clip(r)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		if strings.HasSuffix(line, "/**") { // the library would match the folder too, so that nothing in it could be excepted
			line += "/*"
		}
		r = append(r, gitignore.ParsePattern(line, segments(dir)))
	}
	return r, err
}

// rulesAbove returns the rules that a root inherits from its checkout or, without one, from the pushed folder. A root that is
// ignored as a whole inherits none, since it was asked for by name.
func rulesAbove(pushed, root string) (rules ignoreRules, err error) {
	top := root
	for !isCheckout(top) {
		if top == filepath.Dir(top) {
			top = pushed
			break
		}
		top = filepath.Dir(top)
	}
	var parents []string
	for dir := root; dir != top; {
		dir = filepath.Dir(dir)
		parents = append(parents, dir)
	}
	for _, dir := range slices.Backward(parents) {
		if rules, err = rules.enter(dir); err != nil {
			return nil, err
		}
	}
	if rules.match(root, true) {
		return nil, nil
	}
	return rules, nil
}

func errIgnored(names []string) error {
	slices.Sort(names)
	names = slices.Compact(names)
	list := fmt.Sprintf("%q", names[:min(len(names), maxIgnoredNamed)])
	if more := len(names) - maxIgnoredNamed; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("minions could fetch what a .gitignore names: %s; move that away, or start %s with gitignored = %q or gitignored = %q",
		list, layoutFile, skipIgnored, sendIgnored)
}
