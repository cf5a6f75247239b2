package ops

import (
	"context"
	"iter"

	"strait/internal/acl"
	"strait/internal/fleet"
	"strait/internal/highstate"
	"strait/internal/publish"
)

const highstatesAtOnce = 256

// Highstates are the last highstates of some minions, within an operation that has begun.
type Highstates struct {
	op  *operation
	ids []string // sorted
}

// highstateScope has the minions whose highstates a principal would see as jobs: see [History.jobScopes].
func highstateScope(who Principal) (scope acl.Scope) {
	if who.rights.Observer() {
		return who.rights.Reach()
	}
	return who.rights.Where(acl.Call{Fun: "state.apply"}).Or(who.rights.Where(acl.Call{Fun: "state.highstate"}))
}

// seesHighstates needs the right to list jobs, since they are the results of other users' jobs.
func seesHighstates(who Principal) bool {
	return listJobs.allows(who, nil) && !highstateScope(who).Empty()
}

// Highstates returns those of all the minions whose highstates the caller may see.
func (f Fleet) Highstates(ctx context.Context) (Highstates, error) {
	op, err := f.caller.begin(ctx, mayCall(listJobs, nil))
	if err != nil {
		return Highstates{}, err
	}
	return Invocation{op: op}.Highstates(publish.EveryMinion)
}

// Highstates returns those of the minions that a target matches, and whose highstates the caller may see.
func (i Invocation) Highstates(s fleet.Selector) (Highstates, error) {
	scope := highstateScope(i.op.who.Principal)
	if scope.Empty() {
		return Highstates{}, i.op.forbid("a user who may run jobs sees highstates only where it may run state.apply")
	}
	ids, err := i.op.resolve(s)
	if err == nil {
		ids, err = i.op.within(scope, ids)
	}
	return Highstates{i.op, ids}, err
}

// Count counts the minions by verdict.
func (h Highstates) Count() (highstate.Counts, error) {
	return h.op.services.Highstates.Count(h.op.ctx, h.ids)
}

// Failing returns the states that fail on the most minions.
func (h Highstates) Failing(limit int) (highstate.Report, error) {
	return h.op.services.Highstates.Failing(h.op.ctx, h.ids, limit)
}

// having returns the minions that have one of some verdicts, in the order of those and then by id.
func (h Highstates) having(verdicts []highstate.Verdict) (ids []string, err error) {
	byVerdict, err := h.op.services.Highstates.ByVerdict(h.op.ctx, h.ids)
	for _, verdict := range verdicts {
		ids = append(ids, byVerdict[verdict]...)
	}
	return ids, err
}

// Page returns some of the highstates that have one of some verdicts, and how many there are.
func (h Highstates) Page(verdicts []highstate.Verdict, offset, limit int) (runs []highstate.Run, total int, err error) {
	ids, err := h.having(verdicts)
	if err != nil {
		return nil, 0, err
	}
	rest := ids[min(offset, len(ids)):]
	runs, err = h.op.services.Highstates.Last(h.op.ctx, rest[:min(limit, len(rest))])
	return runs, len(ids), err
}

// All yields the highstates that have one of some verdicts. It reads a few at a time.
func (h Highstates) All(verdicts []highstate.Verdict) iter.Seq2[highstate.Run, error] {
	return func(yield func(highstate.Run, error) bool) {
		ids, err := h.having(verdicts)
		for ; err == nil && len(ids) > 0; ids = ids[min(len(ids), highstatesAtOnce):] {
			var runs []highstate.Run
			runs, err = h.op.services.Highstates.Last(h.op.ctx, ids[:min(len(ids), highstatesAtOnce)])
			for _, run := range runs {
				if !yield(run, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(highstate.Run{}, err)
		}
	}
}
