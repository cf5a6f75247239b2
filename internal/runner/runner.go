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
	"strait/internal/signature"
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
	maps.Copy(functions, batchRunners())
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
	p, err := prepare(r, held)
	if err != nil {
		return nil, err
	}
	return caller.Invoke(ctx, p.function, p.given, p.body)
}

// Start stores a call as a job, and returns its jid at once. The function runs in the background.
func Start(ctx context.Context, caller *ops.Caller, r Request) (jid string, err error) {
	p, err := prepare(r, new(wire.Holder))
	if err != nil {
		return "", err
	}
	if p.unknown {
		_, err := caller.Invoke(ctx, p.function, p.given, p.body)
		return "", err
	}
	started, err := caller.Start(ctx, p.function, p.given, p.body)
	if err != nil {
		return "", err
	}
	return started.JID, nil
}

// A prepared call is a request in the form that package ops takes.
type prepared struct {
	function ops.Function
	given    *value.Map
	body     ops.Body
	unknown  bool // the body only says so
}

func prepare(r Request, held *wire.Holder) (prepared, error) {
	f, known := tables[r.Table][r.Name]
	if !known { // a caller without the right is refused for that, and does not learn which functions there are
		body := func(ops.Invocation) (any, error) { return nil, notAvailable(r) }
		return prepared{function: ops.Function{Table: r.Table, Name: r.Name}, body: body, unknown: true}, nil
	}
	s := signature.New(strings.Fields(f.params), jobarg.Type)
	var all *value.Map
	given, err := bind(s, r)
	if err == nil {
		all, err = f.withDefaults(given)
	}
	if err != nil {
		return prepared{}, refusal.Invalidf("%s: %.200v; it takes: %s", r.Name, err, cmp.Or(f.params, "nothing"))
	}
	body := func(i ops.Invocation) (any, error) { return f.body(call{i, all, held}) }
	return prepared{function: ops.Function{Table: r.Table, Name: r.Name, Params: s.Params}, given: given, body: body}, nil
}

func notAvailable(r Request) error {
	if near := config.Nearest(r.Name, Names(r.Table)); near != "" {
		return refusal.Invalidf("'%.100s' is not available. Did you mean %s?", r.Name, near)
	}
	return refusal.Invalidf("'%.100s' is not available.", r.Name)
}

// bind returns the arguments that were given, each under the name of its parameter.
func bind(s *signature.Signature, r Request) (*value.Map, error) {
	kwargs := r.Kwargs.Copy()
	for key, v := range r.Loose.All() {
		if s.More >= 0 || s.Index(value.Str(key)) >= 0 {
			kwargs.Set(key, v)
		}
	}
	given, _, err := s.BindNamed(r.Args, kwargs)
	return given, err
}

// withDefaults counts None as not given, as Salt's runners do.
func (f function) withDefaults(given *value.Map) (*value.Map, error) {
	all := given.Copy()
	for param := range strings.FieldsSeq(f.params) {
		switch name, text, optional := strings.Cut(param, "="); {
		case name == "**" || all.Get(name) != nil:
		case !optional:
			return nil, &signature.Error{Problem: signature.Missing, Keyword: signature.Keyword{Name: name}}
		case text != "":
			all.Set(name, jobarg.Type(text))
		}
	}
	return all, nil
}
