package py

import (
	"math/big"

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
