package py

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"strait/internal/notimplemented"
)

// A methods table holds a type's methods, each of which takes the value as its first argument.
type methods map[string]*Func

func (m methods) add(signature string, run func(t *Thread, a Args) any) {
	f := NewFunc(signature, run)
	m[f.Name] = f
}

// addOn adds a method whose receiver is a T.
func addOn[T any](m methods, signature string, run func(t *Thread, self T, a Args) any) {
	m.add(signature, func(t *Thread, a Args) any {
		self, _ := a.At(0).(T)
		return run(t, self, a)
	})
}

// refuse adds methods that exist, so that a template finds them defined, but fail when called.
func (m methods) refuse(owner, names string) {
	for name := range strings.FieldsSeq(names) {
		m.add(name+"(*args, **kwargs)", func(*Thread, Args) any {
			panic(exception{notimplemented.Errorf("%s.%s is not implemented", owner, name)})
		})
	}
}

// A method is a function with its first argument.
type method struct {
	self any
	fn   Callable
}

func (*method) TypeName() string { return "method" }

func (m *method) Call(t *Thread, args []any, keywords []Keyword) any {
	all := make([]any, 0, 1+len(args))
	return m.fn.Call(t, append(append(all, m.self), args...), keywords)
}

// Method returns f with self as its first argument.
func Method(self any, f *Func) Callable { return &method{self, f} }

// Attr returns Python's getattr, and whether there is such an attribute.
func (t *Thread) Attr(v any, name string) (any, bool) {
	t.Scan(len(name))
	var table methods
	switch x := Defined(v).(type) {
	case *Dict:
		if table = dictMethods; name == "move_to_end" && !x.Ordered {
			return nil, false
		}
	case string:
		table = stringMethods
	case Markup:
		table = markupMethods
	case Bytes:
		table = bytesMethods
	case *List:
		table = listMethods
	case *Set:
		table = setMethods
	case Tuple:
		table = tupleMethods
	case *NamedTuple:
		if i := slices.Index(x.Names, name); i >= 0 {
			return x.Tuple[i], true
		}
		table = tupleMethods
	case Range:
		if i := slices.Index([]string{"start", "stop", "step"}, name); i >= 0 {
			return [...]int64{x.Start, x.Stop, x.Step}[i], true
		}
		table = tupleMethods
	case *View:
		if name == "isdisjoint" && isSetLike(x) {
			table = setMethods
		}
	case bool, int64, *big.Int, float64:
		return t.numberAttr(v, name)
	case Object:
		return x.Attr(t, name)
	}
	return table.bind(v, name)
}

func (m methods) bind(self any, name string) (any, bool) {
	if f, ok := m[name]; ok {
		return Method(self, f), true
	}
	return nil, false
}

var intMethods, floatMethods = methods{}, methods{}

func (t *Thread) numberAttr(v any, name string) (any, bool) {
	_, isFloat := v.(float64)
	switch {
	case name == "real", name == "numerator" && !isFloat:
		return t.Unary("+", v), true
	case name == "imag" && isFloat:
		return 0.0, true
	case isFloat:
		return floatMethods.bind(v, name)
	case name == "imag":
		return int64(0), true
	case name == "denominator":
		return int64(1), true
	}
	return intMethods.bind(v, name)
}

func init() {
	intMethods.add("bit_length(self)", func(_ *Thread, a Args) any {
		n, _ := asBig(a.At(0))
		return int64(n.BitLen())
	})
	intMethods.add("bit_count(self)", func(t *Thread, a Args) any {
		return int64(strings.Count(t.digits(a.At(0), 2), "1"))
	})
	intMethods.refuse("int", "as_integer_ratio conjugate from_bytes to_bytes")
	floatMethods.add("is_integer(self)", func(_ *Thread, a Args) any {
		f := asFloat(a.At(0))
		return isFinite(f) && f == math.Trunc(f)
	})
	floatMethods.refuse("float", "as_integer_ratio conjugate fromhex hex")
}
