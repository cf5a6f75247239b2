package saltapi

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/runner"
	"strait/internal/value"
)

// saltClients are the ways in which a command can be carried out.
var saltClients = []string{"local", "local_async", "local_batch", "local_subset", "runner", "runner_async", "wheel", "wheel_async"}

// commandFields of a command are never a function's arguments.
var commandFields = []string{
	"client", "fun", "arg", "kwarg", "token", "username", "password", "eauth", "tenant", "full_return", "timeout",
}

// executeAll carries out the body's commands in turn, each after admit has agreed to it.
func executeAll(r *route.Request, limit int64, admit func(*route.Request, *value.Map) error) ([]any, error) {
	commands, err := readCommands(r, limit)
	if err != nil {
		return nil, err
	}
	var results []any
	for _, command := range commands {
		if err := admit(r, command); err != nil {
			return nil, err
		}
		some, err := execute(r, command)
		if err != nil {
			return nil, err
		}
		results = append(results, some...)
	}
	return results, nil
}

// execute carries out one command. Only a batch has other than one result.
func execute(r *route.Request, command *value.Map) ([]any, error) {
	switch name := command.Text("client"); name {
	case "runner":
		report, err := callFunction(r, ops.Runner, command)
		if field.IsTrue(command.Get("full_return")) {
			return []any{value.MapOf("data", report, "tag", ops.Runner.Tag(report.Text("jid"))+"/ret")}, err
		}
		return []any{report.Get("return")}, err
	case "wheel":
		report, err := callFunction(r, ops.Wheel, command)
		tag := ops.Wheel.Tag(report.Text("jid"))
		data := field.Copy(value.MapOf("tag", tag), report, "fun", "jid", "user", "return", "success")
		return []any{value.MapOf("tag", tag, "data", data)}, err
	case "runner_async":
		return startFunction(r, ops.Runner, command)
	case "wheel_async":
		return startFunction(r, ops.Wheel, command)
	case "local", "local_async", "local_batch", "local_subset":
		return executeLocal(r, name, command)
	default:
		return nil, refusal.Invalidf("Invalid client specified: '%.100s'", name)
	}
}

func callFunction(r *route.Request, table ops.Table, command *value.Map) (*value.Map, error) {
	request, err := functionRequest(table, command)
	if err != nil {
		return nil, err
	}
	return runner.Call(r.Ctx, r.Caller, request, &r.Held)
}

func startFunction(r *route.Request, table ops.Table, command *value.Map) ([]any, error) {
	request, err := functionRequest(table, command)
	if err != nil {
		return nil, err
	}
	jid, err := runner.Start(r.Ctx, r.Caller, request)
	return []any{value.MapOf("tag", table.Tag(jid), "jid", jid)}, err
}

func functionRequest(table ops.Table, command *value.Map) (runner.Request, error) {
	args, kwargs, err := field.TypeWords(value.AsList(command.Get("arg")))
	kwargs = kwargs.Copy()
	kwargs.Update(command.Map("kwarg"))
	loose := command.Copy()
	for _, name := range commandFields {
		loose.Delete(name)
	}
	return runner.Request{Table: table, Name: command.Text("fun"), Args: args, Kwargs: kwargs, Loose: loose}, err
}

func executeLocal(r *route.Request, kind string, command *value.Map) ([]any, error) {
	fields := command.Copy()
	fields.Set("async", kind == "local_async")
	if !fields.Has("subset") {
		fields.Set("subset", fields.Get("sub")) // its older name, which Jenkins's plugin sends
	}
	for owner, option := range map[string][2]string{"local_batch": {"batch", "10%"}, "local_subset": {"subset", "3"}} {
		if name, usual := option[0], option[1]; kind != owner {
			fields.Delete(name)
		} else if !value.Truth(fields.Get(name)) {
			fields.Set(name, usual)
		}
	}
	job, err := publish.Parse(fields)
	if err != nil {
		return nil, err
	}
	all, inTurn, full := &value.Map{}, []any{}, field.IsTrue(command.Get("full_return"))
	published := false
	err = r.Caller.Jobs().Run(r.Ctx, job, ops.Observer{
		Published: func(jid string, minions []string) error {
			published = true
			if job.Async {
				all = value.MapOf("jid", jid, "minions", minions)
			}
			return nil
		},
		Finished: func(o ops.Outcome) error {
			switch {
			case job.Async:
			case o.State == client.Missing && !published: // Salt answers a target that matches nobody with nothing
			case job.Batch == "":
				all.Set(o.Minion, localResult(r, o, full))
			case o.Result != nil:
				inTurn = append(inTurn, value.MapOf(o.Minion, o.Keep(&r.Held, func(result *value.Map) any { return result.Get("return") })))
			case o.State == client.Skipped:
				inTurn = append(inTurn, value.MapOf(o.Minion, client.NotSent(o.Reason)))
			case o.JID != "":
				inTurn = append(inTurn, value.MapOf(o.Minion, &value.Map{}))
			}
			return nil
		},
	})
	if job.Batch != "" {
		return inTurn, err
	}
	return []any{all}, err
}

func localResult(r *route.Request, o ops.Outcome, full bool) any {
	switch {
	case o.Reason != "":
		return resultOrFull(noReturn(client.NotSent(o.Reason)), full)
	case o.Result == nil:
		return resultOrFull(noReturn(client.NoReturn(o.JID, o.State)), full)
	}
	return o.Keep(&r.Held, func(result *value.Map) any {
		return resultOrFull(field.Copy(value.MapOf("ret", result.Get("return")), result, "out", "retcode", "jid"), full)
	})
}

func noReturn(text string) *value.Map {
	return value.MapOf("out", "no_return", "ret", text, "retcode", 1)
}

func resultOrFull(result *value.Map, full bool) any {
	if full {
		return result
	}
	return result.Get("ret")
}
