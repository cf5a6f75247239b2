package pillar

import (
	"slices"

	"strait/internal/value"
)

// merge lays each layer over those before it, by the configured strategy. It changes none of them.
func (job *compilation) merge(layers ...*value.Map) *value.Map {
	layers = slices.Compact(slices.DeleteFunc(layers, func(layer *value.Map) bool { return layer.Len() == 0 }))
	strategy := job.cfg.MergingStrategy
	if strategy == value.Aggregate && len(job.aggregates) > 0 {
		data := &value.Map{}
		for _, layer := range layers {
			data = job.aggregates.mergeMaps(data, layer, true)
		}
		return data
	}
	if len(job.anchors) > 0 && strategy != value.Overwrite && strategy != value.Aggregate {
		data := &value.Map{}
		for _, layer := range layers {
			job.update(data, job.anchors.copyMap(layer, map[*value.Map]*value.Map{}), mapSet{})
		}
		return data
	}
	merger := value.Merger{Strategy: strategy, Lists: job.cfg.MergeLists}
	for _, layer := range layers {
		merger.Add(layer)
	}
	return merger.Data()
}

// update merges src into dst in place, as Salt does. That differs from [value.Merge] where a YAML anchor has put one map
// in two places: what is merged into it at either shows at both.
func (job *compilation) update(dst, src *value.Map, updated mapSet) {
	again := updated[dst] // then it may hold maps of src by now, and changing those could tie a loop
	updated[dst] = true
	for key, v := range src.All() {
		mine, theirs := dst.Map(key), src.Map(key)
		switch {
		case mine != nil && theirs != nil && !again:
			job.update(mine, theirs, updated)
		case dst.Has(key):
			merged := value.Merge(value.MapOf(key, dst.Get(key)), value.MapOf(key, v), job.cfg.MergingStrategy, job.cfg.MergeLists)
			dst.Set(key, merged.Get(key))
		default:
			dst.Set(key, v)
		}
	}
}

type mapSet map[*value.Map]bool

// anchors are the maps that occur more than once within one file, and the copies made of them.
type anchors mapSet

func (a anchors) note(maps []*value.Map) {
	for _, m := range maps {
		a[m] = true
	}
}

// copyMap makes a deep copy of m, in which each anchored map is still one map.
func (a anchors) copyMap(m *value.Map, copies map[*value.Map]*value.Map) *value.Map {
	if copies[m] != nil {
		return copies[m]
	}
	copied := m.Copy()
	if a[m] {
		copies[m], a[copied] = copied, true
	}
	for key, v := range m.All() {
		if !value.IsKey(v) {
			copied.Set(key, a.copy(v, copies))
		}
	}
	return copied
}

func (a anchors) copy(v any, copies map[*value.Map]*value.Map) any {
	switch v := v.(type) {
	case *value.Map:
		return a.copyMap(v, copies)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = a.copy(item, copies)
		}
		return list
	}
	return v
}
