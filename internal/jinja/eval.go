package jinja

import (
	"slices"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
)

// eval returns the value of x, or nil if x is nil.
func (r *renderer) eval(x syntax.Expr, f *frame) any {
	r.descend()
	v := r.expression(x, f)
	r.nesting--
	return v
}

// expression sets the line before whatever can raise.
func (r *renderer) expression(x syntax.Expr, f *frame) any {
	switch x := x.(type) {
	case *syntax.Const:
		return x.Value
	case *syntax.Name:
		r.line = x.Line()
		if v := *f.at(x.Ref); !isUnset(v) {
			return v
		}
		return &py.Undefined{Why: func() error { return NameError(x.Name) }, Lenient: r.Lenient}
	case *syntax.Attr:
		v := r.eval(x.X, f)
		r.line = x.Line()
		return r.Dot(v, x.Name)
	case *syntax.Item:
		v, key := r.eval(x.X, f), r.eval(x.Key, f)
		r.line = x.Line()
		return r.Subscript(v, key)
	case *syntax.Slice:
		v, start, stop, step := r.eval(x.X, f), r.eval(x.Start, f), r.eval(x.Stop, f), r.eval(x.Step, f)
		r.line = x.Line()
		return r.Slice(v, start, stop, step)
	case *syntax.Call:
		return r.call(x, f)
	case *syntax.Filter:
		return r.applyFilter(x, r.eval(x.X, f), f)
	case *syntax.Sequence:
		return r.sequence(x, f)
	case *syntax.Dict:
		return r.dict(x, f)
	case *syntax.Cond:
		return r.cond(x, f)
	case *syntax.Unary:
		v := r.eval(x.X, f)
		if r.line = x.Line(); x.Op == "not" {
			return !r.Truth(v)
		}
		return r.Unary(x.Op, v)
	case *syntax.Binary:
		return r.binary(x, f)
	case *syntax.Concat:
		return r.concat(x, f)
	case *syntax.Compare:
		return r.compare(x, f)
	}
	return nil
}

func (r *renderer) evalAll(xs []syntax.Expr, f *frame) []any {
	values := make([]any, len(xs))
	for i, x := range xs {
		values[i] = r.eval(x, f)
	}
	return values
}

func (r *renderer) sequence(x *syntax.Sequence, f *frame) any {
	r.AllocItems(len(x.Items))
	if x.Tuple {
		return py.Tuple(r.evalAll(x.Items, f))
	}
	return py.NewList(r.evalAll(x.Items, f)...)
}

func (r *renderer) dict(x *syntax.Dict, f *frame) any {
	pairs := r.evalAll(x.Pairs, f)
	r.line = x.Line()
	return r.NewDict(pairs...)
}

func (r *renderer) cond(x *syntax.Cond, f *frame) any {
	switch {
	case r.Truth(r.eval(x.Test, f)):
		return r.eval(x.Then, f)
	case x.Else != nil:
		return r.eval(x.Else, f)
	}
	u := py.Undefinedf("the 'if' expression on line %d is false, and has no 'else'", x.Line())
	u.Lenient = true // even where others are strict
	return u
}

func (r *renderer) binary(x *syntax.Binary, f *frame) any {
	a := r.eval(x.X, f)
	if x.Op == "and" || x.Op == "or" {
		if r.Truth(a) == (x.Op == "or") {
			return a
		}
		return r.eval(x.Y, f)
	}
	b := r.eval(x.Y, f)
	r.line = x.Line()
	if x.Op == "**" && isConstant(x.X) && !isConstant(x.Y) && py.IsNumber(a) && r.Compare("<", a, int64(0)) {
		// Jinja compiles (-2) ** n to Python's -2 ** n, which negates last.
		return r.Unary("-", r.Binary("**", r.Unary("-", a), b))
	}
	return r.Binary(x.Op, a, b)
}

// isConstant reports whether Jinja works x out while compiling.
func isConstant(x syntax.Expr) bool {
	foldable := true
	syntax.Walk(x, func(n syntax.Node) bool {
		switch n.(type) {
		case *syntax.Name, *syntax.Call:
			foldable = false
		}
		return foldable
	})
	return foldable
}

func (r *renderer) concat(x *syntax.Concat, f *frame) any {
	values := r.evalAll(x.Items, f)
	r.line = x.Line()
	safe := f.escape && slices.ContainsFunc(values, py.IsMarkup) && !isConstant(x)
	str := r.Str
	if safe {
		str = r.escaped
	}
	if len(values) == 2 {
		return markIf(safe, r.Concat(str(values[0]), str(values[1])))
	}
	return markIf(safe, r.Concat(str(values[0]), r.Join("", py.Tuple(values[1:]), str)))
}

func (r *renderer) escaped(v any) string { return string(r.Escape(v)) }

func (r *renderer) compare(x *syntax.Compare, f *frame) bool {
	a := r.eval(x.Operands[0], f)
	for i, op := range x.Ops {
		b := r.eval(x.Operands[i+1], f)
		if r.line = x.Line(); !r.Compare(op, a, b) {
			return false
		}
		a = b
	}
	return true
}

func (r *renderer) call(x *syntax.Call, f *frame, extra ...py.Keyword) any {
	fn := r.eval(x.Func, f)
	args, keywords := r.arguments(&x.Args, f, nil)
	r.line = x.Line()
	return r.Call(fn, args, append(keywords, extra...))
}

// arguments evaluates a call's arguments, the positional ones after those that are given.
func (r *renderer) arguments(a *syntax.Args, f *frame, args []any) ([]any, []py.Keyword) {
	positional := len(a.Values) - len(a.Names)
	args = slices.Grow(args, positional)
	for _, x := range a.Values[:positional] {
		args = append(args, r.eval(x, f))
	}
	if a.Star != nil {
		args = append(args, r.Items(r.eval(a.Star, f))...)
	}
	var keywords []py.Keyword
	for i, name := range a.Names {
		keywords = append(keywords, py.Keyword{Name: name, Value: r.eval(a.Values[positional+i], f)})
	}
	if a.More == nil {
		return args, keywords
	}
	for key, v := range r.mapping(r.eval(a.More, f), "**").All(r.Thread) {
		name, ok := py.AsString(key)
		if !ok {
			py.Raise("keywords must be strings, not %s", py.TypeName(key))
		}
		if r.Step(len(a.Names)); slices.Contains(a.Names, name) {
			py.Raise("got multiple values for keyword argument '%s'", name)
		}
		keywords = append(keywords, py.Keyword{Name: name, Value: v})
	}
	return args, keywords
}

// mapping returns v, which user needs to be a dict.
func (*renderer) mapping(v any, user string) *py.Dict {
	d, ok := py.Defined(v).(*py.Dict)
	if !ok {
		py.Raise("%s needs a dict, not %s", user, py.TypeName(v))
	}
	return d
}

func (r *renderer) applyFilter(x *syntax.Filter, v any, f *frame) any {
	args, keywords := r.arguments(&x.Args, f, append(make([]any, 0, 1+len(x.Args.Values)), v))
	r.line = x.Line()
	result := py.Must(r.env.find(x.Name, x.Test)).apply(r, args, keywords)
	r.traceFilter(x.Name, v, result)
	return result
}
