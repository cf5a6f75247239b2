package jinja

import (
	"slices"

	"strait/internal/jinja/py"
)

// The filters that compare items, which ignore the case of strings unless told otherwise.
func init() {
	filters.add("sort(value, reverse=False, case_sensitive=False, attribute=None)", sortFilter)
	filters.add("dictsort(value, case_sensitive=False, by='key', reverse=False)", dictSortFilter)
	filters.add("groupby(value, attribute, default=None, case_sensitive=False)", groupByFilter)
	filters.add("unique(value, case_sensitive=False, attribute=None)", uniqueFilter)
	filters.add("min(value, case_sensitive=False, attribute=None)", extremeFilter("<"))
	filters.add("max(value, case_sensitive=False, attribute=None)", extremeFilter(">"))
}

// sortKey returns get, made to ignore the case of strings unless told otherwise.
func (r *renderer) sortKey(get func(any) any, caseSensitive any) func(any) any {
	if r.Truth(caseSensitive) {
		return get
	}
	return func(item any) any {
		v := get(item)
		if s, ok := py.AsString(v); ok {
			return r.Lower(s)
		}
		return v
	}
}

func sortFilter(r *renderer, a py.Args) any {
	attributes := a.At(3)
	if _, ok := py.AsString(attributes); ok {
		attributes = r.method(attributes, "split", ",")
	} else {
		attributes = py.Tuple{attributes}
	}
	var keys []func(any) any
	for attribute := range r.Each(attributes) {
		keys = append(keys, r.sortKey(r.getter(attribute, nil), a.At(2)))
	}
	items := r.Items(a.At(0))
	r.Sort(items, func(item any) any {
		r.AllocItems(len(keys))
		key := make(py.Tuple, len(keys))
		for i, get := range keys {
			key[i] = get(item)
		}
		return key
	}, a.Int(1) != 0)
	return py.NewList(items...)
}

func dictSortFilter(r *renderer, a py.Args) any {
	by := slices.Index([]string{"key", "value"}, a.Str(2))
	if by < 0 {
		py.Raise("dictsort(): 'by' must be 'key' or 'value'")
	}
	pairs := r.Items(a.Dict(0).Pairs())
	r.Sort(pairs, r.sortKey(r.getter(int64(by), nil), a.At(1)), a.Int(3) != 0)
	return py.NewList(pairs...)
}

var groupFields = []string{"grouper", "list"}

func groupByFilter(r *renderer, a py.Args) any {
	get := r.getter(a.At(1), a.At(2))
	key := r.sortKey(get, a.At(3))
	items := r.Items(a.At(0))
	r.Sort(items, key, false)
	groups := py.NewList()
	for len(items) > 0 {
		n, shared := 1, key(items[0])
		for n < len(items) && r.Equal(shared, key(items[n])) {
			n++
		}
		r.AllocItems(len(groupFields) + 2)
		group := py.Tuple{get(items[0]), py.NewList(items[:n:n]...)}
		groups.Items, items = r.Append(groups.Items, &py.NamedTuple{Tuple: group, Names: groupFields}), items[n:]
	}
	return groups
}

func uniqueFilter(r *renderer, a py.Args) any {
	return r.generator(func() source {
		key, seen := r.sortKey(r.getter(a.At(2), nil), a.At(1)), r.NewSet()
		return r.transform(a.At(0), func(item any) (any, bool) {
			before := seen.Len(r.Thread)
			seen.Add(r.Thread, key(item))
			return item, seen.Len(r.Thread) > before
		})
	})
}

func extremeFilter(op string) func(*renderer, py.Args) any {
	return func(r *renderer, a py.Args) any {
		it := r.Iterate(a.At(0))
		best, ok := it.Next(r.Thread)
		if !ok {
			return r.Undefinedf("no aggregated item, sequence was empty")
		}
		key := r.sortKey(r.getter(a.At(2), nil), a.At(1))
		bestKey := key(best)
		for item := range r.Each(it) {
			if k := key(item); r.Compare(op, k, bestKey) {
				best, bestKey = item, k
			}
		}
		return best
	}
}
