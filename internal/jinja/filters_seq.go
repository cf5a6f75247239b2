package jinja

import (
	"slices"
	"strings"

	"strait/internal/jinja/py"
)

// The filters for sequences. Those that are generators in Jinja are lazy here too: they have no length, are always
// true, can be used once, and raise only when read.
func init() {
	filters.add("length(obj, /)", func(r *renderer, a py.Args) any { return int64(r.Len(a.At(0))) }, "count")
	filters.add("list(value)", func(r *renderer, a py.Args) any { return py.NewList(r.Items(a.At(0))...) })
	filters.add("first(seq)", firstFilter)
	filters.add("last(seq)", lastFilter)
	filters.add("random(seq)", randomFilter)
	filters.add("reverse(value)", reverseFilter)
	filters.add("items(value)", itemsFilter)
	filters.add("join(value, d='', attribute=None)", joinFilter)
	filters.add("sum(iterable, attribute=None, start=0)", sumFilter)
	filters.add("batch(value, linecount, fill_with=None)", batchFilter)
	filters.add("slice(value, slices, fill_with=None)", sliceFilter)

	const anything = "(value, /, *args, **kwargs)"
	filters.add("map"+anything, mapFilter)
	filters.add("select"+anything, selectFilter(true, false))
	filters.add("reject"+anything, selectFilter(false, false))
	filters.add("selectattr"+anything, selectFilter(true, true))
	filters.add("rejectattr"+anything, selectFilter(false, true))
}

// A source gives the next item, and whether there was one.
type source = func() (any, bool)

// generator returns an iterator that calls start only when it is first read. A nil source is empty.
func (r *renderer) generator(start func() source) *py.Iterator {
	const size = 256 // of the closures, and the arguments they hold
	r.Alloc(size)
	var next source
	return py.NewIterator(func() (any, bool) {
		if next == nil {
			if next = start(); next == nil {
				return nil, false
			}
		}
		return next()
	})
}

// transform returns a source of what f makes of the items, less those that it turns down.
func (r *renderer) transform(items any, f func(item any) (any, bool)) source {
	it := r.Iterate(items)
	return func() (any, bool) {
		for item := range r.Each(it) {
			if v, keep := f(item); keep {
				return v, true
			}
		}
		return nil, false
	}
}

// getter returns a function that follows a path such as "user.groups.0", or one index. With none, it changes nothing.
func (r *renderer) getter(attribute, fallback any) func(any) any {
	var path []any
	if dotted, ok := py.AsString(attribute); ok {
		for part := range strings.SplitSeq(dotted, ".") {
			r.Scan(len(part))
			var key any = part
			if part != "" && strings.Trim(part, "0123456789") == "" {
				key = r.truncate(part)
			}
			path = r.Append(path, key)
		}
	} else if attribute != nil {
		path = []any{attribute}
	}
	return func(item any) any {
		r.Step(len(path))
		for _, key := range path {
			if item = r.Subscript(item, key); fallback != nil && py.IsUndefined(item) {
				item = fallback
			}
		}
		return item
	}
}

func firstFilter(r *renderer, a py.Args) any {
	if item, ok := r.Iterate(a.At(0)).Next(r.Thread); ok {
		return item
	}
	return r.Undefinedf("no first item, sequence was empty")
}

func isReversible(v any) bool { return isSequence(v) || is[*py.View](v) }

func lastFilter(r *renderer, a py.Args) any {
	v := a.At(0)
	switch {
	case !isReversible(v):
		a.Refuse(0, "a sequence")
	case is[*py.Dict](v), is[*py.View](v), py.IsUndefined(v):
		v = py.Tuple(r.Items(v))
	}
	if item, ok := r.Item(v, int64(-1)); ok {
		return item
	}
	return r.Undefinedf("no last item, sequence was empty")
}

func randomFilter(r *renderer, a py.Args) any {
	n := r.Len(a.At(0))
	if n == 0 {
		return r.Undefinedf("no random item, sequence was empty")
	}
	item, ok := r.Item(a.At(0), int64(random(r.Thread, n)))
	if !ok {
		a.Refuse(0, "a sequence")
	}
	return item
}

func reverseFilter(r *renderer, a py.Args) any {
	v := a.At(0)
	if _, ok := py.AsString(v); ok {
		return r.Slice(v, nil, nil, int64(-1))
	}
	items := py.NewList(r.Items(v)...)
	if slices.Reverse(items.Items); isReversible(v) {
		return r.Iterate(items)
	}
	return items
}

func itemsFilter(r *renderer, a py.Args) any {
	return r.generator(func() source {
		if py.IsUndefined(a.At(0)) {
			return nil
		}
		return r.transform(a.Dict(0).Pairs(), func(pair any) (any, bool) { return pair, true })
	})
}

func joinFilter(r *renderer, a py.Args) any {
	get := r.getter(a.At(2), nil)
	if !r.run.env.autoescape {
		return r.Join(r.Str(a.At(1)), a.At(0), func(item any) string { return r.Str(get(item)) })
	}
	items := r.Items(a.At(0))
	for i, item := range items {
		items[i] = get(item)
	}
	if isSafe(a.At(1)) || slices.ContainsFunc(items, isSafe) {
		return py.Markup(r.Join(r.escaped(a.At(1)), py.Tuple(items), r.escaped))
	}
	return r.Join(r.Str(a.At(1)), py.Tuple(items), r.Str)
}

func sumFilter(r *renderer, a py.Args) any {
	get, total := r.getter(a.At(1), nil), a.At(2)
	if _, ok := py.AsString(total); ok || is[py.Bytes](total) {
		py.Raise("sum() cannot add strings; use join")
	}
	var own *py.List // a total that nothing else holds, and so can grow in place
	for item := range r.Each(a.At(0)) {
		item = get(item)
		if own != nil && is[*py.List](item) {
			own.Items = append(own.Items, r.Items(item)...)
			continue
		}
		total = r.Binary("+", total, item)
		own, _ = total.(*py.List)
	}
	return total
}

func batchFilter(r *renderer, a py.Args) any {
	return r.generator(func() source {
		it, size := r.Iterate(a.At(0)), a.Int(1)
		var batch []any
		return func() (any, bool) {
			for item := range r.Each(it) {
				if full := batch; len(full) == size {
					batch = r.Append(nil, item)
					return py.NewList(full...), true
				}
				batch = r.Append(batch, item)
			}
			last := batch
			for batch = nil; last != nil && a.At(2) != nil && len(last) < size; {
				last = r.Append(last, a.At(2))
			}
			return py.NewList(last...), last != nil
		}
	})
}

func sliceFilter(r *renderer, a py.Args) any {
	return r.generator(func() source {
		rest, columns, column := r.Items(a.At(0)), a.Int(1), 0
		if columns == 0 {
			py.Raise("slice(): the number of slices must not be zero")
		}
		size, longer := len(rest)/columns, len(rest)%columns
		return func() (any, bool) {
			if column++; column > columns {
				return nil, false
			}
			n := size
			if column <= longer {
				n++
			}
			items := r.Items(py.Tuple(rest[:n]))
			if rest = rest[n:]; n == size && a.At(2) != nil {
				items = r.Append(items, a.At(2))
			}
			return py.NewList(items...), true
		}
	})
}

// byName returns a function that applies a filter or test, given as its name followed by its arguments.
func (r *renderer) byName(args py.Tuple, keywords []py.Keyword, test bool) func(any) any {
	return func(item any) any {
		name, _ := py.AsString(py.Defined(args[0]))
		r.Scan(len(name))
		r.Step(len(args) + len(keywords))
		return py.Must(r.env.find(name, test)).apply(r, append([]any{item}, args[1:]...), keywords)
	}
}

var mapAttribute = py.NewSignature("map(*, attribute, default=None)")

func mapFilter(r *renderer, a py.Args) any {
	r.AllocItems(len(a.Rest()))
	return r.generator(func() source {
		if !r.Truth(a.At(0)) {
			return nil
		}
		keywords := a.Keywords(r.Thread)
		f := r.byName(a.Rest(), keywords, false)
		if len(a.Rest()) == 0 {
			named := mapAttribute.Bind(r.Thread, nil, keywords)
			f = r.getter(named.At(0), named.At(1))
		}
		return r.transform(a.At(0), func(item any) (any, bool) { return f(item), true })
	})
}

func selectFilter(keep, byAttribute bool) func(*renderer, py.Args) any {
	return func(r *renderer, a py.Args) any {
		r.AllocItems(len(a.Rest()))
		return r.generator(func() source {
			if !r.Truth(a.At(0)) {
				return nil
			}
			args, get, test := a.Rest(), r.getter(nil, nil), r.getter(nil, nil)
			if byAttribute {
				if len(args) == 0 {
					py.Raise("missing parameter for attribute name")
				}
				get, args = r.getter(args[0], nil), args[1:]
			}
			if len(args) > 0 {
				test = r.byName(args, a.Keywords(r.Thread), true)
			}
			return r.transform(a.At(0), func(item any) (any, bool) { return item, r.Truth(test(get(item))) == keep })
		})
	}
}
