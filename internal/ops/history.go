package ops

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/fleet"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// probeFun is how the master asks whether a job still runs.
const probeFun = "saltutil.find_job"

// Reading jobs needs the rights to these runners, whichever front end asks.
var (
	listJobs = Function{Table: Runner, Name: "jobs.list_jobs"}
	showJob  = Function{Table: Runner, Name: "jobs.list_job", Params: []string{"jid"}}
)

// List is [History.Jobs].
func (j Jobs) List(ctx context.Context, q JobQuery) (iter.Seq2[*StoredJob, error], error) {
	op, err := j.caller.begin(ctx, mayCall(listJobs, nil))
	return History{op: op}.Jobs(q), err
}

// Find is [History.Job].
func (j Jobs) Find(ctx context.Context, jid string) (*StoredJob, error) {
	op, err := j.caller.begin(ctx, mayCall(showJob, value.MapOf("jid", jid)))
	if err != nil {
		return nil, err
	}
	return History{op: op}.Job(jid)
}

// Visible returns the jobs that any user may follow: all if it may list jobs, and otherwise its own.
func (j Jobs) Visible(ctx context.Context) (History, error) {
	op, err := j.caller.begin(ctx, anyCaller)
	if err != nil {
		return History{}, err
	}
	return History{op, !listJobs.allows(op.who.Principal, nil)}, nil
}

// seesActivity needs more than the list of jobs does, since the counts are of all jobs on all minions.
func seesActivity(who Principal) bool {
	return listJobs.allows(who, nil) && (who.rights.Unbounded().All || who.rights.Observer() && who.rights.Reach().All)
}

// Activity counts jobs in n periods of one length. The last period is the present one.
func (j Jobs) Activity(ctx context.Context, length time.Duration, n int) ([]client.Period, error) {
	op, err := j.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	if !seesActivity(op.who.Principal) {
		return nil, op.forbid("this needs the right to see every job on every minion")
	}
	start := time.Now().UTC().Truncate(length).Add(-time.Duration(n-1) * length)
	rows, err := op.rows().Activity(ctx, start, length, n, probeFun)
	periods := make([]client.Period, len(rows))
	for i, row := range rows {
		periods[i] = client.Period(row)
	}
	return periods, err
}

// A History is a tenant's stored jobs, within an operation that has begun.
type History struct {
	op      *operation
	onlyOwn bool
}

// Job refuses a job that the caller may not see as it does one that does not exist, with refusal.NotFound.
func (h History) Job(jid string) (job *StoredJob, err error) {
	row, err := h.row(jid)
	if err == nil {
		job, err = h.narrow(row, true)
	}
	if job == nil && ignoreNotFound(err) == nil {
		return nil, refusal.New(refusal.NotFound, "the job %.40q is %w", jid, store.ErrNotFound)
	}
	return job, err
}

// Running returns the job that a minion says it is at work on, or nil if the caller may not see it. One that the master
// never had, from a schedule, is given by the minion's word.
func (h History) Running(minion string, process *value.Map) (*StoredJob, error) {
	if visible, err := h.visible(process, []string{minion}); len(visible) == 0 {
		return nil, err
	}
	job, err := h.Job(process.Text("jid"))
	if errors.Is(err, store.ErrNotFound) {
		serial, _ := jobs.Serial(process.Text("jid")) // a minion may make one up
		return h.stored(store.Job{Serial: serial, Load: process}), nil
	}
	return job, err
}

func (h History) row(jid string) (store.Job, error) {
	serial, err := jobs.Serial(jid)
	if err != nil {
		return store.Job{}, err
	}
	return h.op.rows().Job(h.op.ctx, serial)
}

// jobScopes returns the scopes that a minion must be in, every one, for the caller to see its part in a job. A user sees
// what it could have run itself. An observer sees all in its reach, but pillar only with that right.
func (h History) jobScopes(load *value.Map) []acl.Scope {
	rights := h.op.who.rights
	calls, err := acl.Calls(load.Get("fun"), load.List("arg"))
	if err != nil || load.Text("fun") == jobs.LeftOut || load.Text("arg") == jobs.LeftOut { // a minion's own job may have any shape
		return []acl.Scope{rights.Unbounded()}
	}
	scopes := make([]acl.Scope, len(calls))
	for i, call := range calls {
		switch {
		case !rights.Observer():
			scopes[i] = rights.Where(call)
		case !listJobs.allows(h.op.who.Principal, nil) && !rights.Holds(acl.Events).All:
		case jobarg.ShowsPillar(call.Fun):
			scopes[i] = rights.Holds(acl.Pillar)
		default:
			scopes[i] = rights.Reach()
		}
	}
	return scopes
}

// visible returns those of a job's minions whose part in it the caller may see.
func (h History) visible(load *value.Map, minions []string) (_ []string, err error) {
	for _, scope := range h.jobScopes(load) {
		if minions, err = h.op.within(scope, minions); err != nil {
			return nil, err
		}
	}
	return minions, nil
}

// narrow returns as much of a job as the caller may see, or nil.
func (h History) narrow(row store.Job, withMinions bool) (*StoredJob, error) {
	if jobs.IsCall(row.Load) {
		return h.narrowCall(row)
	}
	scopes := h.jobScopes(row.Load)
	if slices.ContainsFunc(scopes, acl.Scope.Empty) || h.onlyOwn && row.Load.Text("user") != h.op.who.Actor() {
		return nil, nil
	}
	job := h.stored(row)
	if !withMinions && !slices.ContainsFunc(scopes, func(s acl.Scope) bool { return !s.All }) {
		return job, nil
	}
	if err := job.readMinions(); err != nil {
		return nil, err
	}
	ids, err := h.visible(row.Load, idsOf(job.Minions))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if len(ids) < len(job.Minions) { // the target itself may name the others
		job.Minions, job.narrowed = only(job.Minions, ids), true
		job.Selector = publish.ListOf(ids)
	}
	return job, nil
}

func (h History) stored(row store.Job) *StoredJob {
	load := h.op.redactPillar(row.Load)
	job := &StoredJob{JID: jobs.JID(row.Serial), Started: time.UnixMicro(row.Serial).UTC(), Held: time.Now().Before(row.HoldUntil), op: h.op}
	job.Selector = fleet.Selector{Target: load.Get("tgt"), Kind: load.Text("tgt_type")}
	job.Fun, job.Arg, job.User = load.Get("fun"), value.AsList(load.Get("arg")), load.Text("user")
	job.OnMaster, job.Cause = jobs.IsCall(load), jobs.CauseOf(load)
	job.Extra, job.Options = field.Copy(&value.Map{}, load, "metadata"), publish.OptionsIn(load)
	if plan, isBatch := jobs.PlanOf(load); isBatch {
		job.Batch, job.BatchWait, job.FailHard, job.batchSize = plan.Asked, plan.Wait, plan.FailHard, plan.Size
	}
	return job
}

// A StoredJob is as much of a job as the caller may see.
type StoredJob struct {
	publish.Call
	JID     string
	Started time.Time
	Held    bool      // it still waits for minions that are offline
	Minions []Outcome // without their results
	Part    Outcome   // of the minion that a [JobQuery] names, without its result
	Options []string  // see [publish.OptionsIn]
	// OnMaster says that it is a runner or a function of the wheel. Its one minion is [jobs.MasterID].
	OnMaster bool

	op        *operation
	batchSize int
	narrowed  bool // it has minions that the caller may not see
}

// readMinions fills in all the job's Minions.
func (j *StoredJob) readMinions() error {
	return Each(j.op.rows().Targets(j.op.ctx, j.Started.UnixMicro()), func(target store.Target) error {
		j.Minions = append(j.Minions, j.outcome(target))
		return nil
	})
}

func (j *StoredJob) outcome(target store.Target) Outcome {
	outcome := Outcome{Minion: target.Minion, State: client.JobState(target.State), JID: j.JID, Failed: target.Failed, op: j.op}
	if target.State == store.Skipped {
		outcome.Reason = keyChanged
	}
	return outcome
}

// Ending returns how the job stands on one of its minions.
func (j *StoredJob) Ending(o Outcome) string {
	switch {
	case o.Failed:
		return EndingFailed
	case o.State == client.Returned:
		return EndingSucceeded
	case o.State == client.Sent, o.State == client.Waiting, o.State == client.Offline && j.Held:
		return EndingWaiting
	case o.State == client.Cancelled, o.State == client.Skipped:
		return EndingCancelled
	}
	return EndingSilent
}

// IDs returns the ids of the job's minions.
func (j *StoredJob) IDs() []string { return idsOf(j.Minions) }

// Outcomes yields the job's minions with their results.
func (j *StoredJob) Outcomes() iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		for _, outcome := range j.Minions {
			var err error
			if outcome.State == client.Returned {
				outcome.Result, err = j.op.result(j.JID, outcome.Minion)
			}
			if !yield(outcome, err) || err != nil {
				return
			}
		}
	}
}

// ForDisplay returns one of the job's Minions with its result, to be put on a screen. The result of a function that shows
// pillar is withheld without the right to that, also from the user who ran it.
func (j *StoredJob) ForDisplay(outcome Outcome) (_ Outcome, err error) {
	if outcome.State != client.Returned {
		return outcome, nil
	}
	if slices.ContainsFunc(value.AsList(j.Fun), jobarg.ShowsPillar) {
		if allowed, err := j.op.covers(j.op.who.rights.Holds(acl.Pillar), outcome.Minion); !allowed {
			outcome.Withheld = true
			return outcome, err
		}
	}
	outcome.Result, err = j.op.result(j.JID, outcome.Minion)
	return outcome, err
}

// Tally tells add how many of the job's minions have an outcome's State and Failed. It may tell of one several times.
func (j *StoredJob) Tally(add func(like Outcome, count int)) error {
	for _, outcome := range j.Minions {
		add(outcome, 1)
	}
	if j.Minions != nil {
		return nil
	}
	tallies, err := j.op.rows().CountTargets(j.op.ctx, j.Started.UnixMicro()) // the caller sees them all, so the database can count
	for _, tally := range tallies {
		add(j.outcome(tally.Target), tally.Count)
	}
	return err
}
