package pure

import (
	"math/big"
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
	"strait/internal/value"
	"strait/internal/yaml"
)

var serializers = []*py.Func{
	serializer("yaml(value, flow_style=True)", func(t *py.Thread, a py.Args) any { return yamlText(t, a.At(0), a.At(1)) }),
	serializer("dict_to_sls_yaml_params(value, flow_style=False)", func(t *py.Thread, a py.Args) any {
		return yamlText(t, mapped(t, a.Dict(0).Pairs(), func(pair any) any { return t.NewDict(t.Unpack(pair, 2)...) }), a.At(1))
	}),
	serializer("json(value, sort_keys=True, indent=None)", func(t *py.Thread, a py.Args) any {
		return py.Markup(t.JSON(a.At(0), py.JSONOptions{SortKeys: t.Truth(a.At(1)), Indent: a.At(2), Unicode: true}))
	}),
	serializer("tojson(val, indent=None, *, sort_keys=False, ensure_ascii=True, separators=None)", func(t *py.Thread, a py.Args) any {
		return paid(t, htmlInJSON.Replace(jsonText(t, a)))
	}),
	serializer("python(value)", func(t *py.Thread, a py.Args) any { return py.Markup(t.Pretty(a.At(0))) }),
	serializer("xml(value)", xmlText),
	py.NewFunc("yaml_dquote(text)", func(t *py.Thread, a py.Args) any { return quoted(t, t.Str(a.At(0)), '"', true) }),
	py.NewFunc("yaml_squote(text)", singleQuoted),
	py.NewFunc("yaml_encode(data)", func(t *py.Thread, a py.Args) any {
		switch v := a.At(0).(type) {
		case string:
			return quoted(t, v, '"', true)
		case py.Bytes:
			return base64Lines(t, string(v))
		case nil, bool, int64, *big.Int, float64:
			return strings.TrimSuffix(yaml.Dump(v, yaml.DumpOptions{}), "\n")
		}
		a.Refuse(0, "a scalar")
		return nil
	}),
}

var htmlInJSON = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "'", `\u0027`)

// serializer returns a filter whose result is undefined if anything within its value is.
func serializer(signature string, f func(*py.Thread, py.Args) any) *py.Func {
	return py.NewFunc(signature, func(t *py.Thread, a py.Args) any {
		if u := undefinedIn(t, a.At(0)); u != nil {
			return u
		}
		return f(t, a)
	})
}

func undefinedIn(t *py.Thread, v any) *py.Undefined {
	t.Enter()
	defer t.Leave()
	if u, ok := v.(*py.Undefined); ok && !u.Lenient {
		return u
	}
	if d, ok := v.(*py.Dict); ok {
		v = method(t, d, "values")
	} else if !isSequence(v) {
		return nil
	}
	for item := range t.Each(v) {
		if u := undefinedIn(t, item); u != nil {
			return u
		}
	}
	return nil
}

// jsonText takes the value, indent, sort_keys, ensure_ascii and separators.
func jsonText(t *py.Thread, a py.Args) string {
	o := py.JSONOptions{Indent: a.At(1), SortKeys: t.Truth(a.At(2)), Unicode: !t.Truth(a.At(3))}
	if a.At(4) != nil {
		separators := t.Unpack(a.At(4), 2)
		o.Comma, o.Colon = Data(separators[0]), Data(separators[1])
	}
	return t.JSON(a.At(0), o)
}

func yamlText(t *py.Thread, v, flowStyle any) py.Markup {
	return py.Markup(strings.TrimSpace(dump(t, v, true, yaml.DumpOptions{Style: style(t, flowStyle)})))
}

func style(t *py.Thread, flowStyle any) yaml.Style {
	switch {
	case flowStyle == nil:
		return yaml.FlowLeaves
	case t.Truth(flowStyle):
		return yaml.Flow
	}
	return yaml.Block
}

func dump(t *py.Thread, v any, sorted bool, o yaml.DumpOptions) string {
	return paid(t, yaml.Dump(dumpable(t, v, sorted, 0), o))
}

// dumpable returns what Salt's dumper makes of v. It sorts a dict's keys if they can be compared, but not an ordered
// dict's, and writes null for a type that it does not know, such as a generator.
func dumpable(t *py.Thread, v any, sorted bool, depth int) any {
	t.Enter()
	defer t.Leave()
	t.Alloc(2 * depth) // for the indentation
	switch v := v.(type) {
	case *py.List, py.Tuple:
		return mapped(t, v, func(item any) any { return dumpable(t, item, sorted, depth+1) }).Items
	case *py.Dict:
		keys := t.Items(v)
		if sorted && !v.Ordered && comparableKeys(keys) {
			t.Sort(keys, nil, false)
		}
		m := &value.Map{}
		for _, key := range keys {
			item, _ := v.Get(t, key)
			if key = t.ToValue(key); !value.IsKey(key) {
				py.Raise("only text, numbers, booleans and None can be keys in YAML")
			}
			m.Set(key, dumpable(t, item, sorted, depth+1))
		}
		return m
	case *py.Set:
		py.Raise("a set cannot be written as YAML; pass it through list or sort first")
	case string:
		t.AllocEach(strings.Count(v, " ")+strings.Count(v, "\n"), depth/8) // each may begin a line
		return t.ToValue(v)
	case nil, bool, int64, *big.Int, float64, py.Bytes:
		return t.ToValue(v)
	}
	return nil
}

func comparableKeys(keys []any) bool {
	texts := 0
	for _, key := range keys {
		if _, ok := py.AsString(key); ok {
			texts++
		}
	}
	return texts == len(keys) || texts == 0 && !slices.Contains(keys, nil)
}

func quoted(t *py.Thread, text string, quote byte, ascii bool) string {
	return paid(t, strings.TrimSuffix(yaml.Dump(text, yaml.DumpOptions{Quote: quote, ASCII: ascii, Width: -1}), "\n"))
}

// singleQuoted escapes nothing but the quote. Line breaks get one more, since a reader drops the first.
func singleQuoted(t *py.Thread, a py.Args) any {
	b, last := t.NewBuilder(), ' '
	b.Add("'")
	for _, r := range t.Str(a.At(0)) {
		if r == '\'' || r == '\n' && last != '\n' {
			b.AddRune(r)
		}
		b.AddRune(r)
		last = r
	}
	b.Add("'")
	return b.String()
}

var formats = byName([]*py.Func{
	py.NewFunc("json(obj, indent=None, sort_keys=False, ensure_ascii=False, separators=None)", func(t *py.Thread, a py.Args) any {
		return jsonText(t, a)
	}),
	py.NewFunc("yaml(obj, default_flow_style=None, sort_keys=True, indent=2, width=80, allow_unicode=False)", func(t *py.Thread, a py.Args) any {
		o := yaml.DumpOptions{Style: style(t, a.At(1)), Indent: a.Int(3), Width: a.Int(4), ASCII: !t.Truth(a.At(5))}
		return strings.TrimSuffix(dump(t, a.At(0), t.Truth(a.At(2)), o), "\n")
	}),
})

func serialize(t *py.Thread, a py.Args) any {
	format := formats[a.Str(0)]
	if format == nil {
		py.Check(notimplemented.Errorf("slsutil.serialize: the serializer %q is not supported; there are yaml and json", a.Str(0)))
	}
	if u := undefinedIn(t, a.At(1)); u != nil {
		py.Defined(u)
	}
	return format.Call(t, []any{a.At(1)}, a.Keywords(t))
}

// Printable returns what Salt prints for {{ v }}. That is Python's text, except that an ordered dict looks like any
// other, and a dict's string with a line break or a tab is quoted as YAML needs it.
func Printable(t *py.Thread, v any) any {
	switch v.(type) {
	case *py.Dict, *py.List, py.Tuple:
		b := t.NewBuilder()
		printTo(t, b, v, t.Str)
		return b.String()
	}
	return v
}

// printTo writes v, using other for a dict's values that are no containers or strings.
func printTo(t *py.Thread, b *py.Builder, v any, other func(any) string) {
	t.Enter()
	defer t.Leave()
	switch v := v.(type) {
	case *py.Dict:
		b.Add("{")
		separator := ""
		for key, item := range v.All(t) {
			b.Add(separator + t.Repr(key) + ": ")
			if text, ok := py.AsString(item); !ok {
				printTo(t, b, item, other)
			} else if strings.ContainsAny(text, "\n\r\t") {
				b.Add(quoted(t, text, '"', false))
			} else {
				b.Add(t.Repr(item))
			}
			separator = ", "
		}
		b.Add("}")
	case *py.List:
		printItems(t, b, "[", v.Items, "]")
	case py.Tuple:
		if len(v) == 1 {
			printItems(t, b, "(", v, ",)")
		} else {
			printItems(t, b, "(", v, ")")
		}
	default:
		b.Add(other(v))
	}
}

func printItems(t *py.Thread, b *py.Builder, start string, items []any, end string) {
	b.Add(start)
	for i, item := range items {
		if i > 0 {
			b.Add(", ")
		}
		printTo(t, b, item, t.Repr)
	}
	b.Add(end)
}
