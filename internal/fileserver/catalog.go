package fileserver

import (
	"iter"
	"slices"
	"sort"
	"strings"
	"sync"

	"strait/internal/policy"
	"strait/internal/tree"
)

// maxSightBytes bounds the sights that one catalog remembers.
const maxSightBytes = 32 << 20

// A catalog is a backend's part of an environment, sorted and ready to filter.
// Paths meet the rules' patterns once, when it is made. After that a set of
// rights costs one pass, and a minion only the paths that its id is in.
type catalog struct {
	items   []item
	parents []int32 // of each folder; -1 at the top
	linked  []int   // the items that have aliases
	rules   *policy.Rules
	tree    *tree.Env // that it was made from; nil for a mount

	mu     sync.Mutex
	sights map[policy.Rights]*sight
}

type item struct {
	*tree.Entry
	class   policy.Class
	aliases []alias
	parent  int32 // a folder, or -1
	folder  int32 // itself, if it is one
	leaf    bool  // nothing is beneath it, so it is seen on its own account
}

type alias struct {
	rules *policy.Rules
	path  string
	class policy.Class
}

// newCatalog takes entries sorted by path, with every folder among them.
func (r *request) newCatalog(env string, entries []tree.Entry, omit func(*tree.Entry) bool) (*catalog, error) {
	c := &catalog{rules: r.rules(env), sights: map[policy.Rights]*sight{}}
	folders := map[string]int32{}
	var folderOf func(dir string) int32
	parentOf := func(path string) int32 {
		if i := strings.LastIndexByte(path, '/'); i >= 0 {
			return folderOf(path[:i])
		}
		return -1
	}
	folderOf = func(dir string) int32 {
		folder, known := folders[dir]
		if !known {
			parent := parentOf(dir)
			folder = int32(len(c.parents))
			folders[dir], c.parents = folder, append(c.parents, parent)
		}
		return folder
	}

	for i := range entries {
		entry := &entries[i]
		ignored, err := r.ignores.match(entry.Path)
		if err != nil {
			return nil, err
		}
		if !ignored && !omit(entry) {
			c.items = append(c.items, item{Entry: entry})
		}
	}
	if c.rules == nil {
		return c, nil
	}
	for i := range c.items {
		it := &c.items[i]
		it.class, it.parent = c.rules.Classify(it.Path, ""), parentOf(it.Path)
		it.leaf = !it.Dir || it.Empty
		if it.Dir {
			it.folder = folderOf(it.Path)
		}
		for _, name := range it.Aliases {
			rules := r.rules(envOf(name, env))
			it.aliases = append(it.aliases, alias{rules, name.Path, rules.Classify(name.Path, "")})
		}
		if it.aliases != nil {
			c.linked = append(c.linked, i)
		}
	}
	return c, nil
}

// span returns the range of the items that start with prefix.
func (c *catalog) span(prefix string) (from, to int) {
	from = sort.Search(len(c.items), func(i int) bool { return c.items[i].Path >= prefix })
	n := sort.Search(len(c.items)-from, func(i int) bool { return !strings.HasPrefix(c.items[from+i].Path, prefix) })
	return from, from + n
}

// A sight is what can be seen of a catalog.
type sight struct {
	*catalog
	allowed []uint64 // a bit for each item that the rules allow by all its names
	beneath []int32  // for each folder, the allowed leaves in it, however deep
	leaves  int
}

// sightOf returns what the minion id sees with those rights.
func (c *catalog) sightOf(id string, rights policy.Rights) *sight {
	if c.rules == nil {
		return &sight{catalog: c, leaves: len(c.items)}
	}
	shared := c.sharedSight(rights)
	v := shared
	reconsider := func(i int) {
		it := &c.items[i]
		allowed := rights.Has(c.rules.Classify(it.Path, id)) &&
			!slices.ContainsFunc(it.aliases, func(a alias) bool { return !rights.Has(a.rules.Classify(a.path, id)) })
		if allowed == v.has(i) {
			return
		}
		if v == shared {
			v = &sight{c, slices.Clone(v.allowed), slices.Clone(v.beneath), v.leaves}
		}
		v.flip(i)
	}
	for _, prefix := range c.rules.OwnPrefixes(id) {
		for i, end := c.span(prefix); i < end; i++ {
			if strings.Contains(c.items[i].Path, id) {
				reconsider(i)
			}
		}
	}
	for _, i := range c.linked {
		if slices.ContainsFunc(c.items[i].aliases, func(a alias) bool { return strings.Contains(a.path, id) }) {
			reconsider(i)
		}
	}
	return v
}

// sharedSight returns what those rights see, apart from the rules with {id}.
func (c *catalog) sharedSight(rights policy.Rights) *sight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v := c.sights[rights]; v != nil {
		return v
	}
	v := &sight{catalog: c, allowed: make([]uint64, (len(c.items)+63)/64), beneath: make([]int32, len(c.parents))}
	for i := range c.items {
		it := &c.items[i]
		if rights.Has(it.class) && !slices.ContainsFunc(it.aliases, func(a alias) bool { return !rights.Has(a.class) }) {
			v.flip(i)
		}
	}
	const overhead = 256
	if size := 8*len(v.allowed) + 4*len(v.beneath) + len(rights) + overhead; size*len(c.sights) > maxSightBytes {
		for other := range c.sights { // any one will do
			delete(c.sights, other)
			break
		}
	}
	c.sights[rights] = v
	return v
}

func (v *sight) has(i int) bool { return v.allowed[i/64]&(1<<(i%64)) != 0 }

func (v *sight) flip(i int) {
	change := int32(1)
	if v.has(i) {
		change = -1
	}
	v.allowed[i/64] ^= 1 << (i % 64)
	if it := &v.items[i]; it.leaf {
		v.leaves += int(change)
		for folder := it.parent; folder >= 0; folder = v.parents[folder] {
			v.beneath[folder] += change
		}
	}
}

func (v *sight) any() bool { return v.leaves > 0 }

// entries yields what is seen and starts with prefix, in order.
func (v *sight) entries(prefix string) iter.Seq[*tree.Entry] {
	return func(yield func(*tree.Entry) bool) {
		for i, end := v.span(prefix); i < end; i++ {
			it := &v.items[i]
			entry := it.Entry
			switch {
			case v.rules == nil || it.leaf && v.has(i):
			case it.leaf || v.beneath[it.folder] == 0:
				continue
			case it.Link != "" && !v.has(i):
				// What is beneath the link is allowed and the link is not: it shows as a plain folder.
				entry = &tree.Entry{Path: it.Path, Dir: true}
			}
			if !yield(entry) {
				return
			}
		}
	}
}
