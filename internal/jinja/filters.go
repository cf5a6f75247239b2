package jinja

import (
	"math"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
)

// A filter is a filter or a test: the host's, or else a built-in one, which can see the render.
type filter struct {
	host *py.Func
	sig  *py.Signature
	run  func(*renderer, py.Args) any
}

func (f filter) apply(r *renderer, args []any, keywords []py.Keyword) any {
	if f.host != nil {
		return r.Call(f.host, args, keywords)
	}
	return f.run(r, f.sig.Bind(r.Thread, args, keywords))
}

// A table holds built-in filters or tests. Tables are filled by init functions, as some filters call others by name.
type table map[string]filter

var filters, tests = table{}, table{}

func (t table) add(signature string, run func(r *renderer, a py.Args) any, aliases ...string) {
	f := filter{sig: py.NewSignature(signature), run: run}
	for _, name := range append(aliases, f.sig.Name) {
		t[name] = f
	}
}

func (e *Env) find(name string, test bool) (filter, error) {
	kind, host, builtin := "filter", e.Filters, filters
	if test {
		kind, host, builtin = "test", e.Tests, tests
	}
	if f, ok := host[name]; ok {
		return filter{host: f}, nil
	}
	if f, ok := builtin[name]; ok {
		return f, nil
	}
	return filter{}, notimplemented.Errorf("no %s named '%.200s'", kind, name)
}

// The filters for numbers, and those that take any value.
func init() {
	filters.add("default(value, default_value='', boolean=False)", func(r *renderer, a py.Args) any {
		if py.IsUndefined(a.At(0)) || r.Truth(a.At(2)) && !r.Truth(a.At(0)) {
			return a.At(1)
		}
		return a.At(0)
	}, "d")
	filters.add("attr(obj, name)", func(r *renderer, a py.Args) any {
		if v, ok := r.Attr(a.At(0), a.Str(1)); ok {
			return v
		}
		return r.Missing(a.At(0), a.At(1))
	})
	filters.add("pprint(value)", func(r *renderer, a py.Args) any { return r.Pretty(a.At(0)) })
	filters.add("tojson(value, indent=None)", func(r *renderer, a py.Args) any {
		text := r.JSON(a.At(0), py.JSONOptions{SortKeys: true, Indent: a.At(1)})
		for _, swap := range [...][2]string{{"<", `\u003c`}, {">", `\u003e`}, {"&", `\u0026`}, {"'", `\u0027`}} {
			text = r.Replace(text, swap[0], swap[1], -1)
		}
		return py.Markup(text)
	})

	filters.add("abs(x, /)", func(r *renderer, a py.Args) any {
		v := r.Unary("+", a.At(0))
		if f, ok := v.(float64); ok {
			return math.Abs(f)
		}
		if r.Compare("<", v, int64(0)) {
			return r.Unary("-", v)
		}
		return v
	})
	filters.add("int(value, default=0, base=10)", intFilter)
	filters.add("float(value, default=0.0)", func(r *renderer, a py.Args) any {
		if f, ok := r.ToFloat(a.At(0)); ok {
			return f
		}
		return a.At(1)
	})
	filters.add("round(value, precision=0, method='common')", roundFilter)
	filters.add("filesizeformat(value, binary=False)", fileSizeFilter)
}

// method calls one of v's methods.
func (r *renderer) method(v any, name string, args ...any) any {
	m, ok := r.Attr(v, name)
	if !ok {
		m = r.Missing(v, name)
	}
	return r.Call(m, args, nil)
}

func intFilter(r *renderer, a py.Args) any {
	v, base := a.At(0), 10
	if _, ok := py.AsString(v); ok {
		base = a.Int(2)
	}
	if n, ok := r.ToInt(v, base); ok {
		return n
	}
	if f, ok := r.ToFloat(v); ok && !math.IsInf(f, 0) && !math.IsNaN(f) { // so that "42.5" is 42
		return r.truncate(f)
	}
	return a.At(1)
}

// truncate returns a number without its fraction, as an integer.
func (r *renderer) truncate(number any) any {
	n, ok := r.ToInt(number, 10)
	if !ok {
		py.Raise("cannot convert %s to an integer", r.Repr(number))
	}
	return n
}

func roundFilter(r *renderer, a py.Args) any {
	v, direction := a.At(0), math.Floor
	switch a.Str(2) {
	case "common":
		if a.At(1) == nil {
			return r.truncate(r.Round(v, 0))
		}
		return r.Round(v, a.Int(1))
	case "ceil":
		direction = math.Ceil
	case "floor":
	default:
		py.Raise("round(): the method must be common, ceil or floor")
	}
	if !py.IsNumber(v) {
		a.Refuse(0, "a number")
	}
	scale := r.Binary("**", int64(10), a.At(1))
	v = r.Binary("*", v, scale)
	if f, ok := v.(float64); ok {
		v = r.truncate(direction(f))
	}
	return r.Binary("/", v, scale)
}

func fileSizeFilter(r *renderer, a py.Args) any {
	size, ok := r.ToFloat(a.At(0))
	if !ok {
		a.Refuse(0, "a number")
	}
	base, units := int64(1000), "kB MB GB TB PB EB ZB YB"
	if r.Truth(a.At(1)) {
		base, units = 1024, "KiB MiB GiB TiB PiB EiB ZiB YiB"
	}
	switch {
	case size == 1:
		return "1 Byte"
	case size < float64(base):
		return r.Repr(r.truncate(size)) + " Bytes"
	}
	var unit string
	var limit any = base
	for unit = range strings.FieldsSeq(units) {
		if limit = r.Binary("*", limit, base); r.Compare("<", size, limit) {
			break
		}
	}
	return r.Format(r.Binary("/", float64(base)*size, limit), ".1f") + " " + unit
}
