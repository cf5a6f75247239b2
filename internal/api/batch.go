package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"strait/internal/jobs"
	"strait/internal/store"
)

// A batch keeps a job running on a fixed number of minions, and gives each place that comes free to the next. Each
// group that starts together is a job of its own.
type batch struct {
	*request
	order *order
	watch observer

	waiting []string
	free    int
	resting []time.Time // when each place that sits out batch_wait comes free
	running int
	results chan batchResult
	workers sync.WaitGroup
}

type batchResult struct {
	jid     string
	outcome jobs.Outcome
	err     error
}

func (r *request) runBatch(o *order, minions []string, watch observer) error {
	up, down, err := r.ping(o.Call, minions)
	for i := 0; i < len(down) && err == nil; i++ {
		err = watch.finished("", jobs.Outcome{Minion: down[i], State: store.Offline})
	}
	if err != nil {
		return err
	}
	own := *r
	b := &batch{request: &own, order: o, watch: watch, waiting: up, results: make(chan batchResult)}
	if b.free, err = batchSize(o.batch, len(up)); err != nil {
		return err
	}
	var cancel context.CancelFunc
	b.ctx, cancel = context.WithCancel(r.ctx)
	defer b.workers.Wait()
	defer cancel()
	return b.run()
}

func (b *batch) run() error {
	for len(b.waiting) > 0 || b.running > 0 {
		// Results that are ready go first, so that a failure halts the batch and free places make one job.
		var wake <-chan time.Time
		if b.free > 0 && len(b.waiting) > 0 {
			wake = time.After(time.Millisecond)
		} else if len(b.resting) > 0 {
			wake = time.After(time.Until(b.resting[0]))
		}
		select {
		case <-b.ctx.Done():
			return context.Cause(b.ctx)
		case <-wake:
			if err := b.fill(); err != nil {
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
func (b *batch) fill() error {
	for len(b.resting) > 0 && time.Until(b.resting[0]) <= 0 {
		b.resting, b.free = b.resting[1:], b.free+1
	}
	group := b.waiting[:min(b.free, len(b.waiting))]
	if len(group) == 0 {
		return nil
	}
	if err := b.recheck(); err != nil {
		return err
	}
	if err := b.authorize(b.order, group); err != nil {
		return err
	}
	call := b.order.Call
	call.Selector = listOf(group)
	jid, outcomes, err := b.publish(call, group)
	if changed, ok := errors.AsType[jobs.KeysChanged](err); ok {
		return b.skip(changed)
	} else if err != nil {
		return err
	}
	b.waiting, b.free, b.running = b.waiting[len(group):], b.free-len(group), b.running+len(group)
	b.workers.Go(func() {
		for outcome, err := range outcomes {
			select {
			case b.results <- batchResult{jid, outcome, err}:
			case <-b.ctx.Done():
				return
			}
		}
	})
	return b.watch.published(jid, group)
}

// skip leaves out the ids that are no longer the machines that the batch began with.
func (b *batch) skip(ids jobs.KeysChanged) error {
	omitted := make([]omission, len(ids))
	for i, id := range ids {
		omitted[i] = omission{id, Skipped, "its key has been deleted or replaced since the batch began"}
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(id string) bool {
		_, changed := slices.BinarySearch(ids, id)
		return changed
	})
	return b.watch.tellOf(omitted)
}

func (b *batch) take(result batchResult) (halt bool, err error) {
	if result.err != nil {
		return false, result.err
	}
	b.running--
	if b.order.batchWait > 0 {
		b.resting = append(b.resting, time.Now().Add(b.order.batchWait))
	} else {
		b.free++
	}
	failed := result.outcome.State != store.Returned || Retcode(result.outcome.Result) != 0
	return failed && b.order.failHard, b.watch.finished(result.jid, result.outcome)
}

// detachBatch returns once the first group is published. The rest follows for as long as this node runs.
func (r *request) detachBatch(o *order, minions []string, watch observer) error {
	type first struct {
		jid     string
		minions []string
		err     error
	}
	places := r.server.detachedOf(r.tenant.Name())
	if !places.TryAcquire(1) {
		return failure(http.StatusTooManyRequests, "the tenant has %d batches running that nobody waits for", maxDetached)
	}
	started := make(chan first, 1)
	var once sync.Once
	own := *r
	own.ctx, own.who = r.server.ctx, new(*r.who)
	own.who.session = "" // it outlives a logout, but not its user's password or rights
	r.server.tasks.Go(func() {
		defer places.Release(1)
		err := own.runBatch(o, minions, observer{
			published: func(jid string, minions []string) error {
				once.Do(func() { started <- first{jid: jid, minions: slices.Clone(minions)} })
				return nil
			},
			finished: func(string, jobs.Outcome) error { return nil },
			omitted: func(o omission) error {
				r.server.log.Warn("a batch skipped a minion", zap.String("tenant", own.tenant.Name()), zap.String("minion", o.minion), zap.String("cause", o.reason))
				return nil
			},
		})
		once.Do(func() { started <- first{err: err} })
		if err != nil {
			r.server.log.Warn("a batch was cut short", zap.String("tenant", own.tenant.Name()), zap.String("user", o.User), zap.Error(err))
		}
	})
	f := <-started
	if f.jid == "" {
		return f.err
	}
	return watch.published(f.jid, f.minions)
}

// detachedOf returns a tenant's places for detached batches.
func (s *Server) detachedOf(tenant string) *semaphore.Weighted {
	places, _ := s.detached.LoadOrStore(tenant, semaphore.NewWeighted(maxDetached))
	return places.(*semaphore.Weighted)
}
