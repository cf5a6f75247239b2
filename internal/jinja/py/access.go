package py

import (
	"math"
	"math/big"
	"unicode/utf8"
)

// Dot returns what v.name is in a template: the attribute, or else the item, or else an undefined value.
func (t *Thread) Dot(v any, name string) any {
	if found, ok := t.Attr(v, name); ok {
		return found
	}
	if found, ok := t.Item(v, name); ok {
		return found
	}
	return t.Missing(v, name)
}

// Subscript returns what v[key] is in a template: the item, or else the attribute, or else an undefined value.
func (t *Thread) Subscript(v, key any) any {
	if found, ok := t.Item(v, key); ok {
		return found
	}
	if name, ok := AsString(key); ok {
		if found, ok := t.Attr(v, name); ok {
			return found
		}
	}
	return t.Missing(v, key)
}

// A MissingError is raised by the use of an attribute or item that is not there.
type MissingError string

func (e MissingError) Error() string { return string(e) }

// Missing returns the undefined value for an attribute or item that v lacks.
func (t *Thread) Missing(v, key any) *Undefined {
	if u, ok := key.(*Undefined); ok {
		return &Undefined{Lenient: t.Lenient, Why: u.Why}
	}
	return &Undefined{Lenient: t.Lenient, Why: func() error {
		owner := TypeName(v) + " object"
		if v == nil {
			owner = "None"
		}
		if _, ok := AsString(key); ok {
			return MissingError(sprintf("'%s' has no attribute %.200s", owner, t.Repr(key)))
		}
		return MissingError(sprintf("%s has no element %.200s", owner, t.Repr(key)))
	}}
}

// Item returns Python's v[key], and whether there is such an item.
func (t *Thread) Item(v, key any) (any, bool) {
	switch v := Defined(v).(type) {
	case *Dict:
		if !Hashable(key) {
			return nil, false
		}
		return v.Get(t, key)
	case Indexer:
		return v.Item(t, key)
	case *List, Tuple, *NamedTuple, string, Markup, Bytes, Range:
	default:
		return nil, false
	}
	n, ok := AsInt(key)
	if !ok {
		return nil, false
	}
	size := int64(t.Len(v))
	if n < 0 {
		n += size
	}
	if n < 0 || n >= size {
		return nil, false
	}
	switch v := v.(type) {
	case Bytes:
		return int64(v[n]), true
	case Range:
		return v.at(int(n)), true
	}
	if s, ok := AsString(v); ok {
		return retext(v, t.substring(s, int(size), int(n), int(n)+1)), true
	}
	items, _ := sequence(v)
	return items[n], true
}

// substring returns the characters from start to stop of s, which has size of them.
func (t *Thread) substring(s string, size, start, stop int) string {
	if size == len(s) {
		return s[start:stop]
	}
	t.Step(stop / 8)
	skip := func(s string, n int) string {
		for range n {
			_, width := utf8.DecodeRuneInString(s)
			s = s[width:]
		}
		return s
	}
	s = skip(s, start)
	return s[:len(s)-len(skip(s, stop-start))]
}

// Slice returns v[start:stop:step], where any of the three may be nil.
func (t *Thread) Slice(v, start, stop, step any) any {
	s, isText := text(Defined(v))
	items, isSequence := sequence(v)
	r, isRange := v.(Range)
	if !isText && !isSequence && !isRange {
		Raise("'%s' object cannot be sliced", TypeName(v))
	}
	size := t.Len(v)
	span := indices(size, start, stop, step)
	n := span.Len(t)
	switch {
	case isRange:
		if span.Step*r.Step/r.Step != span.Step {
			Raise("the step of a range is too large")
		}
		return Range{r.at(int(span.Start)), r.at(int(span.Stop)), r.Step * span.Step}
	case isSequence:
		t.AllocItems(n)
		return like(v, pick(items, span, n))
	case span.Step == 1:
		return retext(v, t.substring(s, size, int(span.Start), int(span.Start)+n))
	case size == len(s):
		t.Alloc(n)
		return retext(v, string(pick([]byte(s), span, n)))
	}
	t.AllocEach(size, utf8.UTFMax)
	return retext(v, string(pick([]rune(s), span, n)))
}

func pick[T any](from []T, span Range, n int) []T {
	picked := make([]T, n)
	for i := range picked {
		picked[i] = from[span.at(i)]
	}
	return picked
}

// indices returns the places that a slice takes from a sequence of the given size.
func indices(size int, start, stop, step any) Range {
	span := Range{0, int64(size), sliceIndex(step, 1)}
	if span.Step == 0 {
		Raise("slice step cannot be zero")
	}
	if span.Step < 0 {
		span.Start, span.Stop = int64(size)-1, -1
	}
	low, high := min(span.Start, span.Stop), max(span.Start, span.Stop)
	clamp := func(v any, otherwise int64) int64 {
		n := sliceIndex(v, otherwise)
		if n < 0 && v != nil {
			n += int64(size)
		}
		return min(max(n, low), high)
	}
	return Range{clamp(start, span.Start), clamp(stop, span.Stop), span.Step}
}

func sliceIndex(v any, otherwise int64) int64 {
	if huge, ok := v.(*big.Int); ok {
		return int64(huge.Sign()) * math.MaxInt64
	}
	if n, ok := AsInt(Defined(v)); ok {
		return n
	}
	if v != nil {
		Raise("slice indices must be integers or None, not %s", TypeName(v))
	}
	return otherwise
}
