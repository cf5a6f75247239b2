package pillar

import (
	"slices"

	"strait/internal/sls"
	"strait/internal/value"
)

// merge lays each layer over those before it, by the configured strategy. It changes none of them.
func (c *Compiler) merge(layers ...*value.Map) *value.Map {
	strategy, lists := c.cfg.MergingStrategy, c.cfg.MergeLists
	layers = slices.Compact(slices.DeleteFunc(layers, func(layer *value.Map) bool { return layer.Len() == 0 }))
	// Sharing maps with the layers is quickest, but right only while no map occurs twice among them.
	seen := mapSet{}
	repeats := func(layer *value.Map) bool { return !seen.addAll(layer) }
	if len(layers) > 1 && strategy != sls.Overwrite && strategy != sls.Aggregate && slices.ContainsFunc(layers, repeats) {
		data := &value.Map{}
		for _, layer := range layers {
			c.update(data, copier{}.copyMap(layer), mapSet{})
		}
		return data
	}
	merger := sls.Merger{Strategy: strategy, Lists: lists}
	for _, layer := range layers {
		merger.Add(layer)
	}
	return merger.Data()
}

// update merges src into dst in place, as Salt does. That differs from [sls.Merge] where a YAML anchor has put one map
// in two places: what is merged into it at either shows at both.
func (c *Compiler) update(dst, src *value.Map, updated mapSet) {
	again := updated[dst] // then it may hold maps of src by now, and changing those could tie a loop
	updated[dst] = true
	for key, v := range src.All() {
		mine, theirs := dst.Map(key), src.Map(key)
		switch {
		case mine != nil && theirs != nil && !again:
			c.update(mine, theirs, updated)
		case dst.Has(key):
			merged := sls.Merge(value.MapOf(key, dst.Get(key)), value.MapOf(key, v), c.cfg.MergingStrategy, c.cfg.MergeLists)
			dst.Set(key, merged.Get(key))
		default:
			dst.Set(key, v)
		}
	}
}

type mapSet map[*value.Map]bool

// addAll adds every map in v, and reports whether each was new.
func (s mapSet) addAll(v any) bool {
	switch v := v.(type) {
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !s.addAll(item) })
	case *value.Map:
		if s[v] {
			return false
		}
		s[v] = true
		for _, inner := range v.All() {
			if !s.addAll(inner) {
				return false
			}
		}
	}
	return true
}

// A copier makes a deep copy in which a map that occurred twice still does.
type copier map[*value.Map]*value.Map

func (c copier) copyMap(m *value.Map) *value.Map {
	if c[m] == nil {
		c[m] = m.Copy()
		for key, v := range m.All() {
			c[m].Set(key, c.copy(v))
		}
	}
	return c[m]
}

func (c copier) copy(v any) any {
	switch v := v.(type) {
	case *value.Map:
		return c.copyMap(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = c.copy(item)
		}
		return list
	}
	return v
}
