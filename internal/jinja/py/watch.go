package py

import (
	"slices"

	"strait/internal/value"
)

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
