package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/events"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/value"
	"strait/internal/wire"
)

// A Table is one of Salt's tables of functions that run on the master, by the name of its client.
type Table string

// The tables.
const (
	Runner Table = "runner"
	Wheel  Table = "wheel"
)

// Tag returns how the tags of the events about a call start.
func (t Table) Tag(jid string) string {
	if t == Runner {
		return "salt/run/" + jid
	}
	return "salt/wheel/" + jid
}

// A Function is a runner, or one of the wheel's.
type Function struct {
	Table  Table
	Name   string
	Params []string // in order
	// Args are the positional arguments of a call whose Params only Python knows.
	Args []any
}

// allows reports whether a principal may call the function with these named arguments.
func (f Function) allows(who Principal, given *value.Map) bool {
	if len(f.Args) > 0 {
		return who.rights.Allows(acl.Right("@"+f.Table), acl.Call{Fun: f.Name, Arg: jobarg.Join(f.Args, given)})
	}
	return who.rights.AllowsNamed(acl.Right("@"+f.Table), f.Name, f.Params, given)
}

// secretFuns start the names of the functions whose arguments or results are likely to be secrets.
var secretFuns = strings.Fields(`pillar. key.gen cache.pillar cache.mine cache.fetch mine. sdb. config. vault. nacl. salt.cmd test.get_opts`)

func (f Function) secret() bool {
	return slices.ContainsFunc(secretFuns, func(prefix string) bool { return strings.HasPrefix(f.Name, prefix) })
}

func mayCall(f Function, given *value.Map) requirement {
	return func(op *operation) error {
		if !f.allows(op.who.Principal, given) {
			return op.forbid("%s may not make this call of the %s %.100s", op.who.Principal, f.Table, f.Name)
		}
		return nil
	}
}

// A Body does the work of a function. Its result is the function's return, or an [Unsuccessful].
type Body func(Invocation) (any, error)

// Unsuccessful is the result of a function that has failed and still has a return, such as an orchestration.
type Unsuccessful struct {
	Return  any
	Retcode int64 // 0 if the function gave none
}

// Invoke runs the body of a function if the caller may call it with the given arguments. It audits the call, raises Salt's
// events about it, and returns what those say. [Caller.Start] does the same as a stored job.
func (c *Caller) Invoke(ctx context.Context, f Function, given *value.Map, body Body) (*value.Map, error) {
	op, err := c.begin(ctx, mayCall(f, given))
	if err != nil {
		return nil, err
	}
	if err := op.audit(string(f.Table)+".call", field.Shorten(f.Name, 100), f.detail(given)); err != nil {
		return nil, err
	}
	return f.run(Invocation{op: op, JID: jobs.JID(time.Now().UnixMicro())}, given, body)
}

// arguments returns the arguments of a call as Salt's events list them.
func (f Function) arguments(given *value.Map) []any {
	args := append([]any{}, f.Args...)
	if given.Len() > 0 {
		args = append(args, given)
	}
	return args
}

// detail returns the arguments of a call for the audit log. Positional ones are left out, since any may be a pillar or a secret,
// except for the first.
func (f Function) detail(given *value.Map) string {
	var parts []string
	if len(f.Args) > 0 {
		parts = append(parts, value.Repr(jobarg.HidePillar(f.Args[0], true)))
	}
	if given.Len() > 0 {
		parts = append(parts, value.Repr(jobarg.HidePillar(given, true)))
	}
	return field.Shorten(strings.Join(parts, " "), 200)
}

// run runs a body between Salt's two events about the call, and returns what the second says.
func (f Function) run(i Invocation, given *value.Map, body Body) (*value.Map, error) {
	op := i.op
	report := value.MapOf("fun", string(f.Table)+"."+f.Name, "jid", i.JID, "user", op.who.Name, "fun_args", f.arguments(given))
	announceCall(op, f, "new", report)
	result, err := body(i)
	if err != nil {
		result = op.Explain(op.who, op.who.Route, err).Text
	}
	report.Update(value.MapOf("return", result, "success", err == nil, "_stamp", jobs.Stamp(time.Now())))
	if failure, failed := result.(Unsuccessful); failed {
		report.Update(value.MapOf("return", failure.Return, "success", false))
		if failure.Retcode != 0 {
			report.Set("retcode", failure.Retcode)
		}
	}
	announceCall(op, f, "ret", report)
	return report, err
}

// maxAnnounced is the largest result that is repeated in an event.
const maxAnnounced = 64 << 10

// announceCall raises an event about a call. Events pass through the database, so secrets and bulk stay out of it.
func announceCall(op *operation, f Function, what string, report *value.Map) {
	if op.who.inPillar { // each compile would raise events, and a reactor could answer those by refreshing pillars
		return
	}
	data := report.Copy()
	data.Set("user", op.who.Actor())
	secret := f.secret() || op.who.Kind == Minion // minions ask for their credentials
	// The error that an operator is told may name the host's files.
	secret = secret || op.who.Kind == Operator && report.Get("success") == false
	if secret || value.HoldsDeferred(data) || len(wire.Marshal(data)) > maxAnnounced {
		data.Delete("fun_args")
		data.Delete("return")
	}
	if op.who.Kind == Operator {
		data.Set("operator", true)
	}
	if err := op.announce(f.Table.Tag(report.Text("jid"))+"/"+what, data); err != nil {
		op.throttle.Warn("announce", "an event was not raised", zap.Error(err))
	}
}

// announceTimeout bounds the raising of an event, which goes ahead after its operation was stopped.
const announceTimeout = 10 * time.Second

// announce raises an event that the caller has caused.
func (op *operation) announce(tag string, data *value.Map) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(op.ctx), announceTimeout)
	defer cancel()
	return op.services.Events.Announce(ctx, tag, events.WithDepth(data, op.who.Cause.Depth))
}
