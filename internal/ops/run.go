package ops

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/store"
	"strait/internal/value"
)

// Jobs are the operations on jobs.
type Jobs struct{ caller *Caller }

// Jobs returns the operations on jobs.
func (c *Caller) Jobs() Jobs { return Jobs{c} }

// Preview returns the minions that a target matches, and those that a job for it would leave out.
func (j Jobs) Preview(ctx context.Context, s fleet.Selector) (minions []string, omitted []Outcome, err error) {
	op, err := j.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, nil, err
	}
	if minions, omitted, err = op.resolveAll(s); err == nil {
		minions, err = op.inReach(minions)
	}
	return minions, omitted, err
}

// An Observer hears how a job goes. Either function may end that with an error.
type Observer struct {
	// Published is called once or, in a batch that is not async, for each group of minions.
	Published func(jid string, minions []string) error
	// Finished is called once for each minion. Of an async job, it hears only of those that are left out.
	Finished func(Outcome) error
}

func (o Observer) finishAll(outcomes []Outcome) error {
	for _, outcome := range outcomes {
		if err := o.Finished(outcome); err != nil {
			return err
		}
	}
	return nil
}

// Run resolves and authorises a job, and carries it out. It is the only way from a caller's function to a minion.
func (j Jobs) Run(ctx context.Context, job publish.Call, observer Observer) error {
	op, err := j.caller.begin(ctx, anyCaller)
	if err != nil {
		return err
	}
	calls, err := job.Functions()
	if err != nil {
		return err
	}
	if job.JID != "" {
		if job.Serial, err = jobs.ChosenSerial(ctx, job.JID, time.Duration(*op.tenant.Config().KeepJobs)); err != nil {
			return err
		}
	}
	return (&run{op, job, calls, observer}).start()
}

// A run is a job that is being carried out.
type run struct {
	op       *operation
	job      publish.Call
	calls    []acl.Call
	observer Observer
}

func (r *run) start() error {
	job := &r.job
	if err := r.authorize(nil); err != nil { // before the work of resolving
		return err
	}
	minions, omitted, err := r.op.resolveAll(job.Selector)
	if err == nil {
		err = r.authorize(minions)
	}
	if err == nil && (job.Subset > 0 || job.Batch != "") { // the job follows only after a while
		job.Keys = r.op.services.Fleet.AcceptedKeys(minions)
	}
	if err == nil && job.Subset > 0 {
		minions, err = r.pickSubset(minions)
		job.Selector, omitted = publish.ListOf(minions), nil
	}
	if err == nil && (job.Batch != "" || len(minions) == 0) {
		err = r.observer.finishAll(omitted)
	}
	switch {
	case err != nil || len(minions) == 0:
		return err
	case job.Batch != "":
		return r.runBatch(minions)
	}
	jid, outcomes, err := r.op.publish(*job, minions)
	if err == nil {
		err = r.observer.Published(jid, minions)
	}
	if err == nil {
		err = r.observer.finishAll(omitted)
	}
	if err != nil || job.Async {
		return err
	}
	return Each(outcomes, r.observer.Finished)
}

// Each calls f for each item, until either the sequence or f gives an error.
func Each[T any](items iter.Seq2[T, error], f func(T) error) error {
	for item, err := range items {
		if err == nil {
			err = f(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// authorize refuses the job unless each of its functions may run on each of the minions. It names none of them.
func (r *run) authorize(minions []string) error {
	what, err := r.beyondRights(minions)
	if err == nil && what != "" {
		err = r.op.forbid("%s may not %s on the target %.200s", r.op.who.Principal, what, value.Str(r.job.Target))
	}
	return err
}

// beyondRights says what the job does on some of the minions that the caller may not, or nothing.
func (r *run) beyondRights(minions []string) (what string, err error) {
	rights := r.op.who.rights
	var last acl.Scope // a compound job's functions mostly have the same
	exceeds := func(scope acl.Scope) bool {
		if len(scope.Targets) > 0 && !last.All && slices.Equal(scope.Targets, last.Targets) {
			return false
		}
		var inside []string
		inside, err = r.op.within(scope, minions)
		last = scope
		return err != nil || scope.Empty() || len(inside) < len(minions)
	}
	for _, call := range r.calls {
		if exceeds(rights.Where(call)) {
			return fmt.Sprintf("make this call of %.100s", call.Fun), err
		}
	}
	i := slices.IndexFunc(publish.PrivilegedFields, func(f string) bool { return value.Truth(r.job.Extra.Get(f)) })
	if i >= 0 && exceeds(rights.Unbounded()) {
		return "give " + publish.PrivilegedFields[i], err
	}
	return "", nil
}

// pickSubset returns random minions that answer and have the job's functions. Salt asks the whole target for its
// functions; we ask as few as may do, the connected ones first.
func (r *run) pickSubset(minions []string) (picked []string, err error) {
	present, err := r.op.services.Fleet.Present(r.op.ctx)
	if err != nil {
		return nil, err
	}
	rand.Shuffle(len(minions), func(i, j int) { minions[i], minions[j] = minions[j], minions[i] })
	connected := 0
	for i, id := range minions {
		if _, ok := present[id]; ok {
			minions[connected], minions[i] = id, minions[connected]
			connected++
		}
	}
	for size := r.job.Subset; err == nil && len(minions) > 0 && len(picked) < r.job.Subset; size *= 2 {
		some := minions[:min(size, len(minions))]
		minions = minions[len(some):]
		like := publish.Call{Selector: publish.ListOf(some), Timeout: r.job.Timeout, Gather: r.job.Gather}
		err = r.op.ask("sys.list_functions", like, some, func(answer Outcome) {
			able := len(picked) < r.job.Subset
			for _, call := range r.calls {
				able = able && slices.ContainsFunc(answer.Result.List("return"), func(fun any) bool { return value.Equal(fun, call.Fun) })
			}
			if able {
				picked = append(picked, answer.Minion)
			}
		})
	}
	return picked, err
}

// publish starts a job in the caller's name. The tenant refuses one that is over its quota, and audits the rest.
func (op *operation) publish(call publish.Call, minions []string) (jid string, outcomes iter.Seq2[Outcome, error], err error) {
	job, err := op.start(call, func(call publish.Call) (jobs.Job, error) { return op.services.Publisher.Start(op.ctx, call, minions) })
	jid = jobs.JID(job.Serial)
	return jid, func(yield func(Outcome, error) bool) {
		for o, err := range op.services.Jobs.Collect(op.ctx, job) {
			if !yield(Outcome{Minion: o.Minion, State: client.JobState(o.State), JID: jid, Result: op.redactPillar(o.Result), op: op}, err) {
				return
			}
		}
	}, err
}

// start has a call stored as the caller's own.
func (op *operation) start(call publish.Call, storeCall func(publish.Call) (jobs.Job, error)) (job jobs.Job, err error) {
	call.User, call.Cause = op.who.Actor(), op.who.Cause
	err = op.who.alongside.storeJob(func(alongside func(*store.Tx) error) (err error) {
		call.Alongside = alongside
		job, err = storeCall(call)
		return err
	})
	return job, err
}

// ask runs a harmless function of the master's choosing, such as test.ping, with the target and the times of like.
func (op *operation) ask(fun string, like publish.Call, minions []string, each func(Outcome)) error {
	if len(minions) == 0 {
		return nil
	}
	asking, who := *op, *op.who
	asking.who, who.alongside = &who, nil // which belongs with the caller's own job
	_, outcomes, err := asking.publish(publish.Call{Selector: like.Selector, Fun: fun, Arg: []any{}, Timeout: like.Timeout, Gather: like.Gather}, minions)
	if err != nil {
		return err
	}
	return Each(outcomes, func(outcome Outcome) error {
		each(outcome)
		return nil
	})
}

// ping sorts minions into those that answer and those that do not.
func (op *operation) ping(like publish.Call, minions []string) (up, down []string, err error) {
	err = op.ask("test.ping", like, minions, func(answer Outcome) {
		if answer.Result != nil {
			up = append(up, answer.Minion)
		} else {
			down = append(down, answer.Minion)
		}
	})
	slices.Sort(up)
	slices.Sort(down)
	return up, down, err
}
