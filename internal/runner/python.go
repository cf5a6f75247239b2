package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/pyworker"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/value"
)

// preparePython returns the call of a runner that only the worker may have.
func preparePython(caller *ops.Caller, r Request, follower *follower) (prepared, error) {
	args, kwargs := splitKeywords(r)
	if i := slices.IndexFunc(kwargs.Keys(), func(key any) bool { return !isPublicKeyword(key) }); i >= 0 {
		return prepared{}, refusal.Invalidf("%.100s: %.100s cannot be an argument", r.Name, value.Repr(kwargs.Keys()[i]))
	}
	body := func(i ops.Invocation) (any, error) {
		if slices.Contains(aboutSaltMaster, r.Name) {
			return nil, refusal.Invalidf("'%s' is not available: it works on salt-master's own folders, which this master does not have.", r.Name)
		}
		if slices.Contains(steerOrchestration, r.Name) {
			if _, err := i.History().Stoppable(steeredJID(args, kwargs)); err != nil {
				return nil, err
			}
		}
		pool, script, err := i.Python(r.Name)
		if err != nil {
			return nil, err
		}
		minion := ""
		if script.Kind == ops.Minion {
			minion = script.Name
		}
		s := &session{script: script, job: i.Job, follower: follower, nested: r.nested + 1}
		call := pyworker.Call{Handler: "runner.run", Answer: s.answer, Depth: caller.Depth, Args: value.MapOf(
			"fun", r.Name, "args", args, "kwargs", kwargs, "loose", r.Loose.Keys(), "jid", i.JID, "user", script.Name,
			"minion", minion, "native", Names(ops.Runner),
		)}
		if i.Job != nil {
			call.Long, call.Depth = true, r.nested
		}
		answer, err := pool.Call(i.Context(), call)
		s.streams.wait()
		return pythonResult(r, answer, err, minion == "")
	}
	// Minions and pillars call runners in their thousands, for small answers that are often secrets.
	stored := !caller.InPillar() && (caller.Kind != ops.Minion || strings.HasPrefix(r.Name, "state."))
	return prepared{function: ops.Function{Table: r.Table, Name: r.Name, Args: args}, given: kwargs, body: body, stored: stored}, nil
}

// aboutSaltMaster are Salt's runners that would take the worker's folders for the master's, and so give a wrong answer.
var aboutSaltMaster = strings.Fields(`cache.migrate fileserver.lock manage.key_regen pki.migrate_to_mmap pki.status
	resource.list_grains resource.refresh resource.show_grains cluster.members cluster.rings cluster.routes cluster.sync_roots
	cluster.ring_info cluster.ring_create cluster.ring_destroy cluster.ring_set cluster.route_set cluster.route_clear
	cluster.shed_unowned cluster.shed_unowned_all cluster.shed_status cluster.collect_from_peers cluster.migrate_jobs_to_cache`)

// steerOrchestration are Salt's runners that pause or end a running orchestration, by a file that all workers read.
var steerOrchestration = strings.Fields(`state.pause state.set_pause state.resume state.rm_pause state.soft_kill`)

func steeredJID(args []any, kwargs *value.Map) string {
	if len(args) > 0 {
		return value.Str(args[0])
	}
	return value.Str(kwargs.Get("jid"))
}

// splitKeywords takes each NAME=VALUE among the positional arguments for a keyword, as the rules of rights do.
func splitKeywords(r Request) (args []any, kwargs *value.Map) {
	args, kwargs = []any{}, &value.Map{}
	for _, arg := range r.Args {
		if raw, isBytes := arg.([]byte); isBytes {
			arg = string(raw)
		}
		word, _ := arg.(string)
		plain, named := jobarg.Split([]any{arg})
		if name, text, isKeyword := jobarg.Keyword(word); isKeyword {
			plain, named = nil, value.MapOf(name, jobarg.Type(text))
		}
		args = append(args, plain...)
		kwargs.Update(named)
	}
	kwargs.Update(r.Kwargs)
	kwargs.Update(r.Loose)
	return args, kwargs
}

// isPublicKeyword refuses names such as __pub_user, which runners believe to come from the master.
func isPublicKeyword(key any) bool {
	name, isText := key.(string)
	return isText && !strings.HasPrefix(name, "__")
}

// pythonResult turns what the handler runner.run gives into the result of a body.
func pythonResult(r Request, answer any, err error, withTraceback bool) (any, error) {
	fields, _ := answer.(*value.Map)
	raised, isException := errors.AsType[*pyworker.Error](err)
	switch {
	case errors.Is(err, pyworker.ErrFailed) && !isException:
		return nil, refusal.New(refusal.Unavailable, "%w", err)
	case isException && withTraceback:
		return ops.Unsuccessful{Return: fmt.Sprintf("Exception occurred in runner %s: %s", r.Name, raised.Traceback), Retcode: 1}, nil
	case isException:
		return ops.Unsuccessful{Return: fmt.Sprintf("Exception occurred in runner %s: %s", r.Name, raised.Message), Retcode: 1}, nil
	case err != nil:
		return nil, err
	case fields.Has("unknown"):
		return nil, notAvailable(r, fields.Text("unknown"))
	case fields.Has("misuse"):
		return nil, refusal.Invalidf("%s: %.1000s", r.Name, fields.Text("misuse"))
	case !value.Truth(fields.Get("success")):
		return ops.Unsuccessful{Return: fields.Get("return")}, nil
	}
	return fields.Get("return"), nil
}

// PillarCallbacks returns what answers the Python in a minion's pillar, which is inside depth renders.
func PillarCallbacks(service *ops.Service, h *tenant.Handle, minion string, depth int) func(context.Context, string, *value.Map) (any, error) {
	return (&session{script: service.PillarScript(h, minion, depth)}).answer
}

// A session answers the callbacks of one runner, or of one pillar. It is safe for concurrent use.
type session struct {
	script   ops.Script
	job      *jobs.Call // nil unless the runner is a stored job
	follower *follower  // nil in a pillar
	nested   int        // how many runners in Python it is inside, its own included
	streams  streams
}

// answer has the Go side of python/strait_worker/master. Nothing in args is trusted.
func (s *session) answer(ctx context.Context, name string, args *value.Map) (any, error) {
	switch name {
	case "jobs.run":
		return s.runJob(ctx, args.Map("job"), int(args.Int("step")))
	case "jobs.returns":
		return s.jobReturns(ctx, args.Text("jid"))
	case "functions.call":
		return s.callFunction(ctx, args)
	case "events.listen":
		return s.listen(ctx)
	case "events.fire":
		return nil, s.fire(ctx, args.Text("tag"), args.Map("data"))
	case "stream.read":
		return s.streams.read(ctx, args)
	case "stream.close":
		s.streams.close(args.Int("stream"))
		return nil, nil
	case "steps.begin":
		ordinal, err := s.beginStep(ctx, jobs.Step{ID: args.Text("id"), Fun: args.Text("fun"), Name: args.Text("name")})
		return int64(ordinal), err
	case "steps.end":
		return nil, s.endState(ctx, args)
	case "print":
		s.follower.tell(value.MapOf("text", args.Text("text")))
		return nil, nil
	default:
		return answerFromCaches(ctx, s.script, name, args)
	}
}
