package router

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"strait/internal/config"
	"strait/router/internal/stamp"
)

// Patterns is a list of paths with wildcards, which TOML may write as one string.
type Patterns []string

// UnmarshalTOML takes a string, or a list of them.
func (p *Patterns) UnmarshalTOML(data any) error {
	list, ok := data.([]any)
	if !ok {
		list = []any{data}
	}
	*p = nil
	for _, item := range list {
		pattern, _ := item.(string)
		if pattern == "" {
			return errors.New(`expected files, folders or patterns, such as ["edge.d/*.toml"]`)
		}
		*p = append(*p, pattern)
	}
	return nil
}

// A routeFile is an included file as it was read. It does not change.
type routeFile struct {
	path    string
	stamp   stamp.Stamp
	regular bool
	file    *config.File
	routes  []Route
	err     error // why it has no routes
}

func (c *Config) checkIncludes() error {
	for _, pattern := range c.Include {
		if !doublestar.ValidatePattern(filepath.ToSlash(pattern)) {
			return place{file: c.file}.at("include").errorf("%q is not a valid pattern; check its brackets", pattern)
		}
	}
	return nil
}

// readIncluded goes by the order of the patterns, and then of the paths. It reads
// a file once however many patterns match it, and never the main file.
func (c *Config) readIncluded(known []*routeFile) (files []*routeFile) {
	type entry struct {
		before *routeFile
		seen   bool
	}
	entries := make(map[string]entry, len(known)+1)
	for _, f := range known {
		entries[f.path] = entry{before: f}
	}
	entries[c.file.Path(filepath.Base(c.file.Name()))] = entry{seen: true}
	var stamps stamp.Batch
	defer stamps.Close()
	for _, pattern := range c.Include {
		paths, err := c.expand(pattern)
		if err != nil {
			files = append(files, &routeFile{path: c.file.Path(pattern), err: place{file: c.file}.at("include").errorf("cannot include %q: %w", pattern, err)})
		}
		for _, path := range paths {
			e := entries[path]
			if e.seen {
				continue
			}
			entries[path] = entry{seen: true}
			if f := readRouteFile(path, stamps.Of(path), e.before); f != nil {
				files = append(files, f)
			}
		}
	}
	return files
}

// expand returns absolute paths. A wildcard may match nothing, but a folder that is
// missing or cannot be read is an error: its routes must not seem to have been removed.
func (c *Config) expand(pattern string) ([]string, error) {
	dir, glob := doublestar.SplitPattern(path.Clean(filepath.ToSlash(pattern)))
	dir = filepath.Clean(c.file.Path(filepath.FromSlash(dir)))
	if !strings.ContainsAny(glob, "*?[{") {
		whole := filepath.Join(dir, glob)
		if info, err := os.Stat(whole); err != nil {
			return nil, err
		} else if !info.IsDir() {
			return []string{whole}, nil
		}
		dir, glob = whole, "*.toml"
	} else if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	found, err := doublestar.Glob(os.DirFS(dir), glob, doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden(), doublestar.WithCaseInsensitive())
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	found = slices.DeleteFunc(found, isLeftover)
	slices.Sort(found)
	dir = strings.TrimSuffix(dir, string(filepath.Separator))
	for i, name := range found {
		found[i] = dir + filepath.FromSlash("/"+name)
	}
	return found, nil
}

// leftoverEndings are what editors, downloads, patch and package managers add to a name.
var leftoverEndings = []string{
	".tmp", ".temp", ".new", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".swo", ".save", ".bak", ".old", ".orig", ".rej",
	".disabled", ".rpmnew", ".rpmsave", ".rpmorig", ".dpkg-new", ".dpkg-old", ".dpkg-dist", ".dpkg-tmp", ".dpkg-bak", ".ucf-new", ".ucf-old", ".ucf-dist",
}

// isLeftover reports whether a file, or a folder on its way, has the name of a
// copy or of something that is still being written.
func isLeftover(match string) bool {
	for name := range strings.SplitSeq(match, "/") {
		ending := strings.ToLower(path.Ext(name))
		if name[0] == '#' || name[0] == '~' || strings.HasSuffix(name, "~") || slices.Contains(leftoverEndings, ending) {
			return true
		}
	}
	return false
}

// readRouteFile returns before if the file cannot have changed since, and nil
// for a folder.
func readRouteFile(path string, now stamp.Stamp, before *routeFile) *routeFile {
	if before != nil && before.err == nil && before.stamp.Same(now) {
		return before
	}
	f := &routeFile{path: path, stamp: now}
	var text []byte
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		return nil
	case !info.Mode().IsRegular(): // to read a pipe could take for ever
		err = errors.New("it is not a regular file")
	default:
		f.regular = true
		text, err = os.ReadFile(path)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	switch {
	case err != nil:
		f.err = fmt.Errorf("%s: cannot read this included file: %w", path, err)
	case len(text) == 0:
		f.err = fmt.Errorf("%s: it is empty, as after a failed write; to have no routes, remove it or leave a comment in it", path)
	default:
		f.err = f.parse(text, cmp.Or(before, f).routes)
	}
	return f
}

func (f *routeFile) parse(text []byte, before []Route) (err error) {
	var content struct {
		Routes []Route `toml:"route"`
	}
	if f.file, err = parseRoutes(f.path, text, &content, &content.Routes, before); err == nil {
		f.routes = content.Routes
		return nil
	}
	if whole, wholeErr := config.Parse(f.path, text, new(Config)); wholeErr == nil {
		for _, key := range whole.Keys() {
			if key != "route" {
				return whole.Errorf([]string{key}, "%s is outside any [[route]], and an included file holds only routes", key)
			}
		}
	}
	return err
}
