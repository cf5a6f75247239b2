package tree

import (
	"cmp"
	"crypto"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// A StoredFile describes a file whose content another package keeps.
type StoredFile struct {
	Path     string // also its origin
	Size     int64
	Mode     fs.FileMode
	Modified time.Time
	SHA256   string             // in hex; may be empty
	Open     func() io.ReaderAt // for one reading, on one goroutine
}

// File returns the file.
func (s StoredFile) File() *File {
	f := &File{from: opener(s.Open), path: s.Path, stamp: stamp{size: s.Size, mode: s.Mode, modified: s.Modified.UnixNano()}}
	if s.SHA256 != "" {
		f.hash, f.sum = crypto.SHA256, s.SHA256
	}
	return f
}

// An opener is the contentStore of a StoredFile.
type opener func() io.ReaderAt

func (opener) origin(f *File) string                                { return f.path }
func (open opener) read(_ *File, use func(io.ReaderAt) error) error { return use(open()) }

// Temporary marks err as one that ends with no repair, for [IsTemporary].
func Temporary(err error) error { return temporary{err} }

// A Stored is a folder that is given as a list of names, and never changes.
type Stored struct{ root *node }

// NewStored returns the folder that holds entries. Each has a clean Path, and a File, a Link or neither, for a folder.
// The folders above an entry need none.
func NewStored(entries []Entry) (*Stored, error) {
	nodes := make(map[string]*node, len(entries)+1)
	nodes["."] = &node{}
	var add func(name string, n *node) error
	add = func(name string, n *node) error {
		dir := path.Dir(name)
		if nodes[dir] == nil {
			if err := add(dir, &node{}); err != nil {
				return err
			}
		}
		if nodes[name] != nil {
			return fmt.Errorf("%s is there twice", name)
		} else if !nodes[dir].isDir() {
			return fmt.Errorf("%s is beneath %s, which is not a folder", name, dir)
		}
		n.name, nodes[name] = path.Base(name), n
		nodes[dir].children = append(nodes[dir].children, n)
		return nil
	}
	for _, entry := range entries {
		if err := add(entry.Path, &node{file: entry.File, link: entry.Link}); err != nil {
			return nil, err
		}
	}
	for _, n := range nodes {
		slices.SortFunc(n.children, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	}
	return &Stored{nodes["."]}, nil
}

// Lookup returns the file at a clean path, through any links.
func (s *Stored) Lookup(name string) (*File, bool) {
	if _, n, _ := followLinks(s.root, name); n != nil && n.file != nil {
		return n.file, true
	}
	return nil, false
}

func (s *Stored) folder(dir string) *node {
	if n := s.root.find(cleanDir(dir)); n != nil && n.isDir() {
		return n
	}
	return nil
}

// HasContent reports whether dir is a folder with a file that is not hidden.
func (s *Stored) HasContent(dir string) bool {
	n := s.folder(dir)
	return n != nil && n.hasContent()
}

// Snapshot serves some of the folders, as [Options.Watch] does on disk. It refuses a link that leads out of roots and
// linkRoots, and environments that have more than maxNames names in all.
func (s *Stored) Snapshot(roots map[string][]string, linkRoots []string, maxNames int) (*Snapshot, error) {
	dirs, err := s.locate(roots)
	if err != nil {
		return nil, err
	}
	layers, byEnv := map[string]*layer{}, map[string][]*layer{}
	var order []*layer // a file that is in a root is known by its name there
	layerAt := func(dir string, linked bool) *layer {
		if layers[dir] == nil {
			layers[dir] = &layer{name: dir, root: cmp.Or(s.folder(dir), &node{}), ends: map[string]place{}, linked: linked}
			order = append(order, layers[dir])
		}
		return layers[dir]
	}
	for _, env := range slices.Sorted(maps.Keys(dirs)) {
		byEnv[env] = nil
		for _, dir := range dirs[env] {
			byEnv[env] = append(byEnv[env], layerAt(dir, false))
		}
	}
	for _, dir := range linkRoots {
		layerAt(dir, true)
	}
	links := 0
	for _, l := range order {
		if err := s.followLinksOf(l, order); err != nil {
			return nil, err
		}
		if links += len(l.ends); links > maxStoredLinks {
			return nil, fmt.Errorf("with %s, the roots have more than %d links in all", l.name, maxStoredLinks)
		}
	}
	if err := checkNames(slices.Concat(slices.Collect(maps.Values(byEnv))...), maxNames); err != nil {
		return nil, err
	}
	return newSnapshot(slices.Sorted(maps.Keys(roots)), byEnv, nil)
}

const (
	maxStoredEnvs  = 1000 // that may stand for AnyEnv
	maxStoredRoots = 4000 // of those environments
	maxStoredLinks = 50_000
	// nameLength is how many bytes of a path count as one more name, since a chain of links makes paths of any length.
	nameLength = 256
)

// checkNames counts a file once for each name that it has, since each costs memory.
func checkNames(layers []*layer, maxNames int) error {
	names := 0
	for _, l := range layers {
		for entry, aliases := range l.walk {
			if names += (1 + len(aliases)) * (1 + len(entry.Path)/nameLength); names > maxNames {
				return fmt.Errorf("%s: with links followed, the environments have more than %d names", l.name, maxNames)
			}
		}
	}
	return nil
}

// locate returns each environment's folders, with those that stand for AnyEnv.
func (s *Stored) locate(roots map[string][]string) (map[string][]string, error) {
	dirs, found := map[string][]string{}, map[string]bool{}
	for env, patterns := range roots {
		dirs[env] = nil
		for _, root := range patterns {
			fixed := FixedPart(env, root)
			parent := s.folder(fixed)
			if parent == nil {
				return nil, fmt.Errorf("the root %s is not a folder", fixed)
			} else if fixed == root {
				dirs[env] = append(dirs[env], root)
				continue
			}
			before, after, _ := strings.Cut(root, AnyEnv)
			_, prefix := path.Split(before)
			suffix, _, _ := strings.Cut(after, "/")
			for _, child := range parent.children {
				name, hasPrefix := strings.CutPrefix(child.name, prefix)
				name, hasSuffix := strings.CutSuffix(name, suffix)
				if _, own := roots[name]; hasPrefix && hasSuffix && name != "" && name[0] != '.' && !own && child.isDir() {
					found[name] = true
				}
			}
		}
	}
	if len(found) > maxStoredEnvs {
		return nil, fmt.Errorf("more than %d folders stand for %s", maxStoredEnvs, AnyEnv)
	}
	if len(found)*len(roots[AnyEnv]) > maxStoredRoots {
		return nil, fmt.Errorf("the environments that %s stands for have more than %d roots", AnyEnv, maxStoredRoots)
	}
	for env := range found {
		for _, pattern := range roots[AnyEnv] {
			if root := strings.ReplaceAll(pattern, AnyEnv, env); s.folder(root) != nil {
				dirs[env] = append(dirs[env], root)
			}
		}
	}
	return dirs, nil
}

// followLinksOf notes where each of l's links leads: into l if it can, or else into the first of the layers that has it.
func (s *Stored) followLinksOf(l *layer, layers []*layer) (err error) {
	if !l.linked {
		layers = slices.Concat([]*layer{l}, layers)
	}
	l.root.eachLink("", func(name string, link *node) {
		from := path.Join(l.name, name)
		end, n, inside := followLinks(s.root, from)
		for i := 0; inside && i < len(layers); i++ {
			if way, ok := within(layers[i].name, cmp.Or(end, ".")); ok {
				l.ends[name] = place{layers[i], way, n}
				return
			}
		}
		if inside {
			err = cmp.Or(err, fmt.Errorf("%s is a link to %s, outside the roots; add a folder that holds that to link_roots", from, link.link))
		} else {
			err = cmp.Or(err, fmt.Errorf("%s is a link to %s, which leaves the tree or leads round a loop", from, link.link))
		}
	})
	return err
}

// HasContent reports whether the environment has a file that is not hidden, or may have one.
func (e *Env) HasContent() bool {
	return e != nil && slices.ContainsFunc(e.layers, func(l *layer) bool { return l.failed != nil || l.root.hasContent() })
}

// Holds reports whether the environment has a file at path that is not blank.
func (e *Env) Holds(path string) bool {
	file, found := e.Lookup(path)
	return found && !file.isBlank()
}

// AllEnvs is Envs with the names that AnyEnv stands for.
func (s *Snapshot) AllEnvs() []string { return slices.Sorted(maps.Keys(s.envs)) }
