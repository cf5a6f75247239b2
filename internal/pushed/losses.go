package pushed

import (
	"fmt"
	"path"
	"slices"

	"strait/internal/client"
	"strait/internal/pushed/manifest"
	"strait/internal/tree"
)

// LostEnvironments describes each environment of before that after empties, or leaves without its top file. kind is
// "states" or "pillar".
func LostEnvironments(kind, top string, before, after *tree.Snapshot) (losses []string) {
	for _, name := range before.AllEnvs() {
		switch was, is := before.Env(name), after.Env(name); {
		case was.HasContent() && !is.HasContent():
			losses = append(losses, fmt.Sprintf("the %s of the environment %s would be gone", kind, name))
		case was.Holds(top) && !is.Holds(top):
			losses = append(losses, fmt.Sprintf("the %s of the environment %s would lose %s, which is missing or blank", kind, name, top))
		}
	}
	return losses
}

// Dangers describes the roots that t empties, as a submodule that was not checked out does, and the pillar roots that it
// newly puts where minions fetch files. served is the push in force, or nil.
func (t *Tree) Dangers(served *Tree) (dangers []string, err error) {
	after, err := t.contents()
	if err != nil {
		return nil, err
	}
	dangers = exposed(t.Layout)
	if served == nil {
		return dangers, nil
	}
	before, err := served.contents()
	if err != nil {
		return dangers, nil //nolint:nilerr // whoever compares the environments reports that
	}
	known := exposed(served.Layout)
	dangers = slices.DeleteFunc(dangers, func(danger string) bool { return slices.Contains(known, danger) })
	roots := slices.Concat(manifest.Folders(t.Layout.FileRoots), manifest.Folders(t.Layout.PillarRoots), t.Layout.LinkRoots)
	slices.Sort(roots)
	for _, root := range slices.Compact(roots) {
		if before.Whole.HasContent(root) && !after.Whole.HasContent(root) {
			dangers = append(dangers, fmt.Sprintf("the root %s had files, and would be empty", root))
		}
	}
	return dangers, nil
}

func exposed(l client.Layout) (dangers []string) {
	for _, pillar := range l.PillarRoots {
		for _, root := range pillar.Roots {
			for _, files := range l.FileRoots {
				for dir := root; ; dir = path.Dir(dir) {
					if slices.Contains(files.Roots, dir) {
						dangers = append(dangers, fmt.Sprintf("the pillar root %s is inside the file root %s, so minions can fetch its files unless a file rule hides them", root, dir))
					}
					if dir == "." {
						break
					}
				}
			}
		}
	}
	return dangers
}
