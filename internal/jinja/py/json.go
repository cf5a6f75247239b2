package py

import (
	"cmp"
	"math"
	"math/big"
	"strings"
	"unicode/utf16"
)

// JSONOptions are the arguments of Python's json.dumps.
type JSONOptions struct {
	SortKeys bool
	Unicode  bool // the opposite of ensure_ascii
	Indent   any  // nil, a number or a string
	// Comma and Colon are the separators, or "" for Python's defaults.
	Comma, Colon string
}

// JSON returns what Python's json.dumps does.
func (t *Thread) JSON(v any, o JSONOptions) string {
	w := jsonWriter{Builder: t.NewBuilder(), JSONOptions: o}
	w.Comma, w.Colon = cmp.Or(o.Comma, ", "), cmp.Or(o.Colon, ": ")
	if o.Indent != nil {
		var ok bool
		if w.unit, ok = AsString(o.Indent); !ok {
			w.unit = t.Str(t.Binary("*", " ", o.Indent))
		}
		w.Comma = cmp.Or(o.Comma, ",")
	}
	w.write(v, 0)
	return w.String()
}

type jsonWriter struct {
	*Builder
	JSONOptions
	unit string // of indentation
}

func (w *jsonWriter) write(v any, depth int) {
	if s, ok := AsString(v); ok {
		w.quote(s)
	} else if items, ok := sequence(v); ok {
		w.enclose("[", "]", items, depth, func(item any) { w.write(item, depth+1) })
	} else if d, ok := v.(*Dict); ok {
		w.object(d, depth)
	} else {
		w.Add(w.scalar(v))
	}
}

func (w *jsonWriter) object(d *Dict, depth int) {
	pairs := w.t.Items(d.Pairs())
	if w.SortKeys {
		w.t.Sort(pairs, firstOfPair, false)
	}
	w.enclose("{", "}", pairs, depth, func(item any) {
		pair, _ := item.(Tuple)
		key, ok := AsString(pair[0])
		if !ok {
			key = w.scalar(pair[0])
		}
		w.quote(key)
		w.Add(w.Colon)
		w.write(pair[1], depth+1)
	})
}

func (w *jsonWriter) enclose(opening, closing string, items []any, depth int, write func(any)) {
	w.t.Enter()
	defer w.t.Leave()
	w.Add(opening)
	for i, item := range items {
		if i > 0 {
			w.Add(w.Comma)
		}
		w.newline(depth + 1)
		write(item)
	}
	if len(items) > 0 {
		w.newline(depth)
	}
	w.Add(closing)
}

func (w *jsonWriter) newline(depth int) {
	if w.Indent != nil {
		w.Add("\n")
		w.Add(w.t.Repeat(w.unit, depth))
	}
}

func (w *jsonWriter) scalar(v any) string {
	switch x := Defined(v).(type) {
	case nil:
		return "null"
	case bool:
		return strings.ToLower(w.t.Repr(v))
	case int64, *big.Int:
		return w.t.Str(v)
	case float64:
		if math.IsNaN(x) {
			return "NaN"
		}
		return strings.Replace(w.t.Repr(v), "inf", "Infinity", 1)
	}
	panic(errorf("an object of type '%s' cannot be written as JSON", TypeName(v)))
}

func (w *jsonWriter) quote(s string) {
	w.Add(`"`)
	plain := 0
	for at, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && (r <= '~' || w.Unicode) {
			continue
		}
		w.Add(s[plain:at])
		plain = at + runeWidth(s[at:])
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			w.Add(`\` + `"\bfnrt`[i:i+1])
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			w.Add(sprintf(`\u%04x`, unit))
		}
	}
	w.Add(s[plain:])
	w.Add(`"`)
}
