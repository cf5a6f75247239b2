package py

import "slices"

// The tables are filled by init functions, since methods can reach the tables again through the values they handle.
var listMethods, tupleMethods, dictMethods = methods{}, methods{}, methods{}

func init() {
	addSequenceMethods(tupleMethods)
	addSequenceMethods(listMethods)
	addListMethods()
	addDictMethods()
}

func addSequenceMethods(m methods) {
	m.add("count(self, value, /)", func(t *Thread, a Args) any {
		var n int64
		for item := range t.Each(a.At(0)) {
			if t.Equal(item, a.At(1)) {
				n++
			}
		}
		return n
	})
	m.add("index(self, value, start?, stop?, /)", func(t *Thread, a Args) any {
		items, ok := sequence(a.At(0))
		if !ok {
			items = t.Items(a.At(0))
		}
		span := indices(len(items), a.At(2), a.At(3), nil)
		i := t.indexOf(items[span.Start:max(span.Start, span.Stop)], a.At(1))
		if i < 0 {
			Raise("index(): the value is not in the %s", TypeName(a.At(0)))
		}
		return span.Start + int64(i)
	})
}

func addListMethods() {
	add := func(signature string, change func(t *Thread, l *List, a Args)) {
		addOn(listMethods, signature, func(t *Thread, l *List, a Args) any {
			l.own(t)
			change(t, l, a)
			return nil
		})
	}
	add("append(self, item, /)", func(t *Thread, l *List, a Args) { l.Items = t.Append(l.Items, a.At(1)) })
	add("extend(self, items, /)", func(t *Thread, l *List, a Args) {
		more := t.Items(a.At(1))
		l.Items = append(l.Items, more...)
	})
	add("insert(self, index, item, /)", func(t *Thread, l *List, a Args) {
		i := int(indices(len(l.Items), int64(a.Int(1)), nil, nil).Start)
		t.Alloc(2 * itemSize)
		t.Scan(len(l.Items) - i)
		l.Items = slices.Insert(l.Items, i, a.At(2))
	})
	add("remove(self, value, /)", func(t *Thread, l *List, a Args) {
		i := t.indexOf(l.Items, a.At(1))
		if i < 0 {
			Raise("remove(): the value is not in the list")
		}
		l.pop(t, i)
	})
	add("clear(self)", func(_ *Thread, l *List, _ Args) { l.Items = nil })
	add("reverse(self)", func(t *Thread, l *List, _ Args) {
		t.Scan(len(l.Items) * itemSize)
		slices.Reverse(l.Items)
	})
	add("sort(self, *, key=None, reverse=False)", func(t *Thread, l *List, a Args) {
		var key func(any) any
		if a.At(1) != nil {
			key = func(item any) any { return t.Call(a.At(1), []any{item}, nil) }
		}
		items := l.Items
		l.Items = nil // as in Python, the key function sees an empty list
		t.Sort(items, key, a.Int(2) != 0)
		if len(l.Items) > 0 {
			Raise("list modified during sort")
		}
		l.Items = items
	})
	addOn(listMethods, "pop(self, index=-1, /)", func(t *Thread, l *List, a Args) any { return l.pop(t, a.Int(1)) })
	addOn(listMethods, "copy(self)", func(t *Thread, l *List, _ Args) any { return &List{Items: t.Items(l)} })
}

// minShared is the length from which a list is not copied to add to it.
const minShared = 32

// plus returns a new list, of l's items and more. It takes over the room at the end of l's array, so that a list that
// grows piece by piece, as in "ns.hosts = ns.hosts + [host]", costs its length and not the square of it.
func (l *List) plus(t *Thread, more []any) *List {
	n := len(l.Items) + len(more)
	if n > cap(l.Items) {
		t.AllocItems(n + n/4)
		return &List{Items: append(append(make([]any, 0, n+n/4), l.Items...), more...)}
	}
	t.Alloc(headerSize)
	t.Scan(len(more) * itemSize)
	sum := &List{Items: append(l.Items, more...), shared: true}
	l.Items, l.shared = slices.Clip(l.Items), true
	return sum
}

// own must be called before a list's items are changed.
func (l *List) own(t *Thread) {
	if l.shared {
		l.Items, l.shared = t.Items(l), false
	}
}

func (l *List) pop(t *Thread, i int) any {
	l.own(t)
	if i < 0 {
		i += len(l.Items)
	}
	if i < 0 || i >= len(l.Items) {
		Raise("pop index out of range")
	}
	item := l.Items[i]
	t.Scan(len(l.Items) - i)
	l.Items = slices.Delete(l.Items, i, i+1)
	return item
}

func addDictMethods() {
	add := func(signature string, run func(t *Thread, d *Dict, a Args) any) { addOn(dictMethods, signature, run) }
	for _, kind := range []viewKind{viewKeys, viewValues, viewItems} {
		add(string(kind)+"(self)", func(_ *Thread, d *Dict, _ Args) any { return &View{d, kind} })
	}
	add("get(self, key, default=None, /)", func(t *Thread, d *Dict, a Args) any {
		if v, ok := d.Get(t, a.At(1)); ok {
			return v
		}
		return a.At(2)
	})
	add("setdefault(self, key, default=None, /)", func(t *Thread, d *Dict, a Args) any {
		if v, ok := d.Get(t, a.At(1)); ok {
			return v
		}
		d.Set(t, a.At(1), a.At(2))
		return a.At(2)
	})
	add("update(self, other?, /, **more)", func(t *Thread, d *Dict, a Args) any {
		if a.Has(1) {
			d.Update(t, a.At(1))
		}
		d.Update(t, a.At(2))
		return nil
	})
	add("pop(self, key, default?, /)", func(t *Thread, d *Dict, a Args) any {
		if v, ok := d.Delete(t, a.At(1)); ok {
			return v
		}
		if !a.Has(2) {
			Raise("pop(): there is no key %.200s", t.Repr(a.At(1)))
		}
		return a.At(2)
	})
	add("popitem(self, last?)", func(t *Thread, d *Dict, a Args) any {
		if a.Has(1) && !d.Ordered {
			Raise("popitem() takes no arguments")
		}
		t.AllocItems(2)
		return d.popEnd(t, !a.Has(1) || t.Truth(a.At(1)))
	})
	add("clear(self)", func(t *Thread, d *Dict, _ Args) any {
		d.fill(t)
		*d = Dict{Ordered: d.Ordered}
		return nil
	})
	add("copy(self)", func(t *Thread, d *Dict, _ Args) any { return d.Copy(t) })
	add("fromkeys(self, keys, value=None, /)", func(t *Thread, d *Dict, a Args) any {
		made := t.NewDict()
		made.Ordered = d.Ordered
		for key := range t.Each(a.At(1)) {
			made.Set(t, key, a.At(2))
		}
		return made
	})
	add("move_to_end(self, key, last=True)", func(t *Thread, d *Dict, a Args) any {
		v, ok := d.Delete(t, a.At(1))
		if !ok {
			Raise("move_to_end(): there is no key %.200s", t.Repr(a.At(1)))
		}
		if t.Truth(a.At(2)) {
			d.Set(t, a.At(1), v)
			return nil
		}
		moved := t.NewDict(a.At(1), v)
		moved.Ordered = true
		moved.Update(t, d)
		*d = *moved
		return nil
	})
}

// popEnd removes and returns the last pair, or the first.
func (d *Dict) popEnd(t *Thread, last bool) Tuple {
	if d.Len(t) == 0 {
		Raise("there is nothing to pop")
	}
	order := slices.All[[]entry]
	if last {
		order = slices.Backward[[]entry]
	}
	var end entry
	for _, end = range order(d.entries) {
		if t.Step(1); end.hash != (gap{}) {
			break
		}
	}
	d.Delete(t, end.key)
	for n := len(d.entries); n > 0 && d.entries[n-1].hash == (gap{}); n-- {
		d.entries, d.removed = d.entries[:n-1], d.removed-1
	}
	return Tuple{end.key, end.value}
}
