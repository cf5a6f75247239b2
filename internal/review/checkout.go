package review

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/pyworker"
	"strait/internal/tenant"
	"strait/internal/tree"
)

// ErrNoFit is wrapped by the error for a checkout that has none of a tenant's roots.
var ErrNoFit = errors.New("does not look like a checkout")

// Rebase points a tenant's roots and policy into checkout, and returns the folder that this stands in for, with
// remarks on what it could not match up.
//
// That folder is the one under which most of them are found again: usually the configuration's own, but
// it may be any other above them, or one of the roots itself. Programs still run from where they are, since a change
// that is under review must not be run. For the same reason its Python runs in the sandbox.
func Rebase(c *tenant.Config, checkout string) (folder string, remarks []string, err error) {
	if checkout, err = filepath.Abs(checkout); err != nil {
		return "", nil, err
	}
	if _, err := os.ReadDir(checkout); err != nil {
		return "", nil, err
	}
	var movable []*string
	for _, envs := range []map[string][]string{c.FileRoots, c.PillarRoots} {
		for _, folders := range envs {
			for i := range folders {
				movable = append(movable, &folders[i])
			}
		}
	}
	if c.Policy != "" && c.PolicyRemote == nil {
		movable = append(movable, &c.Policy)
	}
	paths := make([]string, len(movable))
	for i, path := range movable {
		paths[i] = filepath.Clean(c.Path(*path))
	}
	folder, err = counterpart(checkout, c.Path("."), slices.Compact(slices.Sorted(slices.Values(paths))))
	if err != nil {
		return "", nil, err
	}
	for i, path := range movable {
		way, inside := within(folder, paths[i])
		switch moved := filepath.Join(checkout, way); {
		case !inside:
			remarks = append(remarks, fmt.Sprintf("%s is outside it, and is taken as unchanged", paths[i]))
		case exists(moved) || !exists(paths[i]):
			*path = moved
		case path == &c.Policy:
			remarks = append(remarks, fmt.Sprintf("it has no %s, so the policy is taken as unchanged", way))
		default:
			*path, remarks = moved, append(remarks, fmt.Sprintf("it has no %s, so that root would fail", way))
		}
	}
	if len(c.ExtPillar) > 0 {
		remarks = append(remarks, "ext_pillar is taken as unchanged")
	}
	if c.Mode == pyworker.Host {
		c.Mode, remarks = pyworker.Sandbox, append(remarks, "its Python runs in the sandbox, not on the host")
	}
	slices.Sort(remarks)
	return folder, slices.Compact(remarks), nil
}

// counterpart finds the folder that checkout is a version of. Of two that fit as well, home wins.
func counterpart(checkout, home string, paths []string) (string, error) {
	fits := map[string]int{}
	for _, path := range paths {
		for folder := filepath.Dir(path); ; folder = filepath.Dir(folder) {
			if way, _ := within(folder, path); exists(filepath.Join(checkout, way)) {
				fits[folder] += itself + 1
			}
			if folder == filepath.Dir(folder) {
				break
			}
		}
		fits[path] += likeness(path, checkout)
	}
	best, most := []string{}, 1
	for folder, fit := range fits {
		if fit > most {
			best, most = nil, fit
		}
		if fit == most {
			best = append(best, folder)
		}
	}
	switch slices.Sort(best); {
	case slices.Contains(best, home):
		return home, nil
	case len(best) == 1:
		return best[0], nil
	case len(best) > 1:
		return "", fmt.Errorf("%s could stand in for any of %s; give the folder that holds them", checkout, strings.Join(best, ", "))
	case len(paths) == 0:
		return "", fmt.Errorf("%s %w: the tenant has no file_roots, pillar_roots or policy file to compare", checkout, ErrNoFit)
	}
	return "", fmt.Errorf("%s %w: it has no counterpart of %s", checkout, ErrNoFit, strings.Join(paths, ", "))
}

// itself is the best that a checkout can fit as one root, which is less than for holding one by its name.
const itself = 1000

// likeness is the share of their names that two folders have in common, out of itself.
func likeness(a, b string) int {
	seen, common := map[string]bool{}, 0
	for _, folder := range []string{a, b} {
		entries, _ := os.ReadDir(folder) // a file, or what cannot be read, is like nothing
		for _, entry := range entries {
			if name := entry.Name(); seen[name] {
				common++
			} else if name[0] != '.' {
				seen[name] = true
			}
		}
	}
	return itself * common / max(len(seen), 1)
}

// exists takes a root with __env__ in it for the folder above that.
func exists(path string) bool {
	if before, _, varies := strings.Cut(path, tree.AnyEnv); varies {
		path = filepath.Dir(before + tree.AnyEnv)
	}
	_, err := os.Stat(path)
	return err == nil
}
