// Package pure holds those of Salt's Jinja filters, tests, globals and execution functions that need only their
// arguments.
//
//	env := jinja.Env{Filters: pure.Filters(), Tests: pure.Tests(), Globals: pure.Globals(), Finalize: pure.Printable}
//
// Each pays for its work on the thread, and marks the thread if it uses chance or the clock. Those that read grains,
// pillar or the tree are in package sls. Those that read the machine they run on are left out, and fail by name.
package pure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/jinja/py"
)

// Filters returns Salt's filters. Some replace Jinja's own.
func Filters() map[string]*py.Func {
	all := byName(textFilters, regexFilters, listFilters, combinationFilters, dictFilters, serializers, hashFilters,
		networkFilters, randomFilters, dateFilters)
	for name := range strings.FieldsSeq("dns_check file_hashsum get_uid http_query is_bin_file is_empty is_text_file list_files which") {
		all[name] = py.NewFunc(name+"(*args, **kwargs)", func(*py.Thread, py.Args) any {
			py.Check(py.Unsupported("the filter %s is not supported: a template cannot reach the master's files, network or programs", name))
			return nil
		})
	}
	return all
}

// Tests returns Salt's tests.
func Tests() map[string]*py.Func {
	return byName([]*py.Func{
		py.NewFunc("list(value)", isList),
		py.NewFunc("match(txt, rgx, ignorecase=False, multiline=False)", func(t *py.Thread, a py.Args) any {
			return py.Must(compile(t, a, 2).Matches(a.Str(0)))
		}),
	})
}

// Globals returns Salt's global functions.
func Globals() map[string]any {
	return map[string]any{
		"odict": py.NewFunc("odict(items?, /, **more)", func(t *py.Thread, a py.Args) any {
			d := t.NewDict()
			if d.Ordered = true; a.Has(0) {
				d.Update(t, a.At(0))
			}
			d.Update(t, a.At(1))
			return d
		}),
		"raise": py.NewFunc("raise(msg)", func(t *py.Thread, a py.Args) any {
			py.Raise("%s", t.Str(a.At(0)))
			return nil
		}),
		"show_full_context": py.NewFunc("show_full_context()", func(*py.Thread, py.Args) any {
			py.Check(py.Unsupported("show_full_context is not supported: print grains, pillar or opts"))
			return nil
		}),
	}
}

// Functions returns execution functions, by their dotted names.
func Functions() map[string]*py.Func {
	return byName(mergeFunctions, hashFunctions, networkFunctions, randomFunctions, otherFunctions)
}

var otherFunctions = []*py.Func{
	py.NewFunc("slsutil.serialize(serializer, obj, **options)", serialize),
	py.NewFunc("slsutil.boolstr(value, true='true', false='false')", func(t *py.Thread, a py.Args) any {
		if t.Truth(a.At(0)) {
			return a.At(1)
		}
		return a.At(2)
	}),
	py.NewFunc("file.basename(path)", func(_ *py.Thread, a py.Args) any { return a.Str(0)[strings.LastIndex(a.Str(0), "/")+1:] }),
	py.NewFunc("file.dirname(path)", dirname),
	py.NewFunc("file.join(*args)", osJoin),
	py.NewFunc("file.normpath(path)", func(t *py.Thread, a py.Args) any { return normalPath(t, a.Str(0)) }),
	py.NewFunc("test.ping()", func(*py.Thread, py.Args) any { return true }),
	py.NewFunc("test.true()", func(*py.Thread, py.Args) any { return true }),
	py.NewFunc("test.false()", func(*py.Thread, py.Args) any { return false }),
	py.NewFunc("test.echo(text)", func(_ *py.Thread, a py.Args) any { return a.At(0) }),
	py.NewFunc("test.kwarg(**kwargs)", func(_ *py.Thread, a py.Args) any { return a.At(0) }),
	py.NewFunc("test.arg(*args, **kwargs)", func(t *py.Thread, a py.Args) any { return t.NewDict("args", a.At(0), "kwargs", a.At(1)) }),
	py.NewFunc("test.exception(message='Test Exception')", func(t *py.Thread, a py.Args) any {
		py.Raise("%s", t.Str(a.At(0)))
		return nil
	}),
	py.NewFunc("test.raise_exception(name, *args, **kwargs)", func(t *py.Thread, a py.Args) any {
		py.Raise("%s%s", a.Str(0), t.Repr(a.At(1)))
		return nil
	}),
	py.NewFunc("test.assertion(assertion)", func(t *py.Thread, a py.Args) any {
		if !t.Truth(a.At(0)) {
			py.Raise("test.assertion failed")
		}
		return nil
	}),
}

func byName(tables ...[]*py.Func) map[string]*py.Func {
	all := map[string]*py.Func{}
	for _, f := range slices.Concat(tables...) {
		all[f.Name] = f
	}
	return all
}

// Data returns the content of a string or of bytes, and raises for anything else.
func Data(v any) string {
	if b, ok := v.(py.Bytes); ok {
		return string(b)
	}
	s, ok := py.AsString(v)
	if !ok {
		py.Raise("expected a string or bytes, not %s", py.TypeName(py.Defined(v)))
	}
	return s
}

// UTF8 returns data as text, and raises if it is none.
func UTF8(data []byte) string {
	if !utf8.Valid(data) {
		py.Raise("the bytes are not UTF-8")
	}
	return string(data)
}

// Poll raises if the thread's time is up. It goes before work whose length no number of steps stands for.
func Poll(t *py.Thread) { py.Check(context.Cause(t.Context())) }

// paid pays for a string that was made from arguments already paid for, and is at most a few times their size.
func paid(t *py.Thread, s string) string {
	t.Alloc(len(s))
	return s
}

// scanned pays for reading s.
func scanned(t *py.Thread, s string) string {
	t.Scan(len(s))
	return s
}

// mapped returns a list of what f gives for each item of v.
func mapped(t *py.Thread, v any, f func(item any) any) *py.List {
	items := t.Items(v)
	for i, item := range items {
		items[i] = f(item)
	}
	return py.NewList(items...)
}

// filtered returns a list of the items of v that keep holds for.
func filtered(t *py.Thread, v any, keep func(item any) bool) *py.List {
	return py.NewList(slices.DeleteFunc(t.Items(v), func(item any) bool { return !keep(item) })...)
}

func asDict(v any) *py.Dict {
	d, ok := py.Defined(v).(*py.Dict)
	if !ok {
		py.Raise("expected a dict, not %s", py.TypeName(v))
	}
	return d
}

func isSequence(v any) bool {
	_, isList := v.(*py.List)
	_, isTuple := py.AsTuple(v)
	return isList || isTuple
}

// method calls a method of v.
func method(t *py.Thread, v any, name string, args ...any) any {
	m, ok := t.Attr(py.Defined(v), name)
	if !ok {
		py.Check(py.MissingError(fmt.Sprintf("'%s' object has no attribute '%s'", py.TypeName(v), name)))
	}
	return t.Call(m, args, nil)
}
