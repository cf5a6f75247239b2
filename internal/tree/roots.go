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

// A layout says where the configured roots are at the moment. Its folders have no links in them.
type layout struct {
	dirs    map[string][]string // by environment
	fixed   map[string]string   // by root; "" for one that may be missing, and is
	varying map[string]string   // by root, with an environment's name in place of AnyEnv
	barren  []string            // folders that should hold one for each environment, and hold none
}

func (l layout) equal(m layout) bool {
	return maps.EqualFunc(l.dirs, m.dirs, slices.Equal) && slices.Equal(l.barren, m.barren)
}

// FixedPart returns the folder that must exist for a root of env: the root, or the part of it above AnyEnv.
func FixedPart(env, root string) string {
	if before, _, varies := strings.Cut(root, AnyEnv); varies && env == AnyEnv {
		return filepath.Dir(before + AnyEnv)
	}
	return root
}

// locate resolves the roots.
func locate(roots map[string][]string, mayBeMissing bool) (layout, error) {
	l := layout{dirs: map[string][]string{}, fixed: map[string]string{}, varying: map[string]string{}}
	found := map[string]bool{}
	var errs []error
	for _, env := range slices.Sorted(maps.Keys(roots)) {
		l.dirs[env] = nil
		for _, root := range roots[env] {
			fixed := FixedPart(env, root)
			dir, err := realDir(fixed)
			switch {
			case errors.Is(err, fs.ErrNotExist) && mayBeMissing:
				l.fixed[fixed] = ""
			case errors.Is(err, fs.ErrNotExist):
				errs = append(errs, fmt.Errorf("root %s does not exist; make or mount it, or take it out of the configuration", fixed))
			case err != nil:
				errs = append(errs, fmt.Errorf("root %s: %w", fixed, err))
			case fixed == root:
				l.dirs[env], l.fixed[root] = append(l.dirs[env], dir), dir
			default:
				errs = append(errs, l.findEnvs(root, fixed, found))
			}
		}
	}
	for _, env := range slices.Sorted(maps.Keys(found)) {
		if _, own := roots[env]; !own {
			errs = append(errs, l.addEnv(env, roots[AnyEnv]))
		}
	}
	return l, errors.Join(errs...)
}

// addEnv adds to env each root of AnyEnv that exists for it.
func (l *layout) addEnv(env string, roots []string) error {
	for _, pattern := range roots {
		root := strings.ReplaceAll(pattern, AnyEnv, env)
		dir, err := realDir(root)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return fmt.Errorf("root %s: %w", root, err)
		}
		l.dirs[env] = append(l.dirs[env], dir)
		if root != pattern {
			l.varying[root] = dir
		}
	}
	return nil
}

// envOfRoot returns the environment whose name makes root of one of the roots of AnyEnv.
func envOfRoot(roots map[string][]string, root string) (string, bool) {
	for _, pattern := range roots[AnyEnv] {
		places := strings.Count(pattern, AnyEnv)
		if places == 0 {
			continue
		}
		start, length := strings.Index(pattern, AnyEnv), len(AnyEnv)+(len(root)-len(pattern))/places
		if length <= 0 || start+length > len(root) {
			continue
		}
		env := root[start : start+length]
		_, own := roots[env]
		if !own && !strings.ContainsAny(env, "/"+topSeparator) && strings.ReplaceAll(pattern, AnyEnv, env) == root {
			return env, true
		}
	}
	return "", false
}

// findEnvs adds to found the names that could stand for AnyEnv in root, which
// is beneath parent. They come from the disk, and never from a request.
func (l *layout) findEnvs(root, parent string, found map[string]bool) error {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return fmt.Errorf("root %s: %w", root, err)
	}
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name()[0] != '.' && e.Name() != "lost+found" }) {
		l.barren = append(l.barren, parent)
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
