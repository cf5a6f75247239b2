package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxAnnounced is the largest result that is repeated in an event.
const maxAnnounced = 64 << 10

// A function runs on the master: it is a runner, or one of the wheel's. None takes a path or a program.
type function struct {
	// params are in Salt's order. "name=default" may be left out, and "**" takes any further keywords.
	params string
	doc    string
	call   func(r *request, args *value.Map) (any, error)
}

// A client is a table of functions, by Salt's name for a way to call them.
type client struct {
	name, tag string
	right     acl.Right
	functions map[string]function
}

func runners() client {
	functions := manageRunners()
	maps.Copy(functions, jobRunners())
	maps.Copy(functions, dataRunners())
	return client{"runner", "salt/run/", acl.Runner, functions}
}

// Runners returns the usage of each runner, and what it does.
func Runners() map[string]string {
	docs := map[string]string{}
	for name, f := range runners().functions {
		docs[name] = strings.TrimSpace(name+" "+strings.ReplaceAll(f.params, "**", "KEY=VALUE...")) + "\n    " + f.doc
	}
	return docs
}

func runnerRoutes() []route {
	return []route{{"POST /v1/tenants/{tenant}/runners/{fun}", anyUser, callRunner}}
}

// callRunner takes {arg, kwarg}, and answers {return}. With parts=true in the query, it streams that in parts.
func callRunner(r *request) (any, error) {
	fields := &value.Map{}
	if err := r.decode(fields); err != nil {
		return nil, err
	}
	args, kwargs := jobarg.Split(jobarg.Join(value.AsList(fields.Get("arg")), fields.Map("kwarg")))
	report, err := r.invoke(runners(), r.http.PathValue("fun"), args, kwargs, nil)
	if isTrue(r.http.URL.Query().Get("parts")) {
		return inParts(report), err
	}
	return report, err
}

// invoke calls a function, and returns what Salt's events say of that. Those of loose that are parameters count as keywords.
func (r *request) invoke(c client, name string, args []any, kwargs, loose *value.Map) (*value.Map, error) {
	f, known := c.functions[name]
	if !known {
		if err := r.requireCall(c, name, nil); err != nil {
			return nil, err
		}
		if near := config.Nearest(name, slices.Sorted(maps.Keys(c.functions))); near != "" {
			return nil, invalid("'%.100s' is not available. Did you mean %s?", name, near)
		}
		return nil, invalid("'%.100s' is not available.", name)
	}
	given, err := f.bind(args, kwargs, loose)
	if err != nil {
		return nil, invalid("%s: %v; it takes: %s", name, err, cmp.Or(f.params, "nothing"))
	}
	if err := r.requireCall(c, name, given); err != nil {
		return nil, err
	}
	report := value.MapOf("fun", c.name+"."+name, "jid", jobs.JID(time.Now().UnixMicro()), "user", r.who.name, "fun_args", []any{})
	if given.Len() > 0 {
		report.Set("fun_args", []any{given})
	}
	r.announce(c, "new", report)
	result, err := f.call(r, f.withDefaults(given))
	if report.Set("return", result); err != nil {
		report.Set("return", r.explain(err).Message)
	}
	report.Set("success", err == nil)
	report.Set("_stamp", jobs.Stamp(time.Now()))
	r.announce(c, "ret", report)
	return report, err
}

// announce raises an event about a call. Events pass through the database, so secrets and bulk stay out of it.
func (r *request) announce(c client, what string, report *value.Map) {
	data, fun := report.Copy(), report.Text("fun")
	if strings.HasPrefix(fun, "runner.pillar.") || strings.HasPrefix(fun, "wheel.key.gen") ||
		value.HoldsDeferred(data) || len(wire.Marshal(data)) > maxAnnounced {
		data.Delete("fun_args")
		data.Delete("return")
	}
	if r.who.isOperator() { // a tenant's user may have the same name
		data.Set("operator", true)
	}
	if err := r.tenant.Announce(r.ctx, c.tag+report.Text("jid")+"/"+what, data); err != nil {
		r.server.throttle.Warn("announce", "an event was not raised", zap.Error(err))
	}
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
		return nil, invalid("there are too many arguments")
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
			return nil, invalid("%s is given twice", value.Repr(key))
		} else if !open && !slices.Contains(names, value.Str(key)) {
			return nil, invalid("there is no parameter %.50s", value.Repr(key))
		}
		given.Set(key, v)
	}
	for param := range strings.FieldsSeq(f.params) {
		if param != "**" && !strings.Contains(param, "=") && given.Get(param) == nil {
			return nil, invalid("%s is missing", value.Repr(param))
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

// mayCall reports whether the caller may call a function with these named arguments. A rule may know an argument by its
// position or by its name, however it was given, so each spelling of the call is tried.
func (r *request) mayCall(c client, name string, given *value.Map) bool {
	var args []any
	kwargs := given.Copy()
	for params, _ := c.functions[name].names(); ; params = params[1:] {
		if r.who.rights.Allows(c.right, acl.Call{Fun: name, Arg: jobarg.Join(args, kwargs)}) {
			return true
		}
		if len(params) == 0 || !kwargs.Has(params[0]) {
			return false
		}
		next := kwargs.Get(params[0])
		word, _ := next.(string)
		_, _, isKeyword := jobarg.Keyword(word)
		if plain, _ := jobarg.Split([]any{next}); isKeyword || len(plain) == 0 { // it would pass for a keyword
			return false
		}
		args = append(args, next)
		kwargs.Delete(params[0])
	}
}

func (r *request) requireCall(c client, name string, given *value.Map) error {
	if !r.mayCall(c, name, given) {
		return r.forbid("the user %s may not make this call of the %s %.100s", r.who.name, c.name, name)
	}
	return nil
}
