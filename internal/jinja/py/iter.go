package py

import (
	"iter"
	"math"
	"unicode/utf8"
)

// An Iterator gives items one at a time, once, as a Python generator does. It has no length, and is always true.
type Iterator struct {
	next func() (any, bool)
}

// NewIterator returns an iterator over what next gives until it reports false.
func NewIterator(next func() (any, bool)) *Iterator { return &Iterator{next} }

// TypeName returns "generator".
func (*Iterator) TypeName() string { return "generator" }

// Next returns the next item, and whether there was one.
func (it *Iterator) Next(t *Thread) (any, bool) {
	if it.next == nil {
		return nil, false
	}
	t.Enter() // iterators can be stacked without end
	v, ok := it.next()
	t.Leave()
	if !ok {
		it.next = nil
	}
	return v, ok
}

// Iterate returns an iterator over v, and raises if there can be none.
func (t *Thread) Iterate(v any) *Iterator {
	i := 0
	switch v := v.(type) {
	case *Iterator:
		return v
	case *List: // which may grow meanwhile
		return NewIterator(func() (any, bool) {
			if i++; i > len(v.Items) {
				return nil, false
			}
			return v.Items[i-1], true
		})
	case Tuple:
		return t.Iterate(&List{Items: v})
	case string:
		return NewIterator(func() (any, bool) {
			_, size := utf8.DecodeRuneInString(v[i:])
			i += size
			return v[i-size : i], size > 0
		})
	case Markup:
		return t.Iterate(string(v))
	case Bytes:
		return NewIterator(func() (any, bool) {
			if i++; i > len(v) {
				return nil, false
			}
			return int64(v[i-1]), true
		})
	case *Dict:
		return (&View{v, viewKeys}).Iterate(t)
	case *Undefined:
		v.touch()
		return &Iterator{}
	case Iterable:
		return v.Iterate(t)
	}
	panic(errorf("'%s' object is not iterable", TypeName(v)))
}

// CanIterate reports whether v can be looped over.
func CanIterate(v any) bool {
	switch v := v.(type) {
	case *Iterator, *List, Tuple, string, Markup, Bytes, *Dict, Iterable:
		return true
	case *Undefined:
		v.touch()
		return true
	}
	return false
}

// Each yields the items of v.
func (t *Thread) Each(v any) iter.Seq[any] {
	return func(yield func(any) bool) {
		for it := t.Iterate(v); ; {
			if item, ok := it.Next(t); !ok || !yield(item) {
				return
			}
		}
	}
}

// Items returns the items of v in a new slice, which is never nil.
func (t *Thread) Items(v any) []any {
	if items, ok := sequence(v); ok {
		t.AllocItems(len(items))
		return append(make([]any, 0, len(items)), items...)
	}
	t.AllocItems(0)
	items := []any{}
	for item := range t.Each(v) {
		items = t.Append(items, item)
	}
	return items
}

// Append is Go's append, paid for. The price covers a small item that was made for the purpose.
func (t *Thread) Append(items []any, item any) []any {
	t.Alloc(2 * itemSize)
	return append(items, item)
}

// Unpack returns the items of v, which must be n in number. The result must not be changed.
func (t *Thread) Unpack(v any, n int) []any {
	items, ok := v.(Tuple)
	if !ok {
		for item := range t.Each(v) {
			if items = append(items, item); len(items) > n {
				break
			}
		}
	}
	switch {
	case len(items) > n:
		Raise("too many values to unpack (expected %d)", n)
	case len(items) < n:
		Raise("not enough values to unpack (expected %d, got %d)", n, len(items))
	}
	return items
}

// sequence returns the items of a list or tuple, without copying them.
func sequence(v any) ([]any, bool) {
	if list, ok := v.(*List); ok {
		return list.Items, true
	}
	return AsTuple(v)
}

// AsTuple returns the items of a tuple, named or not, and whether v is one.
func AsTuple(v any) (Tuple, bool) {
	if named, ok := v.(*NamedTuple); ok {
		return named.Tuple, true
	}
	tuple, ok := v.(Tuple)
	return tuple, ok
}

// Len returns Python's len of v.
func (t *Thread) Len(v any) int {
	n, ok := t.TryLen(v)
	if !ok {
		Raise("object of type '%s' has no len()", TypeName(v))
	}
	return n
}

// TryLen returns Python's len of v, and whether it has one.
func (t *Thread) TryLen(v any) (int, bool) {
	if items, ok := sequence(v); ok {
		return len(items), true
	}
	if s, ok := AsString(v); ok {
		t.Scan(len(s))
		return utf8.RuneCountInString(s), true
	}
	switch v := v.(type) {
	case Bytes:
		return len(v), true
	case *Undefined:
		v.touch()
		return 0, true
	case Sized:
		return v.Len(t), true
	}
	return 0, false
}

// Truth reports whether Python takes v for true.
func (t *Thread) Truth(v any) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	}
	n, ok := t.TryLen(v)
	return !ok || n > 0
}

// A NamedTuple is a tuple whose items are also attributes.
type NamedTuple struct {
	Tuple Tuple
	Names []string
}

// TypeName returns "tuple".
func (*NamedTuple) TypeName() string { return "tuple" }

// Iterate returns an iterator over the items.
func (n *NamedTuple) Iterate(t *Thread) *Iterator { return t.Iterate(n.Tuple) }

// A Range is Python's range. Step is not zero.
type Range struct{ Start, Stop, Step int64 }

// TypeName returns "range".
func (Range) TypeName() string { return "range" }

// Len returns the number of items.
func (r Range) Len(*Thread) int {
	// The distance may not fit an int64, but always fits a uint64.
	var n uint64
	switch {
	case r.Step > 0 && r.Start < r.Stop:
		n = (uint64(r.Stop-r.Start)-1)/uint64(r.Step) + 1
	case r.Step < 0 && r.Start > r.Stop:
		n = (uint64(r.Start-r.Stop)-1)/uint64(-r.Step) + 1
	}
	return int(min(n, math.MaxInt))
}

func (r Range) at(i int) int64 { return r.Start + int64(i)*r.Step }

// Iterate returns an iterator over the numbers.
func (r Range) Iterate(t *Thread) *Iterator {
	i, n := 0, r.Len(t)
	return NewIterator(func() (any, bool) {
		i++
		return r.at(i - 1), i <= n
	})
}

// A View is what a dict's keys, values and items methods return. It follows changes to the dict.
type View struct {
	dict *Dict
	kind viewKind
}

type viewKind string

const (
	viewKeys   viewKind = "keys"
	viewValues viewKind = "values"
	viewItems  viewKind = "items"
)

// Pairs returns what Python's dict.items does.
func (d *Dict) Pairs() *View { return &View{d, viewItems} }

// TypeName returns a name such as "dict_keys".
func (v *View) TypeName() string {
	if v.dict.Ordered {
		return "odict_" + string(v.kind)
	}
	return "dict_" + string(v.kind)
}

// Len returns the size of the dict.
func (v *View) Len(t *Thread) int { return v.dict.Len(t) }

// Iterate returns an iterator over the keys, values or pairs.
func (v *View) Iterate(t *Thread) *Iterator {
	next := v.dict.cursor(t)
	return NewIterator(func() (any, bool) {
		e, ok := next()
		switch v.kind {
		case viewKeys:
			return e.key, ok
		case viewValues:
			return e.value, ok
		default:
			t.Alloc(itemSize) // the rest is paid by whoever keeps it
			return Tuple{e.key, e.value}, ok
		}
	})
}
