package pyworker

import (
	"os"
	"path/filepath"
	"strings"

	"strait/internal/value"
)

// hostPaths returns the texts in an option that name something on the master's machine: a whole path, or a file below base.
func hostPaths(option any, base string) (paths []any) {
	switch option := option.(type) {
	case *value.Map:
		for _, item := range option.All() {
			paths = append(paths, hostPaths(item, base)...)
		}
	case []any:
		for _, item := range option {
			paths = append(paths, hostPaths(item, base)...)
		}
	case string:
		if namesPath(option, base) {
			return []any{option}
		}
	}
	return paths
}

func namesPath(text, base string) bool {
	if filepath.IsAbs(text) {
		_, err := os.Stat(text)
		return err == nil
	}
	if !strings.ContainsAny(text, "/.") { // a plain word is seldom meant as a file
		return false
	}
	info, err := os.Stat(filepath.Join(base, text))
	return err == nil && info.Mode().IsRegular()
}
