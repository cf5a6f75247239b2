package jinja

import (
	"math/big"

	"strait/internal/jinja/py"
)

// Jinja's tests, which follow "is".
func init() {
	for name, test := range map[string]func(v any) bool{
		"defined":   func(v any) bool { return !py.IsUndefined(v) },
		"undefined": py.IsUndefined,
		"none":      func(v any) bool { return v == nil },
		"true":      func(v any) bool { return py.Same(v, true) },
		"false":     func(v any) bool { return py.Same(v, false) },
		"boolean":   is[bool],
		"integer":   func(v any) bool { return is[int64](v) || is[*big.Int](v) },
		"float":     is[float64],
		"number":    py.IsNumber,
		"string":    func(v any) bool { return is[string](v) || is[py.Markup](v) },
		"mapping":   is[*py.Dict],
		"sequence":  isSequence,
		"iterable":  func(v any) bool { return py.CanIterate(v) || is[*loop](v) },
		"callable":  func(v any) bool { return is[py.Callable](v) || py.IsUndefined(v) },
		"escaped":   isSafe,
	} {
		tests.add(name+"(value)", func(_ *renderer, a py.Args) any { return test(a.At(0)) })
	}
	for op, names := range map[string][]string{
		"==": {"eq", "equalto"}, "!=": {"ne"}, "<": {"lt", "lessthan"}, "<=": {"le"}, ">": {"gt", "greaterthan"}, ">=": {"ge"},
	} {
		tests.add(op+"(a, b, /)", func(r *renderer, a py.Args) any { return r.Compare(op, a.At(0), a.At(1)) }, names...)
	}
	tests.add("in(value, seq)", func(r *renderer, a py.Args) any { return r.Contains(a.At(1), a.At(0)) })
	tests.add("sameas(value, other)", func(r *renderer, a py.Args) any {
		if s, ok := py.AsString(a.At(0)); ok {
			r.Scan(len(s))
		}
		same := py.Same(a.At(0), a.At(1))
		if same && !hasIdentity(a.At(0)) {
			py.Raise("sameas cannot tell whether two equal values of the type %s are one object, which in Python depends on how they were made; use ==",
				py.TypeName(a.At(0)))
		}
		return same
	})

	leaves := func(r *renderer, v, divisor any, rest int64) bool { return r.Equal(r.Binary("%", v, divisor), rest) }
	tests.add("odd(value)", func(r *renderer, a py.Args) any { return leaves(r, a.At(0), int64(2), 1) })
	tests.add("even(value)", func(r *renderer, a py.Args) any { return leaves(r, a.At(0), int64(2), 0) })
	tests.add("divisibleby(value, num)", func(r *renderer, a py.Args) any { return leaves(r, a.At(0), a.At(1), 0) })

	for _, name := range []string{"lower", "upper"} {
		tests.add(name+"(value)", func(r *renderer, a py.Args) any { return r.method(r.Str(a.At(0)), "is"+name) })
	}
	for _, kind := range []string{"filter", "test"} {
		tests.add(kind+"(value)", func(r *renderer, a py.Args) any {
			r.NewSet(a.At(0)) // Jinja looks it up in a dict, which refuses what cannot be a key
			name, _ := py.AsString(a.At(0))
			_, err := r.env.find(name, kind == "test")
			return err == nil
		})
	}
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func isSafe(v any) bool {
	_, ok := py.AsMarkup(v)
	return ok
}

// isSequence reports whether v has a length and can be indexed, as a dict can.
func isSequence(v any) bool {
	switch v := v.(type) {
	case string, py.Markup, py.Bytes, *py.List, py.Tuple, *py.NamedTuple, *py.Dict, py.Range:
		return true
	case *py.Undefined:
		return v.Lenient
	}
	return is[py.Indexer](v) && is[py.Sized](v)
}

// hasIdentity reports whether we know which object v would be in Python, which keeps one of each small number.
func hasIdentity(v any) bool {
	switch v := v.(type) {
	case int64:
		return -5 <= v && v <= 256
	case string:
		return v == ""
	case float64, py.Bytes, py.Markup:
		return false
	}
	return true
}
