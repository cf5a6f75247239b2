package py

import (
	"math/big"
	"strconv"
	"strings"

	"strait/internal/signature"
)

// A Func is a Go function that Python can call. It holds no state of a thread, and can be shared.
type Func struct {
	*Signature
	run func(*Thread, Args) any
}

// NewFunc returns a function with the given signature (see [NewSignature]):
//
//	py.NewFunc("repeat(text, times=2)", func(t *py.Thread, a py.Args) any { return t.Repeat(a.Str(0), a.Int(1)) })
func NewFunc(text string, run func(t *Thread, a Args) any) *Func {
	return &Func{NewSignature(text), run}
}

// Call calls f.
func (f *Func) Call(t *Thread, args []any, keywords []Keyword) any {
	return f.run(t, f.Bind(t, args, keywords))
}

// Call calls fn, and raises if it cannot be called.
func (t *Thread) Call(fn any, args []any, keywords []Keyword) any {
	c, ok := Defined(fn).(Callable)
	if !ok {
		Raise("'%s' object is not callable", TypeName(fn))
	}
	t.Step(1)
	return c.Call(t, args, keywords)
}

// A Signature is the name and the parameters of a function.
type Signature struct {
	Name   string
	params *signature.Signature
}

// NewSignature reads a signature written as in Python: "name(a, /, b=None, c?, *rest, d='x', **more)". Parameters are
// parted by ", ". A default is None, True, False, a number or a 'string'; "c?" is optional with no default (see
// [Args.Has]). It panics on a malformed signature.
func NewSignature(text string) *Signature {
	name, list, _ := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	return &Signature{name, signature.New(strings.Split(list, ", "), parseDefault)}
}

func parseDefault(literal string) any {
	if v, ok := map[string]any{"None": nil, "True": true, "False": false}[literal]; ok {
		return v
	}
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(literal, 64); err == nil {
		return f
	}
	if len(literal) < 2 || literal[0] != '\'' {
		panic("py: bad default in a signature: " + literal)
	}
	return literal[1 : len(literal)-1]
}

// Bind matches arguments to parameters, and raises if they do not fit.
func (s *Signature) Bind(t *Thread, args []any, keywords []Keyword) Args {
	values, rest, keywords, err := s.params.Bind(args, keywords)
	if err != nil {
		Raise("%s() %w", s.Name, err)
	}
	if i := s.params.Rest; i >= 0 {
		values[i] = Tuple(rest)
	}
	if i := s.params.More; i >= 0 {
		more := t.NewDict()
		for _, k := range keywords {
			more.Set(t, k.Name, k.Value)
		}
		values[i] = more
	}
	return Args{values, s}
}

// Args are a call's arguments, one for each parameter in the order of the signature. The value of *args is a Tuple,
// and that of **kwargs a *Dict. The typed accessors raise, naming the parameter, if it holds something else.
type Args struct {
	values []any
	of     *Signature
}

// At returns argument i, which may be undefined. It is nil for a "name?" that was not given.
func (a Args) At(i int) any {
	if !a.Has(i) {
		return nil
	}
	return a.values[i]
}

// Has reports false for a "name?" that was not given.
func (a Args) Has(i int) bool { return a.values[i] != signature.Absent{} }

// Str returns a string or Markup.
func (a Args) Str(i int) string {
	s, ok := AsString(a.values[i])
	if !ok {
		a.Refuse(i, "a string")
	}
	return s
}

// Int returns an integer or a bool.
func (a Args) Int(i int) int {
	n, ok := AsInt(a.values[i])
	if _, huge := a.values[i].(*big.Int); huge || int64(int(n)) != n {
		a.Refuse(i, "a smaller integer")
	} else if !ok {
		a.Refuse(i, "an integer")
	}
	return int(n)
}

// Dict returns a dict.
func (a Args) Dict(i int) *Dict {
	d, ok := a.values[i].(*Dict)
	if !ok {
		a.Refuse(i, "a dict")
	}
	return d
}

// Rest returns *args.
func (a Args) Rest() Tuple {
	rest, _ := a.values[a.of.params.Rest].(Tuple)
	return rest
}

// Keywords returns **kwargs, in the form that a call takes.
func (a Args) Keywords(t *Thread) []Keyword {
	var keywords []Keyword
	for name, v := range a.Dict(a.of.params.More).All(t) {
		keywords = append(keywords, Keyword{Name: t.Str(name), Value: v})
	}
	return keywords
}

// Refuse raises, saying what argument i should have been.
func (a Args) Refuse(i int, want string) {
	Raise("%s(): '%s' must be %s, not %s", a.of.Name, a.of.params.Params[i], want, TypeName(Defined(a.At(i))))
}
