package sls

import (
	"slices"
	"sync/atomic"
)

// A result made for one minion is seldom useful to another, and one for each minion would fill the cache. So a large
// result is cached only when a second minion needs it. Until then the cache holds its digest.
const largeSize = 32 << 10

// A firstUse is the ref of the id of the first minion that needed a large part.
type firstUse struct{ ref any }

// worthKeeping reports whether to keep a part that the minion id needs. An empty id stands for every minion.
func (c *cache) worthKeeping(at edge, size int, id string) bool {
	switch {
	case size > c.limit/2:
		return false
	case size <= largeSize || id == "":
		return true
	}
	_, first := c.add(edge{nil, firstUse{at.ref}, at.key}, &node{part: id, size: len(id)})
	return first != id
}

// renderedFor returns the id of the minion that a render was for, or "" if any other would have got the same.
func renderedFor(in *Input, probes []probe) string {
	aboutMinion := func(p probe) bool { return slices.Contains([]Kind{Grain, Pillar, Opt, Match}, p.Kind) }
	if in.Defaults != nil || slices.ContainsFunc(probes, aboutMinion) {
		return in.ID
	}
	return ""
}

// kept is the place of a result in the cache.
type kept struct {
	cache *cache
	at    edge
	node  *node
	last  [2]atomic.Pointer[derived] // the newer first; a preview asks under two policies in turn
}

type derived struct {
	key, value any
	size       int
}

// Derive returns what build makes of a result, such as its compiled form. build also returns about how much memory that
// holds. If the result is remembered, so are the last two things derived from it, by their keys, within the same limit.
func Derive[K comparable, T any](r *Result, key K, build func() (T, int)) T {
	if r.kept == nil {
		made, _ := build()
		return made
	}
	for i := range r.kept.last {
		if last := r.kept.last[i].Load(); last != nil && last.key == any(key) {
			made, _ := last.value.(T)
			return made
		}
	}
	made, size := build()
	r.kept.store(&derived{key, made, size})
	return made
}

func (k *kept) store(d *derived) {
	c := k.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[k.at] != k.node || d.size > c.limit/2 { // evicted, or released
		return
	}
	growth := d.size
	if old := k.last[1].Swap(k.last[0].Swap(d)); old != nil {
		growth -= old.size
	}
	k.node.size += growth
	if c.size += growth; c.size > c.limit {
		c.evict()
	}
}
