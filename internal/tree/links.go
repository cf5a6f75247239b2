package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A linkEnd is where a symlink on disk leads.
type linkEnd struct {
	path        string // with no links in it, if it exists
	exists, dir bool
	noContent   bool // it is a device or the like, or is known not to exist
	allowed     bool // it is within the link roots
}

// within returns the slash-separated way from dir to path, which is "" for dir itself, if path is not outside it.
func within(dir, path string) (string, bool) {
	way, err := filepath.Rel(dir, path)
	if way == "." {
		return "", true
	}
	return filepath.ToSlash(way), err == nil && filepath.IsLocal(way)
}

func withinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { _, inside := within(dir, path); return inside })
}

func resolveLink(from, text string, linkRoots []string) linkEnd {
	end := linkEnd{path: text}
	if !filepath.IsAbs(text) {
		end.path = filepath.Join(filepath.Dir(from), text)
	}
	path, err := filepath.EvalSymlinks(from)
	end.noContent = errors.Is(err, fs.ErrNotExist)
	if err == nil {
		info, err := os.Lstat(path)
		end = linkEnd{path: path, exists: err == nil, dir: err == nil && info.IsDir()}
		end.noContent = end.exists && !end.dir && !info.Mode().IsRegular()
	}
	end.allowed = withinAny(linkRoots, end.path)
	return end
}

// followLinks resolves each symlink beneath the paths that have been read, and reads what they lead to in the link roots.
func (s *scan) followLinks(read []string) (err error) {
	var linkRoots []string
	for _, root := range s.source.options.LinkRoots {
		if dir, err := realPath(root); err == nil {
			root = dir
		}
		linkRoots = append(linkRoots, root)
	}
	for i := 0; i < len(read) && err == nil; i++ {
		s.nodes[read[i]].eachLink("", func(path string, link *node) {
			from := filepath.Join(read[i], path)
			end := resolveLink(from, link.link, linkRoots)
			s.links[from] = end
			if err != nil || !end.exists || !end.allowed || withinAny(read, end.path) {
				return
			}
			readTarget := s.file
			if end.dir {
				readTarget = s.root
			}
			if err = readTarget(end.path); err != nil {
				err = fmt.Errorf("link %s: %w", from, err)
			} else if s.nodes[end.path] != nil {
				read = append(read, end.path)
			}
		})
	}
	return err
}

// layersOf returns a layer for each of the reading's nodes, by its path, and a fault for each symlink that leads out of
// them all.
func (s *Source) layersOf(r *scanResult) (layers map[string]*layer, faults []error) {
	roots := slices.Concat(slices.Collect(maps.Values(r.layout.dirs))...)
	layers = map[string]*layer{}
	for dir, n := range r.nodes {
		layers[dir] = &layer{name: dir, root: n, ends: map[string]place{}, outside: map[string]Entry{}, linked: !slices.Contains(roots, dir)}
	}
	// A file that is in a root is known by its name there, since the file rules know no other.
	slices.Sort(roots)
	order := slices.Concat(roots, slices.Sorted(maps.Keys(layers)))
	for _, dir := range slices.Sorted(maps.Keys(layers)) {
		l, candidates := layers[dir], order
		if !l.linked {
			candidates = slices.Concat([]string{dir}, order)
		}
		l.root.eachLink("", func(path string, link *node) {
			from := filepath.Join(dir, path)
			end := r.links[from]
			if place, inside := placeOf(end, candidates, layers); inside {
				l.ends[path] = place
				return
			}
			if s.options.ForStates && end.noContent && (end.exists || !end.allowed) {
				l.outside[path] = Entry{Link: link.link, LinkOnly: true}
				return
			}
			entry := outsideEntry(from, end)
			if l.outside[path] = entry; !s.ignores(path) {
				faults = append(faults, entry.File.Err())
			}
		})
	}
	return layers, faults
}

// placeOf finds the end of a link in the first of the layers that covers it.
func placeOf(end linkEnd, order []string, layers map[string]*layer) (place, bool) {
	for _, dir := range order {
		way, inside := within(dir, end.path)
		if !inside {
			continue
		}
		p := place{layer: layers[dir], path: way}
		if n := p.layer.root.find(way); end.exists && n != nil && n.link == "" {
			p.node = n
		}
		return p, true
	}
	return place{}, false
}

func outsideEntry(from string, end linkEnd) Entry {
	switch {
	case end.allowed && !end.exists: // its volume may not be mounted, and it may have been a folder
		return Entry{File: failedFile(from, fmt.Errorf("it is a link to %s, which does not exist", end.path)), Unknown: true}
	case end.allowed:
		return Entry{File: failedFile(from, fmt.Errorf("it is a link to %s, which is neither a file nor a folder", end.path))}
	}
	err := fmt.Errorf("it is a link to %s, outside the roots; add a folder that holds that to link_roots", end.path)
	return Entry{File: failedFile(from, err), Unknown: end.dir}
}
