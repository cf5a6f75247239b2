package migrate

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/value"
)

// roots expands globs, as Salt does at its start, and leaves out the folders that are missing.
func (im *importer) roots(option string, envs *value.Map) *value.Map {
	c := im.salt
	mayLack := isDefault(option, envs) || option == "file_roots" && !c.servesRoots()
	roots := &value.Map{}
	for env, written := range envs.All() {
		if _, isList := written.([]any); !isList && written != nil {
			c.warnf(option, "gives %s no list of folders, so it is empty, as it is in Salt", value.Repr(env))
			written = nil
		}
		folders := []any{}
		for _, folder := range texts(written) {
			path := absolute(folder)
			if !filepath.IsAbs(folder) {
				c.warnf(option, "has the relative root %q, which is taken as %s", folder, path)
			}
			switch {
			case strings.ContainsAny(folder, "*?["):
				found := glob("", path)
				c.warnf(option, "has the pattern %s, which is carried as the %d folders that match it now", folder, len(found))
				folders = append(folders, value.List(found)...)
			case exists(path) || strings.Contains(folder, "__env__"):
				folders = append(folders, path)
			case !mayLack:
				c.blockPartf(option, value.Str(env), "has the root %s, which is missing and so is left out; mount it or make it", path)
			}
		}
		roots.Set(value.Str(env), folders)
	}
	return roots
}

func (c *saltConfig) servesRoots() bool {
	backends := texts(c.Get("fileserver_backend"))
	return len(backends) == 0 || slices.Contains(backends, "roots")
}

// carryLinkRoots grants the folders that symlinks lead into when they leave their roots, since Salt follows them all.
func (im *importer) carryLinkRoots() {
	var trees [][]string // the folders that make up one environment, or one file_tree
	for _, option := range []string{"file_roots", "pillar_roots"} {
		if option == "file_roots" && !im.salt.servesLinks() {
			continue
		}
		for _, folders := range im.table.Map(option).All() {
			trees = append(trees, texts(folders))
		}
	}
	for _, item := range im.table.List("ext_pillar") {
		source, _ := item.(*value.Map)
		if dir := source.Map("file_tree").Text("root_dir"); filepath.IsAbs(dir) {
			trees = append(trees, []string{dir})
		}
	}
	var folders []string
	for _, roots := range trees {
		folders = append(folders, linkedFolders(roots)...)
	}
	if folders = outermost(folders); len(folders) > 0 {
		im.warnf("symlinks lead out of the roots, so link_roots lets them lead into %s", strings.Join(folders, ", "))
		im.carry("link_roots", value.List(folders))
	}
}

// servesLinks reports whether Salt serves what the symlinks in its file roots lead to.
func (c *saltConfig) servesLinks() bool {
	follows := !c.Has("fileserver_followsymlinks") || c.on("fileserver_followsymlinks")
	return c.servesRoots() && follows
}

// linkedFolders returns the folders outside some roots that hold what the symlinks in them lead to.
func linkedFolders(roots []string) (folders []string) {
	var walked []string
	for _, root := range roots {
		for _, path := range glob("", strings.ReplaceAll(root, "__env__", "*")) {
			if resolved, err := filepath.EvalSymlinks(path); err == nil {
				walked = append(walked, resolved)
			}
		}
	}
	for i := 0; i < len(walked); i++ { // a folder that a link leads to is served too, and may have links of its own
		for _, target := range linkTargets(walked[i]) {
			info, err := os.Stat(target)
			switch {
			case err != nil || slices.ContainsFunc(walked, func(dir string) bool { return isWithin(dir, target) }):
			case info.IsDir():
				walked, folders = append(walked, target), append(folders, target)
			default:
				folders = append(folders, filepath.Dir(target))
			}
		}
	}
	return folders
}

// linkTargets returns where the symlinks beneath dir end. One that leads nowhere serves nothing in Salt either.
func linkTargets(dir string) (targets []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // the trial reports a folder that cannot be read
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Type()&fs.ModeSymlink != 0:
			if target, err := filepath.EvalSymlinks(path); err == nil {
				targets = append(targets, target)
			}
		}
		return nil
	})
	return targets
}

// outermost returns, in order, the folders that are in none of the others.
func outermost(folders []string) (kept []string) {
	for _, folder := range slices.Sorted(slices.Values(folders)) {
		if !slices.ContainsFunc(kept, func(outer string) bool { return isWithin(outer, folder) }) {
			kept = append(kept, folder)
		}
	}
	return kept
}

func isWithin(folder, path string) bool {
	way, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(way)
}
