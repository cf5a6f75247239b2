package modules

import (
	"cmp"
	"slices"

	"strait/internal/pyre"
	"strait/internal/target"
	"strait/internal/value"
)

// lookup follows a path such as "a:b" into grains or pillar, by the call's delimiter.
func (c *call) lookup(data *value.Map, path string) (any, bool) {
	return target.Lookup(data, path, c.text("delimiter", ":"))
}

// lookupOr gives the call's default for a path that is not there.
func (c *call) lookupOr(data *value.Map, path string) any {
	if v, ok := c.lookup(data, path); ok {
		return v
	}
	return c.get("default", "")
}

// items looks up each of the call's further arguments.
func (c *call) items(data *value.Map) *value.Map {
	found := &value.Map{}
	for _, path := range c.rest {
		found.Set(value.Str(path), c.lookupOr(data, value.Str(path)))
	}
	return found
}

// filterBy picks the entry of lookup_dict whose key, a glob, matches the value at path.
func (c *call) filterBy(data *value.Map, path string) (any, error) {
	choices, ok := c.named["lookup_dict"].(*value.Map)
	if !ok {
		return nil, badArguments("lookup_dict must be a dictionary")
	}
	found, ok := c.lookup(data, path)
	candidates, isList := found.([]any)
	if ok && !isList {
		candidates = []any{found}
	}
	var picked any
	for _, candidate := range candidates {
		keys := choices.Keys()
		i := slices.IndexFunc(keys, func(k any) bool { return pyre.NewGlob(value.Str(k)).Match(value.Str(candidate)) })
		if i >= 0 && picked == nil {
			picked = choices.Get(keys[i])
		}
	}
	if picked == nil {
		picked = choices.Get(c.text("default", "default"))
	}

	var result any
	for _, layer := range []any{choices.Get(c.text("base", "")), picked, c.named["merge"]} {
		under, isMap := result.(*value.Map)
		over, overIsMap := layer.(*value.Map)
		switch {
		case layer == nil:
		case isMap && overIsMap:
			result = merge(under, over, false)
		case isMap:
			return nil, badArguments("base, merge and the entry chosen must all be dictionaries")
		default:
			result = layer
		}
	}
	return result, nil
}

// merge returns under with over merged into it. A minion's maps are unordered, so lists are joined by [union].
func merge(under, over *value.Map, joinLists bool) *value.Map {
	m := value.Merger{Lists: joinLists, JoinLists: union}
	m.Add(under)
	m.Add(over)
	return m.Data()
}

// union returns a, followed by what only b has.
func union(a, b []any) []any {
	return append(slices.Clone(a), slices.DeleteFunc(slices.Clone(b), func(v any) bool { return index(a, v) >= 0 })...)
}

func index(list []any, v any) int {
	return slices.IndexFunc(list, func(item any) bool { return value.Equal(item, v) })
}

func sortedKeys(m *value.Map) []any {
	keys := append([]any{}, m.Keys()...)
	slices.SortFunc(keys, func(a, b any) int { return cmp.Compare(value.Str(a), value.Str(b)) })
	return keys
}
