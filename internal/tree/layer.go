package tree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxEntries bounds the names under one root. Links to folders, and a git tree
// that repeats itself, can spell out far more names than they take room.
const maxEntries = 5_000_000

// A node is a file, a symlink or a folder. Nodes never change, and snapshots
// share those that they have in common.
type node struct {
	name string
	file *File
	link string
	kids []*node // sorted by name
}

func (n *node) isDir() bool { return n.file == nil && n.link == "" }

// count returns how many nodes n and those beneath it are.
func (n *node) count() int {
	count := 1
	for _, kid := range n.kids {
		count += kid.count()
	}
	return count
}

// kid returns the child of that name, or nil. It may be called on nil.
func (n *node) kid(name string) *node {
	if n == nil {
		return nil
	}
	i, ok := slices.BinarySearchFunc(n.kids, name, func(k *node, name string) int { return cmp.Compare(k.name, name) })
	if !ok {
		return nil
	}
	return n.kids[i]
}

// find returns the node at path, following no links, or nil.
func (n *node) find(path string) *node {
	if path == "" {
		return n
	}
	for name := range strings.SplitSeq(path, "/") {
		n = n.kid(name)
	}
	return n
}

// eachLink calls visit for every symlink beneath n, which is at dir.
func (n *node) eachLink(dir string, visit func(path string, link *node)) {
	for _, k := range n.kids {
		if k.link != "" {
			visit(join(dir, k.name), k)
		} else if k.isDir() {
			k.eachLink(join(dir, k.name), visit)
		}
	}
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// A layer is one root: a folder on disk, or a commit.
type layer struct {
	name string // for messages
	root *node
	ends map[string]place // by the link's path; one that leaves the roots has none

	// hidesFrom, if set, names the environments that a layer for any environment is not for.
	hidesFrom func(env string) bool
}

// A place is a path in a layer, and what is there: nil, if a link points there
// and finds nothing.
type place struct {
	layer *layer
	path  string
	node  *node
}

// walk yields each name in the layer, and its other names, of which the last is
// where it really is. Like Salt it follows links to folders, but not round a loop.
func (l *layer) walk(yield func(Entry, []place) bool) {
	var open []*node
	var descend func(dir place, aliases []place) bool
	descend = func(dir place, aliases []place) bool {
		open = append(open, dir.node)
		defer func() { open = open[:len(open)-1] }()
		for _, k := range dir.node.kids {
			here := place{l, join(dir.path, k.name), k}
			entry, end := Entry{Path: here.path}, here
			var also []place
			for _, alias := range aliases {
				end = place{alias.layer, join(alias.path, k.name), k}
				also = append(also, end)
			}
			if k.link != "" {
				var inside bool
				if end, inside = end.layer.ends[end.path]; !inside {
					continue
				}
				if end.layer == l {
					entry.Link = k.link
				}
				also, here.node = append(also, end), end.node
			}
			if here.node != nil {
				entry.File, entry.Dir = here.node.file, here.node.isDir()
				entry.Empty = entry.Dir && len(here.node.kids) == 0
			}
			if !yield(entry, also) || entry.Dir && !slices.Contains(open, here.node) && !descend(here, also) {
				return false
			}
		}
		return true
	}
	descend(place{l, "", l.root}, nil)
}

// checkSize refuses a layer whose links spell out more than maxEntries names.
func (l *layer) checkSize() error {
	if len(l.ends) == 0 {
		return nil
	}
	n := 0
	for range l.walk {
		if n++; n > maxEntries {
			return fmt.Errorf("%s: its links to folders make more than %d names", l.name, maxEntries)
		}
	}
	return nil
}
