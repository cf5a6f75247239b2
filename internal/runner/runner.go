// Package runner has the functions that run on the master, in Salt's shapes: the runners, and the wheel's for keys.
//
//	report, err := runner.Call(ctx, caller, runner.Request{Table: ops.Runner, Name: "manage.up"}, new(wire.Holder))
//
// A function is a row in a table, with a body that shapes what an [ops.Invocation] gives. Rights, audit and events are
// left to package ops. A runner that is in no table goes to Salt's Python, if the tenant may run that; see python.go.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/field"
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
	maps.Copy(functions, highstateRunners())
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
	// Progress, if set, is told how a runner in Python goes: first {jid}, and then {step} for each state that finishes, {text}
	// for what it prints, {suffix, event} for what it raises about itself, and {} while it is silent.
	Progress func(*value.Map) error

	nested    int  // how many runners in Python it is inside
	dependent bool // a stored call ends with the context of the request
}

// Call calls a function, and returns what Salt's events say of that. The parts of an answer that held has no room for
// are each a value.Deferred. A runner in Python is a stored job, which goes on if ctx ends.
func Call(ctx context.Context, caller *ops.Caller, r Request, held *wire.Holder) (*value.Map, error) {
	f := &follower{progress: r.Progress}
	defer f.leave()
	p, err := prepare(caller, r, held, f)
	if err != nil {
		return nil, err
	}
	if !p.stored {
		return caller.Invoke(ctx, p.function, p.given, p.body)
	}
	started, err := f.start(ctx, caller, p)
	if err != nil {
		return nil, err
	}
	report, err := f.wait(ctx, started)
	if r.dependent {
		started.Cancel(refusal.New(refusal.Conflict, "the job was stopped, since the runner that started it has ended"))
	}
	return report, err
}

// Start stores a call as a job, and returns its jid at once. The function runs in the background.
func Start(ctx context.Context, caller *ops.Caller, r Request) (jid string, err error) {
	p, err := prepare(caller, r, new(wire.Holder), nil)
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
	stored   bool // as a job, even if its caller waits
	unknown  bool // the body only says so
}

func prepare(caller *ops.Caller, r Request, held *wire.Holder, follower *follower) (prepared, error) {
	f, known := tables[r.Table][r.Name]
	if !known && r.Table == ops.Runner && caller.HasPython() {
		return preparePython(caller, r, follower)
	}
	if !known { // a caller without the right is refused for that, and does not learn which functions there are
		body := func(ops.Invocation) (any, error) { return nil, notAvailable(r, "") }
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

// notAvailable refuses a function that is unknown. If Python was asked for it, saltsWords says why Python has none.
func notAvailable(r Request, saltsWords string) error {
	text := cmp.Or(field.Shorten(saltsWords, 1000), fmt.Sprintf("'%.100s' is not available.", r.Name))
	if near := config.Nearest(r.Name, Names(r.Table)); near != "" {
		return refusal.Invalidf("%s Did you mean %s?", text, near)
	}
	if saltsWords == "" && r.Table == ops.Runner {
		return refusal.Invalidf("%s Runners that the master lacks need Salt's Python, which the host can allow with the key python.", text)
	}
	return refusal.Invalidf("%s", text)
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
