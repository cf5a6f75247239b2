package reactor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"strait/internal/ops"
	"strait/internal/reaction"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
)

const (
	// pollEvery is how often a task runs when nothing wakes it.
	pollEvery = 30 * time.Second
	// A task that fails is tried again after firstRetry, and then after twice as long each time.
	firstRetry, lastRetry = 100 * time.Millisecond, 5 * time.Second
	// giveUpAfter is how long a start is tried that fails for a reason that may never pass.
	giveUpAfter = 30 * time.Second
	// noticeEvery is how often a condition that lasts is recorded again.
	noticeEvery = time.Minute
)

// A worker runs one tenant's automation, while this node holds its lease. Each task has a goroutine, and reads the tenant's
// settings anew at each step.
type worker struct {
	*Engine
	tenant *tenant.Tenant
	rows   *store.Tenant
	stop   context.CancelFunc
	setup  *tenant.Setup // the last that followSetup saw

	reactions, schedule, returns, upkeep *task

	rate      *rate.Limiter        // belongs to reactions
	returners map[string]*returner // belongs to returns
}

// A task is work that is done whenever it is woken, and again when it asks to be.
type task struct {
	name  string // of the record that gets its failures
	work  func(context.Context) (again time.Duration, _ error)
	woken chan struct{}

	failingSince time.Time // zero if the last attempt went well
	noticed      time.Time
}

func (e *Engine) startWorker(ctx context.Context, t *tenant.Tenant) {
	w := &worker{Engine: e, tenant: t, rows: t.Rows(), setup: t.Setup(), returners: map[string]*returner{}}
	ctx, w.stop = context.WithCancel(ctx)
	w.reactions = &task{name: tenant.ReactorPrefix, work: w.react}
	w.schedule = &task{name: tenant.SchedulePrefix, work: w.runSchedule}
	w.returns = &task{name: tenant.ReturnerPrefix, work: w.feedReturners}
	w.upkeep = &task{name: tenant.ReactorPrefix, work: w.clearUp}
	tasks := []*task{w.reactions, w.schedule, w.returns, w.upkeep}
	for _, task := range tasks {
		task.woken = make(chan struct{}, 1)
	}
	e.workers.Store(t.Name(), w) // before the first look at the queue, so that no later event goes unnoticed
	for _, task := range tasks {
		e.running.Go(func() { w.run(ctx, task) })
	}
}

func (w *worker) wake(tasks ...*task) {
	for _, t := range tasks {
		select {
		case t.woken <- struct{}{}:
		default:
		}
	}
}

func (w *worker) followSetup() {
	if s := w.tenant.Setup(); s != w.setup {
		w.setup = s
		w.wake(w.reactions, w.schedule, w.returns, w.upkeep)
	}
}

// dropLeaseUnlessServed lets another node have a tenant that this one has stopped serving.
func (w *worker) dropLeaseUnlessServed(ctx context.Context) {
	if _, err := w.registry.Tenant(w.tenant.Name()); err != nil && !refusal.Is(err, refusal.Suspended) {
		if err := w.dropLease(ctx); err != nil {
			w.tenant.Log.Warn("lease", "cannot give up the tenant's lease", err)
		}
	}
}

func (w *worker) dropLease(ctx context.Context) error {
	return w.rows.Update(ctx, func(tx *store.Tx) error { return tx.DropLease(w.registry.NodeID) })
}

func (w *worker) run(ctx context.Context, t *task) {
	for retry := firstRetry; ctx.Err() == nil; {
		again, err := t.work(ctx)
		woken := t.woken
		switch {
		case errors.Is(err, store.ErrCursorMoved):
			again = firstRetry
		case err != nil && ctx.Err() == nil:
			if t.failingSince.IsZero() {
				t.failingSince, retry = time.Now(), firstRetry
			}
			if retry == lastRetry {
				w.notice(ctx, t, fmt.Errorf("it waits, and tries again: %s", w.explain(t.name, err)))
			}
			again, woken, retry = retry, nil, min(2*retry, lastRetry)
		default:
			t.failingSince = time.Time{}
		}
		select {
		case <-ctx.Done():
		case <-woken:
		case <-time.After(min(again, pollEvery)):
		}
	}
}

// mayPass reports whether a start that has failed is to be tried again. If not, its failure is recorded in its place.
func (t *task) mayPass(ctx context.Context, err error) bool {
	for _, passing := range []error{store.ErrCursorMoved, store.ErrBehind, store.ErrFull, tenant.ErrNotServed, reaction.ErrUnavailable} {
		if errors.Is(err, passing) {
			return true
		}
	}
	lasted := !t.failingSince.IsZero() && time.Since(t.failingSince) > giveUpAfter
	switch refused := refusal.Of(err); {
	case ctx.Err() != nil:
		return true
	case refused == nil:
		return !lasted
	default:
		switch refused.Reason {
		case refusal.TooFast, refusal.Busy, refusal.Unavailable, refusal.Suspended, refusal.OverQuota, refusal.DiskFull:
			return true
		default:
			return false
		}
	}
}

// explain returns what the tenant may be told of an error.
func (w *worker) explain(name string, err error) string {
	if errors.Is(err, reaction.ErrUnavailable) {
		return err.Error()
	}
	return w.ops.Explain(nil, name, err).Text
}

func (w *worker) caller(name string, cause ops.Cause) *ops.Caller {
	return w.ops.Automation(w.tenant.Name(), name, w.tenant.Config().AutomationRights.List, cause)
}

// A failure is something that was not done, in words that the tenant may read.
type failure struct {
	name  string // of the record
	cause ops.Cause
	text  string
}

// commit makes a change, and with it records failures in the audit log and for the list of reactors. It then logs them.
func (w *worker) commit(ctx context.Context, change func(*store.Tx) error, failures ...failure) error {
	err := w.rows.Update(ctx, func(tx *store.Tx) error {
		if change != nil {
			if err := change(tx); err != nil {
				return err
			}
		}
		for _, f := range failures {
			record := store.Record{Refusal: true, Actor: f.name, Action: kindOf(f.name) + ".fail", Subject: f.cause.Text, Detail: f.text}
			if err := errors.Join(tx.RecordFailure(f.name, f.String()), tx.Audit(record)); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; i < len(failures) && err == nil; i++ {
		f := failures[i]
		w.count(f.name, "failed")
		// The text may quote a file or an event, so the log only says where to read it.
		w.throttle.Warn(kindOf(f.name), "automation failed; master reactor list and the audit log say why",
			zap.String("tenant", w.tenant.Name()), zap.String("name", f.name), zap.String("cause", f.cause.Text))
	}
	return err
}

func (f failure) String() string {
	if f.cause.Text == "" {
		return f.text
	}
	return f.text + " (" + f.cause.Text + ")"
}

// notice records a condition that holds a task up, unless one was recorded a moment ago.
func (w *worker) notice(ctx context.Context, t *task, condition error) {
	if time.Since(t.noticed) > noticeEvery {
		t.noticed = time.Now()
		_ = w.commit(ctx, nil, failure{name: t.name, text: condition.Error()}) // the feed reports a database that is away
	}
}

// recordRun counts a run of the job that a transaction has just added.
func recordRun(tx *store.Tx, name string) error {
	serial, err := tx.NewestJob(tx.Context())
	if err != nil {
		return err
	}
	return tx.RecordRun(name, serial)
}

func (w *worker) count(name, outcome string) {
	w.Outcomes.WithLabelValues(w.tenant.Name(), kindOf(name), outcome).Inc()
}

func kindOf(name string) string {
	kind, _, _ := strings.Cut(name, ":")
	return kind
}
