package pure

import (
	"slices"
	"strings"

	"strait/internal/jinja/py"
)

var listFilters = []*py.Func{
	py.NewFunc("is_list(value)", isList),
	py.NewFunc("is_iter(thing)", func(_ *py.Thread, a py.Args) any { return isIter(a.At(0)) }),
	py.NewFunc("sequence(data)", func(_ *py.Thread, a py.Args) any {
		switch v := a.At(0).(type) {
		case *py.List, py.Tuple, *py.NamedTuple, *py.Set, *py.Dict:
			return v
		}
		return py.NewList(a.At(0))
	}),
	py.NewFunc("min(obj)", func(t *py.Thread, a py.Args) any { return extreme(t, a.At(0), "<") }),
	py.NewFunc("max(obj)", func(t *py.Thread, a py.Args) any { return extreme(t, a.At(0), ">") }),
	py.NewFunc("avg(lst)", average),
	py.NewFunc("unique(values)", func(t *py.Thread, a py.Args) any { return unique(t, a.At(0), a.At(0)) }),
	py.NewFunc("union(lst1, lst2)", func(t *py.Thread, a py.Args) any { return union(t, a.At(0), a.At(1)) }),
	py.NewFunc("intersect(lst1, lst2)", func(t *py.Thread, a py.Args) any { return common(t, a.At(0), a.At(1), true) }),
	py.NewFunc("difference(lst1, lst2)", func(t *py.Thread, a py.Args) any { return common(t, a.At(0), a.At(1), false) }),
	py.NewFunc("symmetric_difference(lst1, lst2)", func(t *py.Thread, a py.Args) any {
		both := newMembers(t, common(t, a.At(0), a.At(1), true))
		return unique(t, filtered(t, union(t, a.At(0), a.At(1)), both.lack), a.At(0), a.At(1))
	}),
	py.NewFunc("compare_lists(old=None, new=None)", func(t *py.Thread, a py.Args) any {
		changes := t.NewDict()
		for i, side := range []string{"new", "old"} {
			if only := filtered(t, a.At(1-i), newMembers(t, a.At(i)).lack); len(only.Items) > 0 {
				changes.Set(t, side, only)
			}
		}
		return changes
	}),
	py.NewFunc("exactly_n_true(iterable, amount=1)", func(t *py.Thread, a py.Args) any {
		return len(filtered(t, a.At(0), t.Truth).Items) == max(a.Int(1), 0)
	}),
	py.NewFunc("exactly_one_true(iterable)", func(t *py.Thread, a py.Args) any { return len(filtered(t, a.At(0), t.Truth).Items) == 1 }),
	py.NewFunc("substring_in_list(string_to_search_for, list_to_search)", func(t *py.Thread, a py.Args) any {
		return slices.ContainsFunc(t.Items(a.At(1)), func(item any) bool { return t.Contains(item, a.At(0)) })
	}),
	py.NewFunc("sorted_ignorecase(to_sort)", func(t *py.Thread, a py.Args) any {
		items := t.Items(a.At(0))
		t.Sort(items, func(item any) any { return method(t, item, "lower") }, false)
		return py.NewList(items...)
	}),
	py.NewFunc("flatten(data, levels=None, preserve_nulls=False)", func(t *py.Thread, a py.Args) any {
		levels := py.MaxDepth
		if a.At(1) != nil {
			levels = a.Int(1)
		}
		return py.NewList(flatten(t, nil, a.At(0), levels, t.Truth(a.At(2)))...)
	}),
	py.NewFunc("mysql_to_dict(data, key)", mysqlToDict),
}

func isList(_ *py.Thread, a py.Args) any {
	_, ok := a.At(0).(*py.List)
	return ok
}

func isIter(v any) bool {
	_, isText := py.AsString(v)
	return !isText && py.CanIterate(v)
}

func extreme(t *py.Thread, v any, op string) any {
	items := t.Items(v)
	if len(items) == 0 {
		py.Raise("an empty sequence has no min or max")
	}
	best := items[0]
	for _, item := range items[1:] {
		if t.Compare(op, item, best) {
			best = item
		}
	}
	return best
}

func average(t *py.Thread, a py.Args) any {
	if py.Hashable(a.At(0)) {
		f, ok := t.ToFloat(a.At(0))
		if !ok {
			a.Refuse(0, "a list or a number")
		}
		return f
	}
	sum := any(int64(0))
	for item := range t.Each(a.At(0)) {
		sum = t.Binary("+", sum, item)
	}
	return t.Binary("/", sum, int64(t.Len(a.At(0))))
}

// members answers Python's "in" for a container, and for a list does so without searching it.
type members struct {
	t      *py.Thread
	hashed *py.Dict
	others any // the container, or those of a list's items that are not scalars
}

func newMembers(t *py.Thread, container any) members {
	if !isSequence(container) {
		return members{t: t, others: container}
	}
	m := members{t, t.NewDict(), py.NewList()}
	for item := range t.Each(container) {
		m.add(item)
	}
	return m
}

func isScalar(v any) bool { return py.Hashable(v) && !isSequence(v) }

func (m members) add(item any) {
	if list, ok := m.others.(*py.List); ok && !isScalar(item) {
		list.Items = m.t.Append(list.Items, item)
	} else {
		m.hashed.Set(m.t, item, nil)
	}
}

func (m members) lack(item any) bool {
	if m.hashed != nil && isScalar(item) {
		return !m.hashed.Has(m.t, item)
	}
	return !m.t.Contains(m.others, item)
}

// givesSet reports whether Salt answers with a set: it does when all the arguments are hashable, as tuples, strings and
// generators are.
func givesSet(args ...any) bool {
	return !slices.ContainsFunc(args, func(v any) bool {
		view, isView := v.(*py.View)
		return !py.Hashable(v) && (!isView || !strings.HasSuffix(view.TypeName(), "values"))
	})
}

// unique returns the items of v once each, in the form that the filter's arguments call for.
func unique(t *py.Thread, v any, args ...any) any {
	if givesSet(args...) {
		return t.NewSet(t.Items(v)...)
	}
	seen := newMembers(t, py.Tuple{})
	return filtered(t, v, func(item any) bool {
		isNew := seen.lack(item)
		if isNew {
			seen.add(item)
		}
		return isNew
	})
}

func union(t *py.Thread, a, b any) any {
	if givesSet(a, b) {
		return t.NewSet(append(t.Items(a), t.Items(b)...)...)
	}
	return unique(t, t.Binary("+", a, b), a, b)
}

// common returns the items of a that are in b, or those that are not.
func common(t *py.Thread, a, b any, inB bool) any {
	container := b
	if givesSet(a, b) {
		container = py.Tuple(t.Items(b))
	}
	of := newMembers(t, container)
	return unique(t, filtered(t, a, func(item any) bool { return of.lack(item) != inB }), a, b)
}

// Extended returns a new list of the items of list, and then those of more that it lacks.
func Extended(t *py.Thread, list *py.List, more any) *py.List {
	return py.NewList(append(t.Items(list), filtered(t, more, newMembers(t, list).lack).Items...)...)
}

func flatten(t *py.Thread, out []any, v any, levels int, keepNulls bool) []any {
	t.Enter()
	defer t.Leave()
	for item := range t.Each(v) {
		text, _ := py.AsString(item)
		switch {
		case !keepNulls && (item == nil || text == "None" || text == "null"):
		case levels > 0 && isIter(item):
			out = flatten(t, out, item, levels-1, keepNulls)
		default:
			out = t.Append(out, item)
		}
	}
	return out
}

// mysqlToDict reads the lines of a table as the mysql client draws it.
func mysqlToDict(t *py.Thread, a py.Args) any {
	rows := t.NewDict()
	var headers []string
	for line := range t.Each(a.At(0)) {
		if !t.Truth(line) || strings.HasPrefix(Data(line), "+") {
			continue
		}
		t.AllocItems(strings.Count(scanned(t, Data(line)), "|"))
		cells := strings.Split(Data(line), "|")
		if len(headers) < 2 {
			headers = cells
			continue
		}
		if len(cells) < len(headers)-1 {
			py.Raise("mysql_to_dict: a row has fewer cells than the header")
		}
		row := t.NewDict()
		for i := 1; i < len(headers)-1; i++ {
			row.Set(t, strings.TrimSpace(headers[i]), toNumber(t, strings.TrimSpace(cells[i])))
		}
		key, ok := row.Get(t, a.At(1))
		if !ok {
			py.Raise("mysql_to_dict: there is no column %s", t.Repr(a.At(1)))
		}
		rows.Set(t, key, row)
	}
	return rows
}
