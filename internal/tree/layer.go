package tree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// maxEntries bounds the names under one root. Links to folders, or a git tree that repeats a subtree, can expand to far
// more names than are stored.
const maxEntries = 5_000_000

// A node is a file, a symlink or a folder. Nodes never change, and snapshots
// share those that they have in common.
type node struct {
	name     string
	file     *File
	link     string
	children []*node // sorted by name
}

func (n *node) isDir() bool { return n.file == nil && n.link == "" }

// count returns how many nodes n and those beneath it are.
func (n *node) count() int {
	count := 1
	for _, child := range n.children {
		count += child.count()
	}
	return count
}

// child returns the child of that name, or nil. It may be called on nil.
func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	i, ok := slices.BinarySearchFunc(n.children, name, func(k *node, name string) int { return cmp.Compare(k.name, name) })
	if !ok {
		return nil
	}
	return n.children[i]
}

// find returns the node at path, following no links, or nil.
func (n *node) find(path string) *node {
	if path == "" {
		return n
	}
	for name := range strings.SplitSeq(path, "/") {
		n = n.child(name)
	}
	return n
}

// eachLink calls visit for every symlink beneath n, which is at dir.
func (n *node) eachLink(dir string, visit func(path string, link *node)) {
	for _, k := range n.children {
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

	// Each symlink is in one of these, by its path.
	ends    map[string]place // where it leads within the roots
	outside map[string]Entry // how it is listed, if it leaves them; the Path is not set

	linked  bool   // it is in no environment, and is reached only by links
	failed  *File  // stands for every file, if the layer cannot be served at all
	onServe func() // may be nil

	// These fields are set only for a git commit.
	commit      plumbing.Hash
	missingRoot string // the configured folder, if the commit lacks it
	submodules  []string

	// hidesFrom, if set, names the environments that a layer for any environment is not for.
	hidesFrom func(env string) bool
}

// failedLayer returns a layer in place of one that env should have.
func failedLayer(env string, err error) *layer {
	return &layer{name: env, root: &node{}, failed: failedFile("environment "+env, err)}
}

// holds reports whether there is a file at path that is not blank, or a link to one, or a link that may not be followed.
func (l *layer) holds(path string) bool {
	n := l.root.find(path)
	if end, inside := l.ends[path]; inside {
		n = end.node
	}
	return n != nil && (n.link != "" || n.file != nil && !n.file.isBlank())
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
		for _, k := range dir.node.children {
			here := place{l, join(dir.path, k.name), k}
			end := here
			var also []place
			for _, alias := range aliases {
				end = place{alias.layer, join(alias.path, k.name), k}
				also = append(also, end)
			}
			var entry Entry
			entry, also, here.node = l.describe(here, end, also)
			if !yield(entry, also) || entry.Dir && !slices.Contains(open, here.node) && !descend(here, also) {
				return false
			}
		}
		return true
	}
	descend(place{l, "", l.root}, nil)
}

// describe returns the entry for a name, which really is at end. If it is a link, where it leads is added to its other
// names, and the node is the one that is there.
func (l *layer) describe(name, end place, aliases []place) (entry Entry, _ []place, n *node) {
	if n = name.node; n.link != "" {
		target, inside := end.layer.ends[end.path]
		if !inside {
			entry = end.layer.outside[end.path]
		} else {
			aliases = append(aliases, target)
		}
		if target.layer == l {
			entry.Link = n.link
		}
		entry.Symlink, n = true, target.node
	}
	entry.Path = name.path
	if n != nil {
		entry.File, entry.Dir = n.file, n.isDir()
		entry.Empty = entry.Dir && len(n.children) == 0
	}
	return entry, aliases, n
}

// checkSize refuses a layer that has more than maxEntries names once its links are followed.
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
