package py

import (
	"math/big"
	"slices"

	"strait/internal/value"
)

// FromValue returns a copy of v, a value of package value, that a template is free to change. It also takes an int
// and a []string.
func (t *Thread) FromValue(v any) any {
	switch v := v.(type) {
	case int:
		return int64(v)
	case []byte:
		t.Alloc(len(v))
		return Bytes(v)
	case []string:
		return t.FromValue(value.List(v))
	case []any:
		t.Enter()
		defer t.Leave()
		t.AllocItems(len(v))
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = t.FromValue(item)
		}
		return &List{Items: items}
	case *value.Map:
		t.Enter()
		defer t.Leave()
		d := t.NewDict()
		for key, item := range v.All() {
			d.Set(t, key, t.FromValue(item))
		}
		return d
	}
	return v
}

// ToValue returns a copy of v as a value of package value. Tuples, sets, views, ranges and iterators become lists,
// and Markup a string. It raises on anything else that is not data, on an undefined value, and on nesting deeper than
// value.MaxDepth, and so on a value that holds itself. Text is paid for each time it occurs, so that the size of the
// result is bounded even when written out.
func (t *Thread) ToValue(v any) any { return t.toValue(v, 0) }

func (t *Thread) toValue(v any, depth int) any {
	if depth > value.MaxDepth {
		Raise("%w: a value holds itself, or is nested more than %d deep", ErrLimit, value.MaxDepth)
	}
	switch x := Defined(v).(type) {
	case nil, bool, int64, float64:
		return v
	case *big.Int:
		t.Alloc(x.BitLen() / 2)
		return v
	case string:
		t.Alloc(len(x))
		return v
	case Markup:
		return t.toValue(string(x), depth)
	case Bytes:
		t.Alloc(len(x))
		return []byte(x)
	case *Dict:
		t.Alloc(2 * headerSize)
		t.AllocEach(x.Len(t), entrySize)
		m := &value.Map{}
		for key, item := range x.All(t) {
			plain := t.toValue(key, depth+1)
			if !value.IsKey(plain) {
				Raise("a key of type '%s' cannot leave the template", TypeName(key))
			}
			m.Set(plain, t.toValue(item, depth+1))
		}
		return m
	case *List, Tuple, *Set, *View, Range, *Iterator, *NamedTuple:
		items := t.Items(v)
		for i, item := range items {
			items[i] = t.toValue(item, depth+1)
		}
		return items
	}
	panic(errorf("an object of type '%s' is not data", TypeName(v)))
}

// A Watch lends shared data to a template and notes what the template reads of it, so that a result can be
// remembered by its inputs. Each top-level value is copied when it is first read.
type Watch struct {
	// Dict is what the template sees.
	Dict *Dict
	// Keys are the keys that were asked for, whether there or not, once each.
	Keys []any
	// Whole is set once more was used than single keys: the dict was counted, looped over, printed or changed.
	Whole bool
	// Missing, if set, is told of a key that is asked for and not there. It may raise.
	Missing func(key string)

	source *value.Map
	missed map[any]bool
}

// NewWatch returns a watch on m, which it never changes.
func NewWatch(m *value.Map) *Watch {
	w := &Watch{source: m}
	w.Dict = &Dict{watch: w}
	return w
}

// Changed reports whether the template has left the dict, or anything within it, different from the source, be it
// only in the order of keys or as True is from 1.
func (w *Watch) Changed(t *Thread) bool {
	if w.Whole {
		return !t.unchanged(w.Dict, w.source)
	}
	return slices.ContainsFunc(w.Dict.entries, func(e entry) bool { return !t.unchanged(e.value, w.source.Get(e.key)) })
}

// unchanged reports whether v is still what FromValue made of was.
func (t *Thread) unchanged(v, was any) bool {
	t.Step(1)
	switch was := was.(type) {
	case []any:
		list, ok := v.(*List)
		return ok && slices.EqualFunc(list.Items, was, t.unchanged)
	case *value.Map:
		d, ok := v.(*Dict)
		if !ok || d.Len(t) != was.Len() {
			return false
		}
		next := d.cursor(t)
		for key, item := range was.All() {
			if e, _ := next(); !Same(e.key, key) || !t.unchanged(e.value, item) {
				return false
			}
		}
		return true
	}
	return Same(v, t.FromValue(was))
}

func (w *Watch) fetch(t *Thread, key, hash any) (any, bool) {
	name, ok := hash.(string)
	if !ok {
		// Python's equality of other keys is wider than that of a value.Map.
		w.Dict.fill(t)
		return w.Dict.Get(t, key)
	}
	if w.missed[hash] {
		return nil, false
	}
	w.Keys = append(w.Keys, hash)
	v, ok := w.source.Lookup(hash)
	if !ok {
		if w.Missing != nil {
			w.Missing(name)
		}
		t.Alloc(entrySize)
		if w.missed == nil {
			w.missed = map[any]bool{}
		}
		w.missed[hash] = true
		return nil, false
	}
	v = t.FromValue(v)
	w.Dict.add(t, entry{hash, hash, v})
	return v, true
}

// fill makes a watched dict an ordinary one, keeping the copies that were already handed out.
func (d *Dict) fill(t *Thread) {
	if d.watch == nil {
		return
	}
	read := *d
	read.watch.Whole = true
	*d = Dict{Ordered: d.Ordered}
	for key, v := range read.watch.source.All() {
		if i := read.find(key); i >= 0 {
			d.Set(t, key, read.entries[i].value)
		} else {
			d.Set(t, key, t.FromValue(v))
		}
	}
}
