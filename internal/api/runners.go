package api

import (
	"cmp"
	"slices"

	"strait/internal/api/route"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/runner"
	"strait/internal/value"
	"strait/internal/wire"
)

// callRunner takes {arg, kwarg}, and answers {return}. With parts=true in the query, it streams that in parts. With
// async in the body, it starts the runner as a job, and answers {jid, tag} at once. With progress=true in the query, the
// stream begins with a {progress} for all that a runner in Python tells while it runs.
func callRunner(r *route.Request, fields *value.Map) (any, error) {
	args, kwargs := jobarg.Split(jobarg.Join(value.AsList(fields.Get("arg")), fields.Map("kwarg")))
	request := runner.Request{Table: ops.Runner, Name: r.Path("fun"), Args: args, Kwargs: kwargs}
	if field.IsTrue(fields.Get("async")) {
		jid, err := runner.Start(r.Ctx, r.Caller, request)
		return value.MapOf("jid", jid, "tag", ops.Runner.Tag(jid)), err
	}
	if field.IsTrue(r.Query("progress")) {
		return route.Stream(func(send func(*value.Map) error) error {
			request.Progress = func(progress *value.Map) error { return send(value.MapOf("progress", progress)) }
			report, err := runner.Call(r.Ctx, r.Caller, request, &r.Held)
			if err != nil {
				return err
			}
			return inParts(report)(send)
		}), nil
	}
	report, err := runner.Call(r.Ctx, r.Caller, request, &r.Held)
	if field.IsTrue(r.Query("parts")) {
		return inParts(report), err
	}
	return report, err
}

// maxStepsPerPage is how many steps are listed at once.
const maxStepsPerPage = 1000

// listSteps takes offset and limit, and answers {total, steps} for a job that runs on the master.
func listSteps(r *route.Request) (*value.Map, error) {
	offset, errOffset := r.WholeNumber("offset", 0, 0, 1e9)
	limit, errLimit := r.WholeNumber("limit", maxStepsPerPage, 1, maxStepsPerPage)
	if err := cmp.Or(errOffset, errLimit); err != nil {
		return nil, err
	}
	steps, err := r.Caller.Jobs().Steps(r.Ctx, r.Path("jid"))
	if err != nil {
		return nil, err
	}
	page, total := []any{}, 0
	err = ops.Each(steps, func(step *value.Map) error {
		if total++; total > offset && len(page) < limit {
			page = append(page, step)
		}
		return nil
	})
	return value.MapOf("total", total, "steps", page), err
}

// inParts streams an answer with nil for each deferred value, and then {path, packed} for each of those.
func inParts(answer *value.Map) route.Stream {
	return func(send func(*value.Map) error) error {
		var parts []answerPart
		if err := send(takeParts(answer, nil, &parts)); err != nil {
			return err
		}
		for _, part := range parts {
			v, err := part.load()
			if err == nil {
				err = send(value.MapOf("path", part.path, "packed", wire.Marshal(v)))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

type answerPart struct {
	path []any // of keys
	load value.Deferred
}

func takeParts(m *value.Map, path []any, parts *[]answerPart) *value.Map {
	m = m.Copy()
	for key, item := range m.All() {
		if load, ok := item.(value.Deferred); ok {
			*parts = append(*parts, answerPart{append(slices.Clip(path), key), load})
			m.Set(key, nil)
		} else if inner, ok := item.(*value.Map); ok && value.HoldsDeferred(inner) {
			m.Set(key, takeParts(inner, append(slices.Clip(path), key), parts))
		}
	}
	return m
}
