package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A layout says where the configured roots are at the moment.
type layout struct {
	dirs    map[string][]string // by environment; with no links in them
	missing []string            // roots that have never existed
}

func (l layout) equal(m layout) bool {
	return maps.EqualFunc(l.dirs, m.dirs, slices.Equal) && slices.Equal(l.missing, m.missing)
}

// locate resolves the roots. It adds those that exist to seen.
func locate(roots map[string][]string, seen *history) (layout, error) {
	l := layout{dirs: map[string][]string{}}
	found := map[string]bool{}
	for _, env := range slices.Sorted(maps.Keys(roots)) {
		l.dirs[env] = nil
		for _, root := range roots[env] {
			fixed := root
			if before, _, varies := strings.Cut(root, AnyEnv); varies && env == AnyEnv {
				fixed = filepath.Dir(before + AnyEnv)
			}
			dir, err := realDir(fixed)
			switch {
			case errors.Is(err, fs.ErrNotExist) && !seen.has(fixed):
				l.missing = append(l.missing, fixed)
				continue
			case errors.Is(err, fs.ErrNotExist):
				return l, fmt.Errorf("root %s has vanished; restore it, or take it out of the configuration", fixed)
			case err != nil:
				return l, fmt.Errorf("root %s: %w", fixed, err)
			}
			seen.add(fixed)
			if fixed == root {
				l.dirs[env] = append(l.dirs[env], dir)
			} else if err := findEnvs(root, fixed, found); err != nil {
				return l, fmt.Errorf("root %s: %w", root, err)
			}
		}
	}
	for env := range found {
		if _, own := roots[env]; own {
			continue
		}
		for _, root := range roots[AnyEnv] {
			dir, err := realDir(strings.ReplaceAll(root, AnyEnv, env))
			if err == nil {
				l.dirs[env] = append(l.dirs[env], dir)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return l, fmt.Errorf("root %s: %w", root, err)
			}
		}
	}
	return l, nil
}

// findEnvs adds to found the names that could stand for AnyEnv in root, which
// is beneath parent. They come from the disk, and never from a request.
func findEnvs(root, parent string, found map[string]bool) error {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	before, after, _ := strings.Cut(root, AnyEnv)
	_, prefix := filepath.Split(before)
	suffix, _, _ := strings.Cut(after, string(filepath.Separator))
	for _, entry := range entries {
		env, hasPrefix := strings.CutPrefix(entry.Name(), prefix)
		env, hasSuffix := strings.CutSuffix(env, suffix)
		if !hasPrefix || !hasSuffix || env == "" || env[0] == '.' {
			continue
		}
		if info, err := os.Stat(filepath.Join(parent, entry.Name())); err == nil && info.IsDir() {
			found[env] = true
		}
	}
	return nil
}

// realDir returns the folder that root now leads to.
func realDir(root string) (string, error) {
	// Kubernetes keeps a volume's files behind this link, and swaps it. Served
	// from the top, each file would have three names, and a rule covers one.
	if info, err := os.Lstat(filepath.Join(root, "..data")); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		root = filepath.Join(root, "..data")
	}
	return realPath(root)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// linkFolders finds where each symlink in the layers leads, and describes those
// that lead out of them all. A layer's name is its folder.
func linkFolders(layers map[string]*layer) (warnings []string) {
	dirs := slices.Sorted(maps.Keys(layers))
	for _, dir := range dirs {
		l := layers[dir]
		l.ends = map[string]place{}
		ownFirst := append([]string{dir}, dirs...)
		l.root.eachLink("", func(path string, link *node) {
			from := filepath.Join(dir, path)
			to, err := filepath.EvalSymlinks(from)
			if err != nil { // it dangles, but file.recurse can still copy it
				if to = link.link; !filepath.IsAbs(to) {
					to = filepath.Join(filepath.Dir(from), to)
				}
			}
			for _, root := range ownFirst {
				rel, relErr := filepath.Rel(root, to)
				if relErr != nil || !filepath.IsLocal(rel) {
					continue
				}
				end := place{layer: layers[root]}
				if rel != "." {
					end.path = filepath.ToSlash(rel)
				}
				if n := end.layer.root.find(end.path); err == nil && n != nil && n.link == "" {
					end.node = n
				}
				l.ends[path] = end
				return
			}
			warnings = append(warnings, fmt.Sprintf("%s is not served: it is a link to %s, outside the roots", from, to))
		})
	}
	return warnings
}
