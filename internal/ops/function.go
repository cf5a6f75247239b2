package ops

import (
	"context"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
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
}

// allows reports whether a principal may call the function with these named arguments.
func (f Function) allows(who Principal, given *value.Map) bool {
	return who.rights.AllowsNamed(acl.Right("@"+f.Table), f.Name, f.Params, given)
}

func mayCall(f Function, given *value.Map) requirement {
	return func(op *operation) error {
		if !f.allows(op.who.Principal, given) {
			return op.forbid("%s may not make this call of the %s %.100s", op.who.Principal, f.Table, f.Name)
		}
		return nil
	}
}

// Invoke runs the body of a function if the caller may call it with the given arguments, which are all named. It audits
// the call, raises Salt's events about it, and returns what those say.
func (c *Caller) Invoke(ctx context.Context, f Function, given *value.Map, body func(Invocation) (any, error)) (*value.Map, error) {
	op, err := c.begin(ctx, mayCall(f, given))
	if err != nil {
		return nil, err
	}
	report := value.MapOf("fun", string(f.Table)+"."+f.Name, "jid", jobs.JID(time.Now().UnixMicro()), "user", op.who.Name, "fun_args", []any{})
	detail := ""
	if given.Len() > 0 {
		report.Set("fun_args", []any{given})
		detail = field.Shorten(value.Repr(jobarg.HidePillar(given, true)), 200)
	}
	if err := op.audit(string(f.Table)+".call", field.Shorten(f.Name, 100), detail); err != nil {
		return nil, err
	}
	announceCall(op, f, "new", report)
	result, err := body(Invocation{op})
	if err != nil {
		result = op.Explain(op.who, op.who.Route, err).Text
	}
	report.Update(value.MapOf("return", result, "success", err == nil, "_stamp", jobs.Stamp(time.Now())))
	announceCall(op, f, "ret", report)
	return report, err
}

// maxAnnounced is the largest result that is repeated in an event.
const maxAnnounced = 64 << 10

// announceCall raises an event about a call. Events pass through the database, so secrets and bulk stay out of it.
func announceCall(op *operation, f Function, what string, report *value.Map) {
	data := report.Copy()
	data.Set("user", op.who.Actor())
	secret := strings.HasPrefix(f.Name, "pillar.") || strings.HasPrefix(f.Name, "key.gen")
	// The error that an operator is told may name the host's files.
	secret = secret || op.who.Kind == Operator && report.Get("success") == false
	if secret || value.HoldsDeferred(data) || len(wire.Marshal(data)) > maxAnnounced {
		data.Delete("fun_args")
		data.Delete("return")
	}
	if op.who.Kind == Operator {
		data.Set("operator", true)
	}
	if err := op.services.Events.Announce(op.ctx, f.Table.Tag(report.Text("jid"))+"/"+what, data); err != nil {
		op.throttle.Warn("announce", "an event was not raised", zap.Error(err))
	}
}
