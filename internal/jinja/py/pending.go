package py

// A Set is Python's set. It keeps its items in the order they were added.
type Set struct{ items Dict }

// NewSet returns a set of the given items.
func (t *Thread) NewSet(items ...any) *Set { panic("not yet") }

// Str returns Python's str of v.
func (t *Thread) Str(v any) string { panic("not yet") }

// Repr returns Python's repr of v.
func (t *Thread) Repr(v any) string { panic("not yet") }

// Equal reports a == b.
func (t *Thread) Equal(a, b any) bool { panic("not yet") }

// Compare applies one of == != < <= > >=.
func (t *Thread) Compare(op string, a, b any) bool { panic("not yet") }

// Contains reports "item in container".
func (t *Thread) Contains(container, item any) bool { panic("not yet") }

// Binary applies one of + - * / // % **.
func (t *Thread) Binary(op string, a, b any) any { panic("not yet") }

// Sort sorts items stably, by key if that is not nil.
func (t *Thread) Sort(items []any, key func(any) any, reverse bool) { panic("not yet") }

// Attr returns Python's getattr, and whether there is such an attribute.
func (t *Thread) Attr(v any, name string) (any, bool) { panic("not yet") }

// Item returns v[key], and whether there is such an item.
func (t *Thread) Item(v, key any) (any, bool) { panic("not yet") }

// ToInt returns Python's int(v), and whether v can be converted.
func (t *Thread) ToInt(v any, base int) (any, bool) { panic("not yet") }

// ToFloat returns Python's float(v), and whether v can be converted.
func (t *Thread) ToFloat(v any) (float64, bool) { panic("not yet") }

// JSONOptions are the arguments of Python's json.dumps.
type JSONOptions struct {
	SortKeys bool
	Unicode  bool // the opposite of ensure_ascii
	Indent   any  // nil, a number or a string
	// Comma and Colon are the separators, or "" for Python's defaults.
	Comma, Colon string
}

// JSON returns what Python's json.dumps does.
func (t *Thread) JSON(v any, o JSONOptions) string { panic("not yet") }

// Pretty returns what Python's pprint.pformat does.
func (t *Thread) Pretty(v any) string { panic("not yet") }

func floatToInt(f float64) any { panic("not yet") }
