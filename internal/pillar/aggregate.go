package pillar

import "strait/internal/value"

// aggregates are the maps and lists that yamlex marked with !aggregate. The strategy aggregate joins two that are both
// marked, and otherwise takes the later one.
type aggregates map[any]bool

// identity tells a map or a list from every other. A list has none unless it has room for an item.
func identity(v any) any {
	switch v := v.(type) {
	case *value.Map:
		return v
	case []any:
		if cap(v) > 0 {
			return &v[:1][0]
		}
	}
	return nil
}

// note marks what lies at each of paths in data, which nothing else may share yet.
func (a aggregates) note(data any, paths [][]any) {
	for _, path := range paths {
		v := valueAt(data, path)
		if list, isList := v.([]any); isList && cap(list) == 0 {
			v = make([]any, 0, 1)
			setAt(data, path, v)
		}
		if id := identity(v); id != nil {
			a[id] = true
		}
	}
}

// mergeMaps returns later with the values that earlier has under the same keys merged in. With join, it keeps the other
// keys of earlier too.
func (a aggregates) mergeMaps(earlier, later *value.Map, join bool) *value.Map {
	merged := later.Copy()
	if join {
		merged = earlier.Copy()
	}
	for key, v := range later.All() {
		merged.Set(key, a.merge(earlier.Get(key), v))
	}
	if a[later] {
		a[merged] = true
	}
	return merged
}

func (a aggregates) merge(earlier, later any) any {
	join := a[identity(earlier)] && a[identity(later)]
	switch later := later.(type) {
	case *value.Map:
		if earlier, ok := earlier.(*value.Map); ok {
			return a.mergeMaps(earlier, later, join)
		}
	case []any:
		if earlier, ok := earlier.([]any); ok && join {
			lists := value.Merge(value.MapOf("", earlier), value.MapOf("", later), value.Recurse, true)
			joined := append(make([]any, 0, 1), lists.List("")...)
			a[identity(joined)] = true
			return joined
		}
	}
	return later
}
