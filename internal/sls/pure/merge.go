package pure

import (
	"strait/internal/jinja/py"
)

// These change and share their arguments just where Salt's do, since templates rely on both.
var mergeFunctions = []*py.Func{
	py.NewFunc("slsutil.update(dest, upd, recursive_update=True, merge_lists=False)", func(t *py.Thread, a py.Args) any {
		if t.Truth(a.At(2)) {
			return Update(t, a.At(0), a.At(1), t.Truth(a.At(3)))
		}
		a.Dict(0).Update(t, a.Dict(1))
		return a.At(0)
	}),
	py.NewFunc("slsutil.merge(obj_a, obj_b, strategy='smart', renderer='yaml', merge_lists=False)", func(t *py.Thread, a py.Args) any {
		return Merge(t, a.At(0), a.At(1), t.Str(a.At(2)), t.Truth(a.At(4)))
	}),
	py.NewFunc("slsutil.merge_all(lst, strategy='smart', renderer='yaml', merge_lists=False)", func(t *py.Thread, a py.Args) any {
		merged := any(t.NewDict())
		for item := range t.Each(a.At(0)) {
			merged = Merge(t, merged, item, t.Str(a.At(1)), t.Truth(a.At(3)))
		}
		return merged
	}),
	py.NewFunc("defaults.deepcopy(source)", func(t *py.Thread, a py.Args) any { return DeepCopy(t, a.At(0)) }),
	py.NewFunc("defaults.merge(dest, src, merge_lists=False, in_place=True, convert_none=True)", func(t *py.Thread, a py.Args) any {
		return Update(t, destination(t, a), orEmpty(t, a, a.At(1)), t.Truth(a.At(2)))
	}),
	py.NewFunc("defaults.update(dest, defaults, merge_lists=True, in_place=True, convert_none=True)", func(t *py.Thread, a py.Args) any {
		nodes := asDict(destination(t, a))
		for name, own := range nodes.All(t) {
			nodes.Set(t, name, Update(t, DeepCopy(t, orEmpty(t, a, a.At(1))), orEmpty(t, a, own), t.Truth(a.At(2))))
		}
		return nodes
	}),
}

// destination and orEmpty follow the in_place and convert_none of the defaults module.
func destination(t *py.Thread, a py.Args) any {
	if t.Truth(a.At(3)) {
		return a.At(0)
	}
	return DeepCopy(t, orEmpty(t, a, a.At(0)))
}

func orEmpty(t *py.Thread, a py.Args, v any) any {
	if v == nil && t.Truth(a.At(4)) {
		return t.NewDict()
	}
	return v
}

// Update merges the dict from into the dict dest, and returns dest.
func Update(t *py.Thread, dest, from any, lists bool) any {
	t.Enter()
	defer t.Leave()
	d := asDict(dest)
	for key, theirs := range asDict(from).All(t) {
		mine, _ := d.Get(t, key)
		switch mine := mine.(type) {
		case *py.Dict:
			if _, ok := theirs.(*py.Dict); ok {
				theirs = Update(t, mine, theirs, lists)
			}
		case *py.List:
			if _, ok := theirs.(*py.List); ok && lists {
				theirs = Extended(t, py.NewList(t.Items(DeepCopy(t, mine))...), theirs)
			}
		}
		d.Set(t, key, theirs)
	}
	return d
}

// Merge is slsutil.merge. As in Salt, a strategy that it does not know is recurse.
func Merge(t *py.Thread, a, b any, strategy string, lists bool) any {
	switch strategy {
	case "list":
		merged := asDict(a).Copy(t)
		for key, mine := range asDict(a).All(t) {
			if theirs, ok := asDict(b).Get(t, key); ok {
				merged.Set(t, key, py.NewList(mine, theirs))
			}
		}
		return merged
	case "aggregate":
		merged := asDict(a).Copy(t)
		merged.Ordered = true
		merged.Update(t, asDict(b))
		return merged
	case "overwrite":
		for key, theirs := range asDict(b).All(t) {
			if asDict(a).Has(t, key) {
				asDict(a).Set(t, key, theirs)
			}
		}
	case "smart", "recurse":
	default:
		lists = false
	}
	return Update(t, DeepCopy(t, a), b, lists)
}

// DeepCopy is Python's: what occurs twice in v is one object in the copy too.
func DeepCopy(t *py.Thread, v any) any { return deepCopy(t, v, map[any]any{}) }

func deepCopy(t *py.Thread, v any, copies map[any]any) any {
	t.Enter()
	defer t.Leave()
	inner := func(item any) any { return deepCopy(t, item, copies) }
	switch v := v.(type) {
	case py.Tuple:
		return py.Tuple(mapped(t, v, inner).Items)
	case *py.Set:
		return t.NewSet(t.Items(v)...)
	case *py.List:
		if copies[v] == nil {
			list := py.NewList()
			copies[v] = list
			list.Items = mapped(t, v, inner).Items
		}
		return copies[v]
	case *py.Dict:
		if copies[v] == nil {
			d := t.NewDict()
			copies[v], d.Ordered = d, v.Ordered
			for key, item := range v.All(t) {
				d.Set(t, key, inner(item))
			}
		}
		return copies[v]
	}
	return v
}

// FilterBy is grains.filter_by, given the value of the grain. The table's keys are globs.
func FilterBy(t *py.Thread, table *py.Dict, grain, merge, fallback, base any) any {
	chosen := firstMatch(t, table, grain)
	if chosen == nil {
		chosen, _ = table.Get(t, fallback)
	}
	if common, ok := table.Get(t, base); ok && t.Truth(base) {
		if _, isDict := common.(*py.Dict); chosen == nil {
			chosen = common
		} else if isDict {
			chosen = Update(t, DeepCopy(t, common), chosen, false)
		}
	}
	switch {
	case !t.Truth(merge):
		return chosen
	case chosen == nil:
		return asDict(merge)
	}
	return Update(t, chosen, DeepCopy(t, merge), false)
}

func firstMatch(t *py.Thread, table *py.Dict, grain any) any {
	if _, ok := grain.(*py.List); !ok {
		grain = py.Tuple{grain}
	}
	for each := range t.Each(grain) {
		for key, v := range table.All(t) {
			if matchesGlob(t, t.Str(key), t.Str(each)) {
				if v != nil {
					return v
				}
				break
			}
		}
	}
	return nil
}
