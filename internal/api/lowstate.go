package api

import (
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// saltClients are the ways in which a command can be carried out.
var saltClients = []string{"local", "local_async", "local_batch", "local_subset", "runner", "wheel"}

// envelopeFields of a command are never a function's arguments.
var envelopeFields = []string{
	"client", "fun", "arg", "kwarg", "token", "username", "password", "eauth", "tenant", "full_return", "timeout",
}

// executeAll carries out the body's commands in turn, each after admit has agreed to it.
func (r *request) executeAll(limit int64, admit func(chunk *value.Map) error) ([]any, error) {
	chunks, err := r.chunks(limit)
	if err != nil {
		return nil, err
	}
	var results []any
	for _, chunk := range chunks {
		if err := admit(chunk); err != nil {
			return nil, err
		}
		if err := r.recheck(); err != nil {
			return nil, err
		}
		some, err := r.execute(chunk)
		if err != nil {
			return nil, err
		}
		results = append(results, some...)
	}
	return results, nil
}

// execute carries out one command. Only a batch has other than one result.
func (r *request) execute(chunk *value.Map) ([]any, error) {
	switch name := chunk.Text("client"); name {
	case "runner":
		report, err := r.invokeChunk(runners(), chunk)
		if isTrue(chunk.Get("full_return")) {
			return []any{value.MapOf("data", report, "tag", "salt/run/"+report.Text("jid")+"/ret")}, err
		}
		return []any{report.Get("return")}, err
	case "wheel":
		report, err := r.invokeChunk(wheel(), chunk)
		tag := "salt/wheel/" + report.Text("jid")
		data := copyFields(value.MapOf("tag", tag), report, "fun", "jid", "user", "return", "success")
		return []any{value.MapOf("tag", tag, "data", data)}, err
	case "local", "local_async", "local_batch", "local_subset":
		return r.executeLocal(name, chunk)
	default:
		return nil, invalid("Invalid client specified: '%.100s'", name)
	}
}

func (r *request) invokeChunk(c client, chunk *value.Map) (*value.Map, error) {
	args, kwargs, err := typeWords(value.AsList(chunk.Get("arg")))
	if err != nil {
		return nil, err
	}
	kwargs = kwargs.Copy()
	kwargs.Update(chunk.Map("kwarg"))
	loose := chunk.Copy()
	for _, field := range envelopeFields {
		loose.Delete(field)
	}
	return r.invoke(c, chunk.Text("fun"), args, kwargs, loose)
}

func (r *request) executeLocal(client string, chunk *value.Map) ([]any, error) {
	fields := chunk.Copy()
	fields.Set("async", client == "local_async")
	for owner, field := range map[string][2]string{"local_batch": {"batch", "10%"}, "local_subset": {"subset", "3"}} {
		if name, usual := field[0], field[1]; client != owner {
			fields.Delete(name)
		} else if !value.Truth(fields.Get(name)) {
			fields.Set(name, usual)
		}
	}
	o, err := parseOrder(fields)
	if err != nil {
		return nil, err
	}
	all, inTurn, full := &value.Map{}, []any{}, isTrue(chunk.Get("full_return"))
	err = r.run(o, observer{
		published: func(jid string, minions []string) error {
			if o.async {
				all = value.MapOf("jid", jid, "minions", minions)
			}
			return nil
		},
		finished: func(jid string, outcome jobs.Outcome) error {
			switch {
			case o.batch == "" && outcome.Result == nil:
				all.Set(outcome.Minion, localResult(jid, outcome, full))
			case o.batch == "":
				all.Set(outcome.Minion, r.keepReturn(jid, outcome, func(result *value.Map) any {
					return localResult(jid, jobs.Outcome{Result: result}, full)
				}))
			case outcome.Result != nil:
				inTurn = append(inTurn, value.MapOf(outcome.Minion, r.keepReturn(jid, outcome, bareReturn)))
			case jid != "":
				inTurn = append(inTurn, value.MapOf(outcome.Minion, &value.Map{}))
			}
			return nil
		},
		omitted: func(left omission) error {
			if o.batch == "" && !o.async {
				all.Set(left.minion, resultOrFull(noReturn(NotSent(left.reason)), isTrue(chunk.Get("full_return"))))
			} else if !o.async && left.state == Skipped {
				inTurn = append(inTurn, value.MapOf(left.minion, NotSent(left.reason)))
			}
			return nil
		},
	})
	if o.batch != "" {
		return inTurn, err
	}
	return []any{all}, err
}

func localResult(jid string, outcome jobs.Outcome, full bool) any {
	result := noReturn(NoReturn(jid, outcome.State))
	if outcome.Result != nil {
		result = copyFields(value.MapOf("ret", outcome.Result.Get("return")), outcome.Result, "out", "retcode", "jid")
	}
	return resultOrFull(result, full)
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

// LookUp is Salt's advice on a job that is still running. Its id follows.
const LookUp = "The minions may not have all finished running and any remaining minions will return upon completion. " +
	"To look up the return data for this job later, run the following command:\n\nsalt-run jobs.lookup_jid "

// NoReturn gives Salt's words for a minion that has not returned, which scripts look for.
func NoReturn(jid string, state store.JobState) string {
	if state == store.Offline {
		return "Minion did not return. [Not connected]"
	}
	return "Minion did not return. [No response]\n" + LookUp + jid
}
