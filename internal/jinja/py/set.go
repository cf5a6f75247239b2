package py

import "slices"

// A Set is Python's set. Python gives a set of strings a different order in each process; here they stay in the
// order they were added. Integers come in the order that Python gives to a set that they were added to one by one.
type Set struct{ items *Dict }

// NewSet returns a set of the given items.
func (t *Thread) NewSet(items ...any) *Set {
	s := &Set{t.NewDict()}
	for _, item := range items {
		s.Add(t, item)
	}
	return s
}

// TypeName returns "set".
func (*Set) TypeName() string { return "set" }

// Add adds an item, and raises if it is of a type that cannot be a key.
func (s *Set) Add(t *Thread, item any) { s.items.Set(t, item, nil) }

// Len returns the number of items.
func (s *Set) Len(t *Thread) int { return s.items.Len(t) }

// Contains reports whether item is there.
func (s *Set) Contains(t *Thread, item any) bool { return s.items.Has(t, item) }

// Iterate returns an iterator over the items.
func (s *Set) Iterate(t *Thread) *Iterator {
	items := t.Items(s.items)
	if slices.ContainsFunc(items, func(item any) bool { _, ok := AsInt(item); return !ok }) {
		return t.Iterate(s.items)
	}
	return t.Iterate(Tuple(t.hashOrder(items)))
}

// hashOrder returns integers in the order of their places in CPython's open-addressed table.
func (t *Thread) hashOrder(numbers []any) []any {
	empty := func(v any) bool { return v == nil }
	table := make([]any, 8)
	for i, n := range numbers {
		t.place(table, n)
		if used := i + 1; used*5 >= (len(table)-1)*3 {
			old, size, growth := slices.DeleteFunc(table, empty), 8, 4
			if used > 50_000 {
				growth = 2
			}
			for size <= used*growth {
				size *= 2
			}
			t.AllocItems(size)
			table = make([]any, size)
			for _, n := range old {
				t.place(table, n)
			}
		}
	}
	return slices.DeleteFunc(table, empty)
}

func (t *Thread) place(table []any, number any) {
	const run, modulus = 9, 1<<61 - 1
	n, _ := AsInt(number)
	if n %= modulus; n == -1 {
		n = -2
	}
	mask := uint64(len(table) - 1)
	for i, perturb := uint64(n)&mask, uint64(n); ; i = (i*5 + 1 + perturb) & mask {
		t.Step(1)
		last := i
		if i+run <= mask {
			last += run
		}
		for j := i; j <= last; j++ {
			if table[j] == nil {
				table[j] = number
				return
			}
		}
		perturb >>= 5
	}
}

// isSetLike reports whether v is a set, or a view of a dict's keys or pairs.
func isSetLike(v any) bool {
	if view, ok := v.(*View); ok {
		return view.kind != viewValues
	}
	_, ok := v.(*Set)
	return ok
}

func (t *Thread) isSubset(a, b any) bool {
	for item := range t.Each(a) {
		if !t.Contains(b, item) {
			return false
		}
	}
	return true
}

func (t *Thread) toSet(v any) *Set { return t.NewSet(t.Items(v)...) }

// filterSet returns the items of a that are in b, or those that are not.
func (t *Thread) filterSet(a, b any, in bool) *Set {
	other := t.toSet(b)
	return t.NewSet(slices.DeleteFunc(t.Items(a), func(item any) bool { return other.Contains(t, item) != in })...)
}

// subtractSets returns a - b, or nil. A view takes any iterable for the other operand.
func (t *Thread) subtractSets(a, b any) any {
	_, aIsSet := a.(*Set)
	_, bIsSet := b.(*Set)
	if aIsSet && bIsSet || isSetLike(a) && !aIsSet || isSetLike(b) && !bIsSet {
		return t.filterSet(a, b, false)
	}
	return nil
}

var setMethods = methods{}

func init() {
	add := func(signature string, run func(t *Thread, s *Set, a Args) any) { addOn(setMethods, signature, run) }
	combine := func(name, inPlace string, with func(t *Thread, s *Set, other any) *Set) {
		all := func(t *Thread, s *Set, a Args) *Set {
			s = t.toSet(s)
			for _, other := range a.Rest() {
				s = with(t, s, other)
			}
			return s
		}
		add(name+"(self, *others)", func(t *Thread, s *Set, a Args) any { return all(t, s, a) })
		add(inPlace+"(self, *others)", func(t *Thread, s *Set, a Args) any {
			*s = *all(t, s, a)
			return nil
		})
	}
	union := func(t *Thread, s *Set, other any) *Set {
		for item := range t.Each(other) {
			s.Add(t, item)
		}
		return s
	}
	combine("union", "update", union)
	combine("intersection", "intersection_update", func(t *Thread, s *Set, other any) *Set {
		return t.filterSet(other, s, true)
	})
	combine("difference", "difference_update", func(t *Thread, s *Set, other any) *Set {
		return t.filterSet(s, other, false)
	})
	combine("symmetric_difference", "symmetric_difference_update", func(t *Thread, s *Set, other any) *Set {
		other = t.toSet(other)
		return union(t, t.filterSet(s, other, false), t.filterSet(other, s, false))
	})
	add("issubset(self, other, /)", func(t *Thread, s *Set, a Args) any { return t.isSubset(s, t.toSet(a.At(1))) })
	add("issuperset(self, other, /)", func(t *Thread, s *Set, a Args) any { return t.isSubset(a.At(1), s) })
	setMethods.add("isdisjoint(self, other, /)", func(t *Thread, a Args) any {
		return t.filterSet(a.At(1), a.At(0), true).Len(t) == 0
	})
	add("add(self, item, /)", func(t *Thread, s *Set, a Args) any {
		s.Add(t, a.At(1))
		return nil
	})
	add("discard(self, item, /)", func(t *Thread, s *Set, a Args) any {
		s.items.Delete(t, a.At(1))
		return nil
	})
	add("remove(self, item, /)", func(t *Thread, s *Set, a Args) any {
		if _, ok := s.items.Delete(t, a.At(1)); !ok {
			Raise("remove(): the item is not in the set")
		}
		return nil
	})
	add("pop(self)", func(t *Thread, s *Set, _ Args) any {
		item, ok := s.Iterate(t).Next(t)
		if !ok {
			Raise("pop from an empty set")
		}
		s.items.Delete(t, item)
		return item
	})
	add("clear(self)", func(t *Thread, s *Set, _ Args) any {
		s.items = t.NewDict()
		return nil
	})
	add("copy(self)", func(t *Thread, s *Set, _ Args) any { return t.toSet(s) })
}
