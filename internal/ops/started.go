package ops

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// A Started is a call of a function that is stored as a job, and runs in the background.
type Started struct {
	JID string

	call   *jobs.Call
	done   chan struct{} // closed once report and err are set
	report *value.Map
	err    error
}

// Start is [Caller.Invoke] as a stored job. The job outlives ctx and a logout, but not its user's password or rights.
func (c *Caller) Start(ctx context.Context, f Function, given *value.Map, body Body) (*Started, error) {
	op, err := c.begin(ctx, mayCall(f, given))
	if err != nil {
		return nil, err
	}
	who := *op.who
	if who.login != nil {
		who.login = new(*who.login)
		who.login.Session = ""
	}
	s := &Started{done: make(chan struct{})}
	err = who.alongside.storeJob(func(alongside func(*store.Tx) error) (err error) {
		call := publish.Call{
			Fun: string(f.Table) + "." + f.Name, Arg: jobarg.Join(f.Args, given), User: who.Actor(), Cause: who.Cause, Alongside: alongside,
		}
		record := store.Record{Action: string(f.Table) + ".call", Subject: field.Shorten(f.Name, 100), Detail: f.detail(given)}
		s.call, op.ctx, err = op.services.Publisher.StartOnMaster(ctx, op.lifetime, call, record)
		return err
	})
	if err != nil {
		return nil, err
	}
	op.who, s.JID = &who, jobs.JID(s.call.Serial)
	op.tasks.Go(func() {
		defer close(s.done)
		s.report, s.err = f.run(Invocation{op: op, JID: s.JID, Job: s.call}, given, untilStopped(body))
		s.end(op)
	})
	return s, nil
}

// untilStopped has a body whose job was stopped fail for that reason, and not for whatever the stop did to it.
func untilStopped(body Body) Body {
	return func(i Invocation) (any, error) {
		result, err := body(i)
		if cause := context.Cause(i.op.ctx); err != nil && cause != nil {
			return nil, cause
		}
		return result, err
	}
}

// end stores the result. A job that the node's own stop has cut short is lost.
func (s *Started) end(op *operation) {
	var result *value.Map
	if s.err == nil || op.lifetime.Err() == nil && !errors.Is(s.err, jobs.ErrLost) {
		report := s.report.Copy()
		if s.err != nil { // others read this, so it is not what an operator is told
			report.Set("return", op.Explain(nil, op.who.Route, s.err).Text)
		}
		result = jobs.ReturnOfCall(report)
	}
	if err := s.call.End(result); err != nil {
		op.log.Warn("the result of a runner was not stored", zap.String("tenant", op.who.about), zap.String("jid", s.JID), zap.Error(err))
	}
}

// Done is closed once the job has ended, and its result is stored.
func (s *Started) Done() <-chan struct{} { return s.done }

// Report returns what [Caller.Invoke] would. Call it only after Done.
func (s *Started) Report() (*value.Map, error) { return s.report, s.err }

// Cancel ends the job, because whatever started it has ended.
func (s *Started) Cancel(cause error) { s.call.Cancel(cause) }

// narrowCall returns a job that ran on the master if the caller may see it, or else nil.
func (h History) narrowCall(row store.Job) (*StoredJob, error) {
	own := row.Load.Text("user") == h.op.who.Actor()
	if !own && (h.onlyOwn || !seesOthersCall(h.op.who.Principal, row.Load)) {
		return nil, nil
	}
	job := h.stored(row)
	if err := job.readMinions(); err != nil {
		return nil, err
	}
	return job, nil
}

// seesOthersCall reports whether a principal may read a call that another made. Its result may hold any minion's returns
// and pillar, so that takes the right to all of those, or else the right to the same call and to any job.
func seesOthersCall(who Principal, load *value.Map) bool {
	table, name, _ := strings.Cut(load.Text("fun"), ".")
	args, given := jobarg.Split(load.List("arg"))
	f := Function{Table: Table(table), Name: name, Args: args}
	switch {
	case who.rights.Holds(acl.Admin).All:
		return true
	case !seesActivity(who) || f.secret():
		return false
	}
	return who.rights.Holds(acl.Pillar).All || who.rights.Unbounded().All && f.allows(who, given)
}

// stopCall ends a job that runs on the master, with the batches and runners of its running steps, so that none of them starts
// anything more. With kill, it also ends their jobs on the minions that are at work.
func (h History) stopCall(serial int64, kill bool) error {
	op := h.op
	errStop := op.services.Jobs.StopCall(op.ctx, serial, store.Record{Actor: op.who.Actor(), Action: "job.stop", Subject: jobs.JID(serial)})
	if errStop != nil && !errors.Is(errStop, jobs.ErrEnded) {
		return errStop
	}
	var started []string
	err := Each(op.services.Jobs.Steps(op.ctx, serial), func(step *value.Map) error {
		if state := jobs.StepState(step.Text("state")); state == jobs.StepRunning || state == jobs.StepInterrupted {
			started = append(started, field.Words(step.Get("jids"))...)
		}
		return nil
	})
	if err == nil && len(started) == 0 {
		return errStop
	}
	for _, jid := range started {
		if errOne := ignoreNotFound(h.stopStarted(jid, kill)); !errors.Is(errOne, jobs.ErrEnded) {
			err = cmp.Or(err, errOne)
		}
	}
	return err
}

// stopStarted stops a job that a stopped runner had started.
func (h History) stopStarted(jid string, kill bool) error {
	row, err := h.row(jid)
	if err != nil {
		return err
	}
	if jobs.IsCall(row.Load) {
		return h.stopCall(row.Serial, kill)
	}
	if h.stored(row).Batch != "" {
		err = h.op.services.Jobs.StopBatch(h.op.ctx, row.Serial, h.op.who.Actor())
	}
	if kill && (err == nil || errors.Is(err, jobs.ErrEnded)) {
		_, err = h.kill(jid)
	}
	return err
}

// Steps yields the steps of a job that runs on the master, each as [jobs.Step.Fields] gives it.
func (j Jobs) Steps(ctx context.Context, jid string) (iter.Seq2[*value.Map, error], error) {
	history, err := j.Visible(ctx)
	if err != nil {
		return nil, err
	}
	job, err := history.Job(jid)
	if err != nil {
		return nil, err
	}
	if !job.OnMaster {
		return nil, refusal.Invalidf("the job %s ran on minions, and has no steps", jid)
	}
	return history.op.services.Jobs.Steps(ctx, job.Started.UnixMicro()), nil
}
