package reactor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/runner"
	"strait/internal/schedule"
	"strait/internal/store"
	"strait/internal/tenant"
)

// runSchedule starts the jobs whose time has come, and returns how long it is until the next. A job that must be tried
// again holds up no other.
func (w *worker) runSchedule(ctx context.Context) (again time.Duration, failed error) {
	again, all := pollEvery, w.tenant.Config().Schedule
	if len(all) == 0 {
		return again, nil
	}
	records, err := w.rows.Automations(ctx)
	if err != nil {
		return 0, err
	}
	for _, job := range all {
		wait, err := w.followJob(ctx, job, records[tenant.SchedulePrefix+job.Name])
		again, failed = min(again, wait), errors.Join(failed, err)
	}
	return again, failed
}

// followJob takes one step for a job, and returns how long it is until the next.
func (w *worker) followJob(ctx context.Context, job *schedule.Job, record store.Automation) (time.Duration, error) {
	now, next := time.Now(), record
	next.Name, next.Timing = tenant.SchedulePrefix+job.Name, job.Timing
	if !job.Enabled {
		next.Timing = "" // so that it starts anew when it is enabled, having missed nothing
	}
	if next.Timing != record.Timing {
		if next.Due = (time.Time{}); job.Enabled {
			next.Due = job.First(now)
		}
		return 0, w.commit(ctx, func(tx *store.Tx) error { return tx.MoveSchedule(record, next) })
	}
	if record.Due.IsZero() {
		return pollEvery, nil
	}
	if wait := job.StartTime(w.tenant.Name(), record.Due).Sub(now); wait > 0 {
		return wait, nil
	}
	return 0, w.startJob(ctx, job, record, job.Decide(w.tenant.Name(), record.Due, now))
}

// startJob moves a job's due time, in the transaction that starts it or records why it is not started.
func (w *worker) startJob(ctx context.Context, job *schedule.Job, record store.Automation, decision schedule.Decision) (err error) {
	next := record
	next.Due = decision.Next
	if next.Running, err = w.stillRunning(ctx, record.Running); err != nil {
		return err
	}
	cause := ops.Cause{Text: "the schedule for " + record.Due.UTC().Format(time.RFC3339)}
	var failures []failure
	fail := func(text string) { failures = append(failures, failure{record.Name, cause, text}) }
	switch {
	case !decision.Run:
		fail("missed: no node could start it in time, and it is now later than catch_up allows")
	case len(next.Running) >= job.MaxRunning:
		fail(fmt.Sprintf("skipped: the job %s is still running, and maxrunning is %d", next.Running[0], job.MaxRunning))
	default:
		err := w.callRunner(ctx, job, cause, record, next)
		if err == nil && decision.Missed {
			fail("missed: no node could start it in time, so one run now stands for all its times since")
			return w.commit(ctx, nil, failures...)
		} else if err == nil || w.schedule.mayPass(ctx, err) {
			return err
		}
		fail(w.explain(record.Name, err))
	}
	return w.commit(ctx, func(tx *store.Tx) error { return tx.MoveSchedule(record, next) }, failures...)
}

func (w *worker) callRunner(ctx context.Context, job *schedule.Job, cause ops.Cause, record, next store.Automation) error {
	caller := w.caller(record.Name, cause).Alongside(func(tx *store.Tx) error {
		serial, err := tx.NewestJob(tx.Context())
		if err != nil {
			return err
		}
		started := next
		started.Running = append(slices.Clip(next.Running), jobs.JID(serial))
		if err := tx.MoveSchedule(record, started); err != nil {
			return err
		}
		return tx.RecordRun(record.Name, serial)
	})
	_, err := runner.Start(ctx, caller, runner.Request{Table: ops.Runner, Name: job.Function, Args: job.Args, Kwargs: job.Kwargs})
	if err == nil {
		w.count(record.Name, "started")
	}
	return err
}

// stillRunning returns those of the jobs that are running, on any node.
func (w *worker) stillRunning(ctx context.Context, jids []string) (running []string, _ error) {
	for _, jid := range jids {
		serial, err := jobs.Serial(jid)
		if err == nil {
			_, err = w.rows.Call(ctx, serial)
		}
		if err == nil {
			running = append(running, jid)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return running, nil
}
