package fileserver

import (
	"context"
	"slices"

	"strait/internal/pyworker"
	"strait/internal/top"
	"strait/internal/value"
)

// externalTops returns what the modules of master_tops give the minion, in the environments that it may see. They get
// its opts with the proven id and the trusted grains.
func (r *request) externalTops(ctx context.Context, opts *value.Map) ([]*top.Entry, error) {
	if len(r.cfg.MasterTops) == 0 {
		return nil, nil
	}
	minion, err := r.wholeTarget(ctx)
	if err != nil {
		return nil, err
	}
	opts = opts.Copy()
	opts.Set("id", minion.ID)
	opts.Set("grains", minion.Grains.Copy())
	call := pyworker.Call{Handler: "tops.match", Args: value.MapOf("minion_opts", opts)}
	if r.minion.AnswerPython != nil {
		call.Answer = r.minion.AnswerPython()
	}
	answer, err := r.options.Python.Call(ctx, call)
	if err != nil {
		return nil, &top.Error{Place: top.ExternalPlace, Err: err}
	}
	entries, err := top.External(minion.ID, answer)
	if err != nil {
		return nil, err
	}
	snapshot, err := r.Snapshot()
	if err != nil {
		return nil, err
	}
	sight := &topSight{request: r, visible: map[string]bool{}}
	entries = slices.DeleteFunc(entries, func(e *top.Entry) bool { return snapshot.Env(e.Env) != nil && !sight.mayUse(ctx, e.Env) })
	return entries, sight.failure
}

// addExternal adds the states of master_tops to those of the top files, as a minion does if it has read those itself.
func addExternal(states *value.Map, external []*top.Entry, first bool) *value.Map {
	for _, entry := range external {
		names := []any{}
		for _, ref := range entry.SLS {
			names = append(names, ref.Name)
		}
		added := value.MapOf(entry.Env, names)
		if first {
			states = value.Merge(added, states, value.Recurse, true)
		} else {
			states = value.Merge(states, added, value.Recurse, true)
		}
	}
	return states
}
