package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

const (
	// leaseTime is how soon another node goes on with a batch whose driver has died.
	leaseTime  = 15 * time.Second
	renewEvery = leaseTime / 3
	// maxInterruption is how long a batch may have had no driver, and still go on. Nobody expects it after that.
	maxInterruption = time.Hour
)

// A Check runs before each group of a batch. A refusal halts the batch, unless it is Unavailable or Busy.
type Check func(ctx context.Context, starter, load *value.Map, group []string) error

var errLeaseLost = errors.New("another node drives the batch, or it has ended")

// A driver starts the groups of one batch. All that it knows is read from rows and stored before it acts, so the next
// driver goes on from there. Every write checks the lease, so a driver that was thought dead starts nothing.
type driver struct {
	*Service
	job   Job
	plan  Plan
	check Check
	id    string

	starter *value.Map
	waiting []string
	free    int
	delayed []time.Time // when each slot that waits for Plan.Wait comes free
	open    int         // groups
	results chan groupResult
	workers sync.WaitGroup

	unsaved             progress
	renewed, lastReport time.Time
}

// progress is what a driver has learnt since its last write.
type progress struct {
	givenUp []string // minions that did not return
	settled []int64  // groups
	halt    store.Halt
	cause   string
}

// A groupResult is one minion's outcome, or the end of a group.
type groupResult struct {
	outcome Outcome
	settled int64
	err     error
}

// Drive takes the lease of a batch if that is free, and starts its groups until it ends. After an error, or when ctx
// ends, the batch waits for the next call of Drive on any node.
func (s *Service) Drive(ctx context.Context, serial int64, check Check) error {
	s.drivers.Add(1)
	defer s.drivers.Add(-1)
	row, err := s.store.Job(ctx, serial)
	if err == nil {
		row.Load, err = s.store.WholeLoad(ctx, row)
	}
	if err != nil {
		return err
	}
	d := &driver{Service: s, job: batchJob(row), check: check, id: rand.Text(), results: make(chan groupResult)}
	d.plan, _ = PlanOf(row.Load)
	err = d.run(ctx)
	if ctx.Err() != nil {
		return d.releaseLease(ctx)
	} else if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}

func (d *driver) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer d.workers.Wait()
	defer cancel()
	batch, err := d.takeLease(ctx)
	if err == nil {
		err = d.resume(ctx, batch)
	}
	for err == nil {
		if err = d.step(ctx); err == nil && d.open == 0 && len(d.waiting) == 0 {
			return nil
		} else if err == nil {
			err = d.await(ctx)
		}
	}
	return err
}

func (d *driver) takeLease(ctx context.Context) (batch store.Batch, err error) {
	d.renewed, d.lastReport = time.Now(), time.Now()
	err = d.store.Update(ctx, func(tx *store.Tx) error {
		if batch, err = tx.Batch(tx.Context(), d.job.Serial); err != nil {
			return err
		} else if batch.Ended() || time.Now().Before(batch.LeaseUntil) && batch.Driver != "" {
			return errLeaseLost
		}
		if time.Since(batch.LeaseUntil) > maxInterruption && batch.Halt == "" {
			batch.Halt, batch.Cause = store.Interrupted, "no node has run it for over an hour"
			if err := tx.CancelWaiting(batch.Serial); err != nil {
				return err
			}
		}
		batch.Driver, batch.LeaseUntil = d.id, time.Now().Add(leaseTime)
		return tx.PutBatch(batch, time.Time{})
	})
	return batch, err
}

// withLease runs a change that may alter the batch, which it then stores with a renewed lease.
func (d *driver) withLease(ctx context.Context, change func(*store.Tx, *store.Batch) (over bool, err error)) error {
	d.renewed = time.Now()
	return d.store.Update(ctx, func(tx *store.Tx) error {
		batch, err := tx.Batch(tx.Context(), d.job.Serial)
		if err != nil {
			return err
		} else if batch.Driver != d.id || batch.Ended() {
			return errLeaseLost
		}
		batch.LeaseUntil = time.Now().Add(leaseTime)
		over, err := change(tx, &batch)
		if err != nil {
			return err
		}
		return putBatch(tx, d.job.Job, batch, over)
	})
}

// releaseLease lets another node go on at once.
func (d *driver) releaseLease(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	err := d.withLease(ctx, func(_ *store.Tx, batch *store.Batch) (bool, error) {
		batch.LeaseUntil = time.Now()
		return false, nil
	})
	if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}

// resume reads where the last driver left off.
func (d *driver) resume(ctx context.Context, batch store.Batch) error {
	groups, err := d.store.OpenGroups(ctx, d.job.Serial)
	if err != nil {
		return err
	}
	d.starter, d.free = batch.Starter, d.plan.Size
	for _, group := range groups {
		if group.Minions, err = d.putBackUnsent(ctx, group); err != nil {
			return err
		}
		d.collect(ctx, group)
	}
	started := false
	for target, err := range d.store.Targets(ctx, d.job.Serial) {
		if err != nil {
			return err
		}
		started = started || target.State == store.Returned || target.State == store.Lost
		if target.State == store.Waiting {
			d.waiting = append(d.waiting, target.Minion)
		}
	}
	if started && d.free > 0 { // the free slots may have been waiting
		d.delayed, d.free = slices.Repeat([]time.Time{batch.Progressed.Add(d.plan.Wait)}, min(d.free, len(d.waiting))), 0
	}
	return nil
}

// putBackUnsent gives another turn to the minions of a group that never got the job, as when they were connected to the
// node that died. It returns the other minions.
func (d *driver) putBackUnsent(ctx context.Context, group store.Group) (others []string, err error) {
	targets, err := d.store.TargetsAmong(ctx, d.job.Serial, group.Minions)
	if time.Now().Before(group.HoldUntil) || !slices.ContainsFunc(targets, func(t store.Target) bool { return t.State == store.Offline }) {
		return group.Minions, err
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(time.Until(group.HoldUntil.Add(maxDelay))): // until then, a node that is behind may still send it
	}
	var unsent []string
	err = d.withLease(ctx, func(tx *store.Tx, batch *store.Batch) (_ bool, err error) {
		if unsent = nil; batch.Halt == "" {
			unsent, err = tx.Move(d.job.Serial, group.Minions, store.Offline, store.Waiting)
		}
		return false, err
	})
	slices.Sort(unsent)
	return slices.DeleteFunc(group.Minions, func(id string) bool {
		_, found := slices.BinarySearch(unsent, id)
		return found
	}), err
}

// collect passes on the outcomes of a group, which takes its slots until then.
func (d *driver) collect(ctx context.Context, group store.Group) {
	d.open, d.free = d.open+1, d.free-len(group.Minions)
	d.workers.Go(func() {
		send := func(result groupResult) bool {
			select {
			case d.results <- result:
				return true
			case <-ctx.Done():
				return false
			}
		}
		for outcome, err := range d.collectFrom(ctx, d.job, groupDelivery(d.job.Job, group)) {
			if !send(groupResult{outcome: outcome, err: err}) || err != nil {
				return
			}
		}
		send(groupResult{settled: group.Serial})
	})
}

// await returns when there may be something to do. It takes all the results that are ready, so that a failure halts the
// batch before the next group, and slots that come free together make one group.
func (d *driver) await(ctx context.Context) error {
	wait := time.Until(d.renewed.Add(renewEvery))
	if len(d.waiting) > 0 && d.free > 0 {
		wait = 0
	} else if len(d.waiting) > 0 && len(d.delayed) > 0 {
		wait = min(wait, time.Until(d.delayed[0]))
	}
	for deadline := time.Now().Add(renewEvery); time.Now().Before(deadline); wait = time.Millisecond {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
			return nil
		case result := <-d.results:
			if result.err != nil {
				return result.err
			}
			d.take(result)
		}
	}
	return nil
}

func (d *driver) take(result groupResult) {
	if result.settled != 0 {
		d.open, d.unsaved.settled = d.open-1, append(d.unsaved.settled, result.settled)
		return
	}
	outcome := result.outcome
	d.delayed = append(d.delayed, time.Now().Add(d.plan.Wait))
	if outcome.State != store.Returned {
		d.unsaved.givenUp = append(d.unsaved.givenUp, outcome.Minion)
	}
	if failed := outcome.State != store.Returned || Retcode(outcome.Result) != 0; failed && d.plan.FailHard {
		d.halt(store.FailedHard, outcome.Minion)
	}
}

func (d *driver) halt(why store.Halt, cause string) {
	if d.waiting = nil; d.unsaved.halt == "" {
		d.unsaved.halt, d.unsaved.cause = why, cause
	}
}

// step stores the progress, and starts the next group if there are slots for one.
func (d *driver) step(ctx context.Context) error {
	next, err := d.nextGroup(ctx)
	if err != nil {
		return err
	}
	news := len(next) > 0 || len(d.unsaved.settled) > 0 || len(d.unsaved.givenUp) > 0 || d.unsaved.halt != ""
	if !news && (d.open > 0 || len(d.waiting) > 0) && time.Since(d.renewed) < renewEvery {
		return nil
	}
	var report *value.Map
	if news && time.Since(d.lastReport) >= renewEvery {
		if report, err = countBatch(ctx, d.store.View, d.job.Serial); err != nil {
			return err
		}
		d.lastReport = time.Now()
	}
	var group store.Group
	var halted bool
	err = d.withLease(ctx, func(tx *store.Tx, batch *store.Batch) (over bool, err error) {
		group, err = store.Group{}, d.unsaved.store(tx, batch)
		if halted = batch.Halt != ""; err == nil && !halted {
			// The minions have answered a ping, so one that is offline is likely on its way to another node.
			group, err = tx.AddGroup(d.job.Serial, next, d.holdUntil(d.job.timeout, d.job.gather, true))
		}
		if news {
			batch.Progressed = time.Now()
		}
		if report != nil {
			announceBatch(tx, d.job.Job, "progress", report)
		}
		return d.open == 0 && len(group.Minions) == 0 && (halted || len(d.waiting) == 0), err
	})
	if err != nil {
		return err
	}
	if d.unsaved = (progress{}); halted {
		d.waiting = nil
	} else if len(group.Minions) > 0 {
		d.collect(ctx, group)
	}
	return nil
}

// nextGroup takes as many minions off the waiting list as there are free slots, if they may get the job.
func (d *driver) nextGroup(ctx context.Context) (next []string, err error) {
	for len(d.delayed) > 0 && time.Until(d.delayed[0]) <= 0 {
		d.delayed, d.free = d.delayed[1:], d.free+1
	}
	n := max(0, min(d.free, len(d.waiting)))
	targets, err := d.store.TargetsAmong(ctx, d.job.Serial, d.waiting[:n])
	for _, target := range targets {
		if target.State == store.Waiting { // and not skipped or cancelled meanwhile
			next = append(next, target.Minion)
		}
	}
	if d.waiting = d.waiting[n:]; err != nil || len(next) == 0 {
		return nil, err
	}
	slices.Sort(next)
	err = d.check(ctx, d.starter, d.job.Load, next)
	if r := refusal.Of(err); r != nil && r.Reason != refusal.Unavailable && r.Reason != refusal.Busy {
		d.halt(store.Refused, r.Text)
		return nil, nil
	}
	return next, err
}

func (p progress) store(tx *store.Tx, batch *store.Batch) error {
	for _, minion := range p.givenUp {
		tx.NoteBatch(batch.Serial, minion)
	}
	for _, serial := range p.settled {
		if err := tx.SettleGroup(serial); err != nil {
			return err
		}
	}
	if p.halt == "" || batch.Halt != "" {
		return nil
	}
	batch.Halt, batch.Cause = p.halt, p.cause
	return tx.CancelWaiting(batch.Serial)
}
