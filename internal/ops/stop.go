package ops

import (
	"context"
	"errors"

	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

// stopJob is the runner whose right it takes to stop a job of somebody else's.
var stopJob = Function{Table: Runner, Name: "batch.stop", Params: []string{"jid", "kill"}}

// Stop is [History.Stop].
func (j Jobs) Stop(ctx context.Context, jid string, kill bool) error {
	op, err := j.caller.begin(ctx, anyCaller)
	if err != nil {
		return err
	}
	return History{op, !stopJob.allows(op.who.Principal, value.MapOf("jid", jid)) && !listJobs.allows(op.who.Principal, nil)}.Stop(jid, kill)
}

// Stoppable returns a job if the caller may stop it: one that it has started or, with the right to batch.stop, one that it sees all of.
func (h History) Stoppable(jid string) (*StoredJob, error) {
	op := h.op
	job, err := h.Job(jid)
	if err == nil && job.User != op.who.Actor() && (job.narrowed || !stopJob.allows(op.who.Principal, value.MapOf("jid", jid))) {
		return nil, op.forbid("%s may not stop this job of another user's", op.who.Principal)
	}
	return job, err
}

// Stop lets a batch or a runner start nothing more. With kill, it also runs saltutil.kill_job, in the caller's name, on the minions
// that are at work.
func (h History) Stop(jid string, kill bool) error {
	op := h.op
	job, err := h.Stoppable(jid)
	switch {
	case err != nil:
		return err
	case job.OnMaster:
		return h.stopCall(job.Started.UnixMicro(), kill)
	case job.Batch == "":
		return refusal.Invalidf("the job %s has been sent to all its minions; saltutil.kill_job ends it there", jid)
	}
	err = op.services.Jobs.StopBatch(op.ctx, job.Started.UnixMicro(), op.who.Actor())
	if !kill || err != nil && !errors.Is(err, jobs.ErrEnded) {
		return err
	}
	killed, errKill := h.kill(jid)
	if refusal.Is(errKill, refusal.NotAllowed) {
		return refusal.New(refusal.NotAllowed, "the batch starts no more minions, but its job was not killed: %s", refusal.Of(errKill).Text)
	}
	if errKill != nil || killed {
		return errKill
	}
	return err
}

// kill ends a job on the minions that are at work on it, and reports whether there were any.
func (h History) kill(jid string) (bool, error) {
	job, err := h.Job(jid)
	if err != nil {
		return false, err
	}
	var atWork []string
	for _, outcome := range job.Minions {
		if outcome.State == client.Sent {
			atWork = append(atWork, outcome.Minion)
		}
	}
	if len(atWork) == 0 {
		return false, nil
	}
	call := publish.Call{Selector: publish.ListOf(atWork), Fun: "saltutil.kill_job", Arg: []any{jid}, Async: true}
	return true, Invocation{op: h.op}.RunJob(call, func(Outcome) {})
}
