// Package runner has the functions that run on the master, in Salt's shapes: the runners, and the wheel's for keys.
//
//	report, err := runner.Call(ctx, caller, runner.Request{Table: ops.Runner, Name: "manage.up"}, new(wire.Holder))
//
// A function is a row in a table, with a body that shapes what an [ops.Invocation] gives. Rights, audit and events are
// left to package ops.
package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// A function is a runner, or one of the wheel's. None takes a path or a program.
type function struct {
	// params are in Salt's order. "name=default" may be left out, and "**" takes any further keywords.
	params string
	doc    string
	body   func(call) (any, error)
}

// A call is what the body of a function has to work with.
type call struct {
	ops.Invocation
	args *value.Map // by name, with their defaults
	held *wire.Holder
}

var tables = map[ops.Table]map[string]function{ops.Runner: runners(), ops.Wheel: wheelFunctions()}

func runners() map[string]function {
	functions := manageRunners()
	maps.Copy(functions, jobRunners())
	maps.Copy(functions, dataRunners())
	return functions
}

// Names returns the names of the functions in some tables, sorted.
func Names(in ...ops.Table) (names []string) {
	for _, table := range in {
		names = slices.AppendSeq(names, maps.Keys(tables[table]))
	}
	slices.Sort(names)
	return names
}

// Usage returns how a runner is called, and what it does.
func Usage(name string) string {
	f := tables[ops.Runner][name]
	return strings.TrimSpace(name+" "+strings.ReplaceAll(f.params, "**", "KEY=VALUE...")) + "\n    " + f.doc
}

// A Request asks for a function.
type Request struct {
	Table  ops.Table
	Name   string
	Args   []any
	Kwargs *value.Map
	// Loose has further fields, of which those that are parameters count as keywords.
	Loose *value.Map
}

// Call calls a function, and returns what Salt's events say of that. The parts of an answer that held has no room for
// are each a value.Deferred.
func Call(ctx context.Context, caller *ops.Caller, r Request, held *wire.Holder) (*value.Map, error) {
	f, known := tables[r.Table][r.Name]
	if !known { // a caller without the right is refused for that, and does not learn which functions there are
		return caller.Invoke(ctx, ops.Function{Table: r.Table, Name: r.Name}, nil, func(ops.Invocation) (any, error) {
			if near := config.Nearest(r.Name, Names(r.Table)); near != "" {
				return nil, refusal.Invalidf("'%.100s' is not available. Did you mean %s?", r.Name, near)
			}
			return nil, refusal.Invalidf("'%.100s' is not available.", r.Name)
		})
	}
	given, err := f.bind(r.Args, r.Kwargs, r.Loose)
	if err != nil {
		return nil, refusal.Invalidf("%s: %v; it takes: %s", r.Name, err, cmp.Or(f.params, "nothing"))
	}
	params, _ := f.names()
	return caller.Invoke(ctx, ops.Function{Table: r.Table, Name: r.Name, Params: params}, given, func(i ops.Invocation) (any, error) {
		return f.body(call{i, f.withDefaults(given), held})
	})
}

// names returns the parameters, and whether it takes others too.
func (f function) names() (names []string, open bool) {
	for param := range strings.FieldsSeq(f.params) {
		if name, _, _ := strings.Cut(param, "="); name == "**" {
			open = true
		} else {
			names = append(names, name)
		}
	}
	return names, open
}

// bind gives each argument the name of its parameter.
func (f function) bind(args []any, kwargs, loose *value.Map) (*value.Map, error) {
	names, open := f.names()
	if len(args) > len(names) {
		return nil, refusal.Invalidf("there are too many arguments")
	}
	given := &value.Map{}
	for i, arg := range args {
		given.Set(names[i], arg)
	}
	kwargs = kwargs.Copy()
	for key, v := range loose.All() {
		if open || slices.Contains(names, value.Str(key)) {
			kwargs.Set(key, v)
		}
	}
	for key, v := range kwargs.All() {
		if given.Has(key) {
			return nil, refusal.Invalidf("%s is given twice", value.Repr(key))
		} else if !open && !slices.Contains(names, value.Str(key)) {
			return nil, refusal.Invalidf("there is no parameter %.50s", value.Repr(key))
		}
		given.Set(key, v)
	}
	for param := range strings.FieldsSeq(f.params) {
		if param != "**" && !strings.Contains(param, "=") && given.Get(param) == nil {
			return nil, refusal.Invalidf("%s is missing", value.Repr(param))
		}
	}
	return given, nil
}

func (f function) withDefaults(given *value.Map) *value.Map {
	all := given.Copy()
	for param := range strings.FieldsSeq(f.params) {
		if name, text, _ := strings.Cut(param, "="); text != "" && all.Get(name) == nil {
			all.Set(name, jobarg.Type(text))
		}
	}
	return all
}
