package sls

import (
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"

	"strait/internal/tree"
	"strait/internal/value"
)

// nodeSize is about what a node and its edge cost.
const nodeSize = 176

// A cache remembers results, and the parts of work that different renders share, in a bounded number of bytes.
//
// The results of a file form a decision tree. Each inner node holds a probe, and has an edge for each answer that has
// been seen. A path to a leaf passes every probe of the render that made the leaf, so an Input that gets there would
// render the same. The cost of a hit thus depends on how much the file reads, and not on how many results it has.
// Leaves with equal results share one.
type cache struct {
	limit int

	mu    sync.RWMutex
	nodes map[edge]*node
	size  int
}

// An edge leads to a node. One with no parent leads to the root of a tree, or to a shared part.
type edge struct {
	parent *node
	ref    any
	key    string
}

type node struct {
	probe    *probe // of an inner node
	result   *node  // of a leaf: the part that holds its *Result
	part     any    // nil once it has been evicted
	size     int
	children int
	used     atomic.Bool
}

// A partKind is the ref of a part that belongs to no file.
type partKind int

const (
	resultPart partKind = iota
	yamlPart
	plaintextPart
)

// Size estimates the bytes that the renderer remembers.
func (r *Renderer) Size() int {
	r.cache.mu.RLock()
	defer r.cache.mu.RUnlock()
	return r.cache.size
}

// Release forgets every result.
func (r *Renderer) Release() {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.cache.nodes, r.cache.size = nil, 0
}

var buffers = sync.Pool{New: func() any { return new([512]byte) }}

func (c *cache) cachedResult(file *tree.File, in *Input) *Result {
	buffer, _ := buffers.Get().(*[512]byte)
	defer buffers.Put(buffer)
	var parent *node
	ref, key := any(file), in.appendNames(buffer[:0])
	for {
		// Probes are answered outside the lock, since a match or a large grain can take a while.
		c.mu.RLock()
		n := c.nodes[edge{parent, ref, string(key)}]
		if n == nil || n.probe == nil {
			defer c.mu.RUnlock()
			return n.leaf()
		}
		c.mu.RUnlock()
		parent = n
		ref, key = n.probe.answer(buffer[:0], in)
	}
}

func (n *node) leaf() *Result {
	if n == nil {
		return nil
	}
	n.touch()
	result, _ := n.result.touch().(*Result)
	return result
}

// remember adds the result of a render that made the given probes. It returns an equal result, which others may share.
// layout holds whatever tells result from another with the same data and reads.
func (c *cache) remember(file *tree.File, in *Input, probes []probe, result *Result, layout []byte) *Result {
	key := value.AppendCacheKey(value.AppendCacheText(value.AppendCacheText(nil, layout), result.path), result.Data)
	key = value.AppendCacheKey(key, int64(len(result.Anchors)))
	size := nodeSize + sizeOf(result.Data) + len(layout)*8
	for _, r := range result.Reads {
		key = value.AppendCacheKey(value.AppendCacheText(value.AppendCacheText(key, string(r.Kind)), r.Key), r.Whole)
		size += 48 + len(r.Key)
	}
	place, cost := edge{nil, resultPart, string(shorten(key))}, size+len(probes)*nodeSize
	if in.Lines {
		size += sizeOf(result.Data)
		cost += 3 * size // a top file, which is compiled as well
	}
	if !c.worthKeeping(place, cost, renderedFor(in, probes)) {
		return result
	}
	result.kept = &kept{cache: c, at: place, node: &node{part: result, size: size}}
	shared, part := c.add(place, result.kept.node)
	result, _ = part.(*Result)

	// Any order is right. With the probes that tell minions apart last, they share the nodes of the others.
	slices.SortStableFunc(probes, func(a, b probe) int { return a.spread() - b.spread() })
	// The tree may hold probes that this render did not make. They only make its path longer.
	asked := map[probe]bool{}
	at := edge{nil, file, string(in.appendNames(nil))}
	for {
		for len(probes) > 0 && asked[probes[0]] {
			probes = probes[1:]
		}
		next := &node{result: shared}
		if len(probes) > 0 {
			next = &node{probe: probes[0].detached(), size: probes[0].size()}
		}
		n, _ := c.add(at, next)
		if n.probe == nil {
			return result
		}
		asked[*n.probe] = true
		ref, key := n.probe.answer(nil, in)
		at = edge{n, ref, string(key)}
	}
}

// shared returns a part of the work, which it makes if need be for the minion id, or for all if that is empty. build also
// returns about how much memory it holds.
func shared[T any](c *cache, ref any, key []byte, id string, build func() (T, int, error)) (T, error) {
	at := edge{nil, ref, string(shorten(key))}
	c.mu.RLock()
	part, ok := c.nodes[at].touch().(*T)
	c.mu.RUnlock()
	if ok {
		return *part, nil
	}
	made, size, err := build()
	if err == nil && c.worthKeeping(at, size, id) {
		c.add(at, &node{part: &made, size: size})
	}
	return made, err
}

// add puts n at the end of an edge, unless a node is there. It returns the one that is, and its part.
func (c *cache) add(at edge, n *node) (*node, any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.nodes[at]; old != nil {
		if old.result != nil && n.result != nil {
			old.result = n.result // the one it had may have been evicted
		}
		return old, old.touch()
	}
	if c.nodes == nil {
		c.nodes = map[edge]*node{}
	}
	if at.parent != nil {
		at.parent.children++
	}
	n.size += nodeSize + len(at.key)
	if c.size += n.size; c.size > c.limit {
		c.evict()
	}
	c.nodes[at] = n
	return n, n.part
}

// evict makes room by dropping nodes without children, first those that have not been used since it last saw them.
// Among them the choice is random: minions ask in rounds, so the least recently used would be the next one needed.
func (c *cache) evict() {
	for again := true; again; {
		again = false
		for at, n := range c.nodes {
			if c.size <= c.limit-c.limit/16 {
				return
			}
			if n.children > 0 {
				continue
			}
			if again = true; n.used.Swap(false) {
				continue
			}
			delete(c.nodes, at)
			c.size -= n.size
			n.part = nil
			if at.parent != nil {
				at.parent.children--
			}
		}
	}
}

// touch notes that n is in use, and returns its part. The cache must be locked, at least for reading.
func (n *node) touch() any {
	if n == nil {
		return nil
	}
	if !n.used.Load() {
		n.used.Store(true)
	}
	return n.part
}

// shorten replaces a long key with its digest. Minions choose their grains, so it must be one that nobody can find a
// collision for. The last byte tells the two forms apart.
func shorten(b []byte) []byte {
	const longest = 128
	if len(b) <= longest {
		return append(b, 0)
	}
	digest := sha256.Sum256(b)
	return append(append(b[:0], digest[:]...), 1)
}
