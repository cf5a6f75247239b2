package jmespath

import (
	"math"
	"slices"
	"strings"

	"strait/internal/jinja/py"
)

// A function has the types of its parameters, parted by spaces: alternatives by "|", and "..." for more of the last.
type function struct {
	params string
	run    func(t *py.Thread, a []any) any
}

var functions = map[string]function{
	"abs": {"number", func(t *py.Thread, a []any) any {
		if t.Compare("<", a[0], int64(0)) {
			return t.Binary("-", int64(0), a[0])
		}
		return a[0]
	}},
	"avg": {"array", func(t *py.Thread, a []any) any {
		if t.Len(a[0]) == 0 {
			return nil
		}
		return t.Binary("/", sum(t, a), int64(t.Len(a[0])))
	}},
	"sum":         {"array", sum},
	"ceil":        {"number", rounding(math.Ceil)},
	"floor":       {"number", rounding(math.Floor)},
	"contains":    {"array|string any", func(t *py.Thread, a []any) any { return t.Contains(a[0], a[1]) }},
	"starts_with": {"string string", method("startswith")},
	"ends_with":   {"string string", method("endswith")},
	"join":        {"string array", method("join")},
	"keys":        {"object", func(t *py.Thread, a []any) any { return py.NewList(t.Items(a[0])...) }},
	"values":      {"object", func(t *py.Thread, a []any) any { return values(t, a[0]) }},
	"length":      {"string|array|object", func(t *py.Thread, a []any) any { return int64(t.Len(a[0])) }},
	"reverse":     {"string|array", func(t *py.Thread, a []any) any { return t.Slice(a[0], nil, nil, int64(-1)) }},
	"type":        {"any", func(_ *py.Thread, a []any) any { return typeOf(a[0]) }},
	"sort":        {"array", func(t *py.Thread, a []any) any { return sorted(t, a, false) }},
	"sort_by":     {"array expression", func(t *py.Thread, a []any) any { return sorted(t, a, false) }},
	"min":         {"array", extreme(false)},
	"min_by":      {"array expression", extreme(false)},
	"max":         {"array", extreme(true)},
	"max_by":      {"array expression", extreme(true)},
	"map": {"expression array", func(t *py.Thread, a []any) any {
		each, _ := a[0].(expr)
		items := t.Items(a[1])
		for i, item := range items {
			items[i] = each(item)
		}
		return py.NewList(items...)
	}},
	"merge": {"object ...", func(t *py.Thread, a []any) any {
		merged := t.NewDict()
		for _, d := range a {
			merged.Update(t, d)
		}
		return merged
	}},
	"not_null": {"any ...", func(_ *py.Thread, a []any) any {
		if i := slices.IndexFunc(a, func(v any) bool { return v != nil }); i >= 0 {
			return a[i]
		}
		return nil
	}},
	"to_array": {"any", func(_ *py.Thread, a []any) any {
		if typeOf(a[0]) == "array" {
			return a[0]
		}
		return py.NewList(a[0])
	}},
	"to_string": {"any", func(t *py.Thread, a []any) any {
		if typeOf(a[0]) == "string" {
			return a[0]
		}
		return t.JSON(a[0], py.JSONOptions{Comma: ",", Colon: ":"})
	}},
	"to_number": {"any", toNumber},
}

func call(t *py.Thread, name string, args []expr) expr {
	f, ok := functions[name]
	if !ok {
		py.Raise("JMESPath has no function %s", name)
	}
	list, variadic := strings.CutSuffix(f.params, " ...")
	params := strings.Fields(list)
	if len(args) < len(params) || len(args) > len(params) && !variadic {
		py.Raise("JMESPath's %s takes (%s)", name, f.params)
	}
	return func(current any) any {
		given := evaluate(t, args, current)
		for i, v := range given {
			if want := params[min(i, len(params)-1)]; want != "any" && !slices.Contains(strings.Split(want, "|"), typeOf(v)) {
				py.Raise("JMESPath's %s needs %s, not %s", name, want, typeOf(v))
			}
		}
		return f.run(t, given)
	}
}

func method(name string) func(*py.Thread, []any) any {
	return func(t *py.Thread, a []any) any {
		m, _ := t.Attr(a[0], name)
		return t.Call(m, a[1:], nil)
	}
}

func rounding(round func(float64) float64) func(*py.Thread, []any) any {
	return func(t *py.Thread, a []any) any {
		if f, ok := a[0].(float64); ok {
			a[0], _ = t.ToInt(round(f), 10)
		}
		return a[0]
	}
}

func sum(t *py.Thread, a []any) any {
	total := any(int64(0))
	for item := range t.Each(a[0]) {
		if typeOf(item) != "number" {
			py.Raise("JMESPath adds numbers, not %s", typeOf(item))
		}
		total = t.Binary("+", total, item)
	}
	return total
}

// sorted takes a list, and perhaps an expression that gives each item's key.
func sorted(t *py.Thread, a []any, reverse bool) *py.List {
	key, ok := a[len(a)-1].(expr)
	if !ok {
		key = identity
	}
	items := t.Items(a[0])
	t.Sort(items, then(key, func(v any) any {
		if kind := typeOf(v); kind != "number" && kind != "string" {
			py.Raise("JMESPath orders numbers and strings, not %s", kind)
		}
		return v
	}), reverse)
	return py.NewList(items...)
}

func extreme(largest bool) func(*py.Thread, []any) any {
	return func(t *py.Thread, a []any) any {
		first, _ := t.Item(sorted(t, a, largest), int64(0))
		return first
	}
}

func toNumber(t *py.Thread, a []any) any {
	switch typeOf(a[0]) {
	case "number":
		return a[0]
	case "string":
		if n, ok := t.ToInt(a[0], 10); ok {
			return n
		}
		if f, ok := t.ToFloat(a[0]); ok {
			return f
		}
	}
	return nil
}
