package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// passedOn lists the fields of a job that reach the minion as the caller gave them.
var passedOn = []string{"ret", "ret_config", "ret_kwargs", "metadata", "module_executors", "executor_opts", "start_event"}

// A Call is a job to be published.
type Call struct {
	Selector
	// Fun is a function's name and Arg its arguments or, in a compound job, each is a list with one for each function.
	Fun any
	Arg []any
	// Extra may have Salt's ret, ret_config, ret_kwargs, metadata, module_executors, executor_opts and start_event.
	Extra *value.Map
	User  string
	Peer  string // the minion that asks, if it is one
	// Keys, if set, is what AcceptedKeys returned when the minions were chosen. If one of them has another key by now, no job
	// starts, and the error wraps a jobs.KeysChanged.
	Keys map[string]string
	// Timeout and Gather are the tenant's timeout and gather_job_timeout, if zero.
	Timeout, Gather time.Duration
}

// Publish starts a job on the given minions, which the caller has resolved from the call's selector, and authorised.
// Its outcomes come from the service that Jobs returns.
func (t *Tenant) Publish(ctx context.Context, call Call, minions []string) (jobs.Job, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return jobs.Job{}, err
	}
	if err := l.checkQuota(1); err != nil {
		return jobs.Job{}, err
	}
	if err := t.server.store.CheckSpace(ctx); err != nil {
		return jobs.Job{}, err
	}
	if !value.Truth(call.Fun) || len(minions) == 0 {
		return jobs.Job{}, invalidf("a job needs a function, and a minion to run it")
	}
	kind := cmp.Or(call.Kind, "glob")
	load := value.MapOf("fun", call.Fun, "arg", call.Arg, "tgt", call.Target, "tgt_type", kind, "user", call.User)
	if call.Peer != "" {
		load.Set("id", call.Peer) // the function gets it as __pub_id
	}
	for _, field := range passedOn {
		if v := call.Extra.Get(field); value.Truth(v) {
			load.Set(field, v)
		}
	}
	// Jobs go out in order, so one that cannot be read back would hold up all that follow.
	if _, err := wire.Unmarshal(wire.Marshal(load)); err != nil {
		return jobs.Job{}, invalidf("the job cannot be sent: %w", err)
	}
	c, minions := t.Config(), slices.Compact(slices.Sorted(slices.Values(minions)))
	job, err := l.jobs.Start(ctx, jobs.Request{
		Load: load, Minions: minions, Keys: call.Keys, Peer: call.Peer, Connecting: l.anyConnecting(minions),
		Timeout: cmp.Or(call.Timeout, time.Duration(c.Timeout)), Gather: cmp.Or(call.Gather, time.Duration(c.GatherTimeout)),
		// The arguments may be secrets, so the audit log does without them.
		Audit: &store.Record{Actor: call.User, Action: "job.run", Detail: fmt.Sprintf("%s on %d minions, by the %s target %.200s",
			value.Str(call.Fun), len(minions), kind, value.Str(call.Target))},
	})
	if _, changed := errors.AsType[jobs.KeysChanged](err); changed {
		err = invalidf("%w", err)
	}
	return job, err
}

// AcceptedKeys returns the public keys of those of ids that are accepted.
func (t *Tenant) AcceptedKeys(ctx context.Context, ids []string) (map[string]string, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	keys := make(map[string]string, len(ids))
	for _, id := range ids {
		if m := l.roster.Lookup(id); m.Accepted() {
			keys[id] = m.PublicKey
		}
	}
	return keys, nil
}

// Jobs returns the tenant's job service.
func (t *Tenant) Jobs(ctx context.Context) (*jobs.Service, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	return l.jobs, nil
}
