package ops

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/refusal"
)

// A batch keeps a job running on a fixed number of minions, and gives each slot that comes free to the next. Each
// group that starts together is a job of its own.
type batch struct {
	run
	request *operation // whose context outlives the batch

	waiting []string
	free    int
	delayed []time.Time // when each slot that waits for batch_wait comes free
	running int
	results chan batchResult
	workers sync.WaitGroup
}

type batchResult struct {
	outcome Outcome
	err     error
}

func (r *run) runBatch(minions []string) error {
	up, down, err := r.op.ping(r.job, minions)
	for i := 0; i < len(down) && err == nil; i++ {
		err = r.observer.Finished(Outcome{Minion: down[i], State: client.Offline})
	}
	if err != nil {
		return err
	}
	b := &batch{run: *r, request: r.op, waiting: up, results: make(chan batchResult)}
	if b.free, err = publish.BatchSize(r.job.Batch, len(up)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.op.ctx)
	defer b.workers.Wait()
	defer cancel()
	return b.loop(ctx)
}

func (b *batch) loop(ctx context.Context) error {
	for len(b.waiting) > 0 || b.running > 0 {
		// Results that are ready go first, so that a failure halts the batch and free slots make one job.
		var wake <-chan time.Time
		if b.free > 0 && len(b.waiting) > 0 {
			wake = time.After(time.Millisecond)
		} else if len(b.delayed) > 0 {
			wake = time.After(time.Until(b.delayed[0]))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-wake:
			if err := b.fill(ctx); err != nil {
				return err
			}
		case result := <-b.results:
			if halt, err := b.take(result); halt || err != nil {
				return err
			}
		}
	}
	return nil
}

// fill starts the next minions, with the rights that the caller has now.
func (b *batch) fill(ctx context.Context) (err error) {
	for len(b.delayed) > 0 && time.Until(b.delayed[0]) <= 0 {
		b.delayed, b.free = b.delayed[1:], b.free+1
	}
	group := b.waiting[:min(b.free, len(b.waiting))]
	if len(group) == 0 {
		return nil
	}
	if b.op, err = b.op.who.begin(ctx, anyCaller); err != nil {
		return err
	}
	if err := b.authorize(group); err != nil {
		return err
	}
	call := b.job
	call.Selector = publish.ListOf(group)
	jid, outcomes, err := b.op.publish(call, group)
	if changed, ok := errors.AsType[jobs.KeysChanged](err); ok {
		return b.skip(changed)
	} else if err != nil {
		return err
	}
	b.waiting, b.free, b.running = b.waiting[len(group):], b.free-len(group), b.running+len(group)
	b.workers.Go(func() {
		for outcome, err := range outcomes {
			select {
			case b.results <- batchResult{outcome, err}:
			case <-ctx.Done():
				return
			}
		}
	})
	return b.observer.Published(jid, group)
}

// skip leaves out the ids that are no longer the machines that the batch began with.
func (b *batch) skip(ids jobs.KeysChanged) error {
	omitted := make([]Outcome, len(ids))
	for i, id := range ids {
		omitted[i] = Outcome{Minion: id, State: client.Skipped, Reason: "its key has been deleted or replaced since the batch began"}
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(id string) bool {
		_, changed := slices.BinarySearch(ids, id)
		return changed
	})
	return b.observer.finishAll(omitted)
}

func (b *batch) take(result batchResult) (halt bool, err error) {
	if result.err != nil {
		return false, result.err
	}
	b.running--
	result.outcome.op = b.request
	if b.job.BatchWait > 0 {
		b.delayed = append(b.delayed, time.Now().Add(b.job.BatchWait))
	} else {
		b.free++
	}
	failed := result.outcome.State != client.Returned || jobs.Retcode(result.outcome.Result) != 0
	return failed && b.job.FailHard, b.observer.Finished(result.outcome)
}

// maxDetached bounds a tenant's batches that outlive their requests.
const maxDetached = 256

// detachBatch returns once the first group is published. The rest follows for as long as this node runs.
func (r *run) detachBatch(minions []string) error {
	type first struct {
		jid     string
		minions []string
		err     error
	}
	op, who := *r.op, *r.op.who
	if who.login != nil { // the batch outlives a logout, but not its user's password or rights
		who.login = new(*who.login)
		who.login.Session = ""
	}
	op.ctx, op.who = op.lifetime, &who
	slots := op.detachedOf(who.about)
	if !slots.TryAcquire(1) {
		return refusal.New(refusal.TooFast, "the tenant has %d batches running that nobody waits for", maxDetached)
	}
	log := op.log.WithLazy(zap.String("tenant", who.about), zap.String("user", who.Actor()))
	started := make(chan first, 1)
	var once sync.Once
	detached := &run{&op, r.job, r.calls, Observer{
		Published: func(jid string, minions []string) error {
			once.Do(func() { started <- first{jid: jid, minions: slices.Clone(minions)} })
			return nil
		},
		Finished: func(o Outcome) error {
			if o.State == client.Skipped {
				log.Warn("a batch skipped a minion", zap.String("minion", o.Minion), zap.String("cause", o.Reason))
			}
			return nil
		},
	}}
	op.tasks.Go(func() {
		defer slots.Release(1)
		err := detached.runBatch(minions)
		once.Do(func() { started <- first{err: err} })
		if err != nil {
			log.Warn("a batch was cut short", zap.Error(err))
		}
	})
	f := <-started
	if f.jid == "" {
		return f.err
	}
	return r.observer.Published(f.jid, f.minions)
}

func (s *Service) detachedOf(tenant string) *semaphore.Weighted {
	slots, _ := s.detached.LoadOrStore(tenant, semaphore.NewWeighted(maxDetached))
	return slots.(*semaphore.Weighted)
}
