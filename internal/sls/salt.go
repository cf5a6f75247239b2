package sls

import (
	"regexp"
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
	"strait/internal/sls/pure"
	"strait/internal/sls/stock"
)

// functions returns the execution functions that a template can call, by their dotted names.
var functions func() map[string]*py.Func

func newFunctions() map[string]*py.Func {
	all := pure.Functions()
	for _, table := range [][]*py.Func{lookupFunctions(), matchFunctions(), otherFunctions()} {
		for _, f := range table {
			all[f.Name] = f
		}
	}
	all["grains.fetch"], all["pillar.fetch"] = all["grains.get"], all["pillar.get"]
	return all
}

// hosted returns a function that needs the render it is called in.
func hosted(signature string, f func(r *run, a py.Args) any) *py.Func {
	return py.NewFunc(signature, func(t *py.Thread, a py.Args) any {
		r, _ := t.Host.(*run)
		return f(r, a)
	})
}

// A module is the variable salt, or one of Salt's modules within it.
type module struct{ name string }

func (*module) TypeName() string { return "module" }

func (m *module) Attr(t *py.Thread, name string) (any, bool) {
	if t.Alloc(len(m.name) + len(name)); m.name != "" {
		name = m.name + "." + name
	}
	r, _ := t.Host.(*run)
	f, isNative := functions()[name]
	if isNative && !r.in.Python.replaces(name) {
		return f, true
	}
	if f, ok := r.provided(name); ok {
		return f, true
	}
	if r.in.Python != nil && name != "get" && !stock.HasModule(name) {
		py.Check(unsupported(name)) // only Python knows whether it is there
	}
	mayExist := stock.HasFunction(name) || stock.HasModule(name) || r.in.Master.mayHaveOwnModules()
	switch {
	case name == "get":
		return py.NewFunc("get(key, default=None)", getFunction), true
	case slices.Contains([]string{"keys", "items", "values"}, name), mayExist && strings.Contains(name, "."):
		return missingFunction{name}, true
	case mayExist:
		return &module{name}, true
	}
	return &py.Undefined{Lenient: t.Lenient, Why: func() error {
		return notimplemented.Errorf("salt[%q] is not supported: stock Salt has no such module or function, and a site's own cannot run here", name)
	}}, true
}

func (m *module) Item(t *py.Thread, key any) (any, bool) { return m.Attr(t, t.Str(key)) }

// Contains cannot answer for a function that we lack. Whether Salt has it depends on the machine that it runs on.
func (m *module) Contains(t *py.Thread, key any) bool {
	found, _ := m.Item(t, key)
	if f, ok := found.(missingFunction); ok {
		py.Check(unsupported(f.name))
	}
	_, isFunction := found.(*py.Func)
	return isFunction
}

// getFunction is salt.get.
func getFunction(t *py.Thread, a py.Args) any {
	found, _ := new(module).Item(t, a.At(0))
	if _, isFunction := found.(py.Callable); isFunction {
		return found
	}
	return a.At(1)
}

// missingFunction is a function that Salt has, or may have, and we lack. It is defined, so that a template does not silently do
// without it, and fails when it is called.
type missingFunction struct{ name string }

func (missingFunction) TypeName() string { return "function" }

func (missingFunction) Attr(*py.Thread, string) (any, bool) { return nil, false }

func (f missingFunction) Call(*py.Thread, []any, []py.Keyword) any {
	py.Check(unsupported(f.name))
	return nil
}

func unsupported(function string) error {
	return py.Unsupported("salt[%q] is not supported: a template can call only functions that need no files, network or programs", function)
}

func otherFunctions() []*py.Func {
	all := []*py.Func{
		hosted("mine.get(tgt, fun, tgt_type='glob', exclude_minion=False)", mineGet),
		hosted("saltutil.runner(name, arg=None, kwarg=None, full_return=False, saltenv='base', jid=None, **kwargs)", runner),
		hosted("slsutil.renderer(path=None, string=None, default_renderer='jinja|yaml', **kwargs)", renderString),
		hosted("slsutil.deserialize(serializer, stream_or_string)", deserialize),
		hosted("random.seed(range=10, hash=None)", func(r *run, a py.Args) any {
			seed := a.At(1)
			if seed == nil {
				seed, _ = r.dict(Grain).Get(r.t, "id")
			}
			return pure.RandomBelow(r.t, seed, a.Int(0))
		}),
	}
	for _, level := range []string{"debug", "info", "warning", "error", "critical", "exception"} {
		all = append(all, hosted("log."+level+"(message)", func(r *run, a py.Args) any {
			r.logLine(level, a.At(0))
			return true
		}))
	}
	return all
}

var octalNumber = regexp.MustCompile(`(?m)(^|[\s\[{,])0[0-7_]+[ \t\r]*($|[,\]}#]|:\s)`)

func deserialize(r *run, a py.Args) any {
	format := a.Str(0)
	if format != "yaml" && format != "json" {
		py.Check(py.Unsupported("slsutil.deserialize: the serializer %q is not supported; there are yaml and json", format))
	}
	if format == "yaml" && octalNumber.MatchString(pure.Data(a.At(1))) {
		py.Check(py.Unsupported("slsutil.deserialize: Salt reads a number with a leading zero as octal here, which is not supported; use load_yaml"))
	}
	return r.load(format, a.At(1))
}
