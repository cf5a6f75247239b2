package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"strait/internal/client"
	"strait/internal/tree"
)

// Folders returns the folders that the roots of envs are in.
func Folders(envs []client.Environment) (folders []string) {
	for _, env := range envs {
		for _, root := range env.Roots {
			folders = append(folders, tree.FixedPart(env.Name, root))
		}
	}
	return folders
}

// Names returns the names of envs, in order.
func Names(envs []client.Environment) (names []string) {
	for _, env := range envs {
		names = append(names, env.Name)
	}
	return names
}

// CheckLayout refuses a layout with no root, or with a path that is not within the tree.
func CheckLayout(l client.Layout) error {
	paths := slices.Clone(l.LinkRoots)
	for _, envs := range [][]client.Environment{l.FileRoots, l.PillarRoots} {
		if len(envs) > maxRoots {
			return fmt.Errorf("a tree has at most %d environments", maxRoots)
		}
		for i, env := range envs {
			if env.Name == "" || len(env.Name) > maxName || strings.ContainsFunc(env.Name, unicode.IsControl) || slices.Contains(Names(envs[:i]), env.Name) {
				return fmt.Errorf("%.80q is not a name for one environment", env.Name)
			}
			paths = append(paths, env.Roots...)
		}
	}
	switch {
	case len(paths) == len(l.LinkRoots):
		return errors.New("the tree has neither a file root nor a pillar root")
	case len(paths) > maxRoots:
		return fmt.Errorf("a tree has at most %d roots", maxRoots)
	case l.Policy != "":
		paths = append(paths, l.Policy)
	}
	for _, name := range paths {
		if err := checkPath(name); err != nil {
			return err
		}
	}
	return nil
}

// Trees are what a push serves.
type Trees struct {
	Tally
	Whole          *tree.Stored
	States, Pillar *tree.Snapshot
}

// Open checks a whole tree, whose layout has been checked. fileOf is called for each entry that is a file.
func Open(l client.Layout, entries []client.TreeEntry, fileOf func(client.TreeEntry) *tree.File) (t Trees, err error) {
	if t.Tally, err = checkEntries(entries); err != nil {
		return t, err
	}
	names := make([]tree.Entry, len(entries))
	for i, e := range entries {
		if names[i] = (tree.Entry{Path: e.Path, Link: e.Link}); e.Link == "" && !e.Folder {
			names[i].File = fileOf(e)
		}
	}
	if t.Whole, err = tree.NewStored(names); err != nil {
		return t, err
	}
	if _, found := t.Whole.Lookup(l.Policy); l.Policy != "" && !found {
		return t, fmt.Errorf("the policy %s is not a file in the tree", l.Policy)
	}
	var errStates, errPillar error
	t.States, errStates = t.Whole.Snapshot(byName(l.FileRoots), l.LinkRoots, maxNames)
	t.Pillar, errPillar = t.Whole.Snapshot(byName(l.PillarRoots), l.LinkRoots, maxNames)
	return t, cmp.Or(errStates, errPillar)
}

func byName(envs []client.Environment) map[string][]string {
	roots := map[string][]string{}
	for _, env := range envs {
		roots[env.Name] = env.Roots
	}
	return roots
}
