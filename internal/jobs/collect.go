package jobs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"strait/internal/store"
	"strait/internal/value"
)

// An Outcome is how a job ended for one minion.
type Outcome struct {
	Minion string
	State  store.JobState
	// Result has Salt's fields, such as return, retcode and out. It is nil unless the minion has returned.
	Result *value.Map
}

// A watcher hears which minions have returned for one job or, of a whole batch, are over in any way.
type watcher struct {
	wake chan struct{}

	mu       sync.Mutex
	returned []string
}

func (w *watcher) tell(minion string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if minion != "" {
		w.returned = append(w.returned, minion)
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) take() (returned []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	returned, w.returned = w.returned, nil
	return returned
}

// watched is one minion's part in a job or, without a minion, every part.
type watched struct {
	serial int64
	minion string
}

// watch returns a watcher of some of a job's minions or, with nil, of all.
func (s *Service) watch(serial int64, minions []string) (w *watcher, stop func()) {
	if minions == nil {
		minions = []string{""}
	}
	w = &watcher{wake: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, minion := range minions {
		key := watched{serial, minion}
		s.watchers[key] = append(s.watchers[key], w)
	}
	return w, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, minion := range minions {
			key := watched{serial, minion}
			s.watchers[key] = slices.DeleteFunc(s.watchers[key], func(other *watcher) bool { return other == w })
			if len(s.watchers[key]) == 0 {
				delete(s.watchers, key)
			}
		}
	}
}

// Collect yields one outcome for each minion of a job: returns as they come, and the rest once it is clear that they
// will not. It waits for as long as a minion says that it is still at work.
func (s *Service) Collect(ctx context.Context, job Job) iter.Seq2[Outcome, error] {
	if job.sent != nil {
		return s.collectFrom(ctx, job, *job.sent)
	}
	return s.collectFrom(ctx, job, wholeDelivery(job.Job))
}

func (s *Service) collectFrom(ctx context.Context, job Job, sent delivery) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		w, stop := s.watch(job.Serial, sent.minions)
		defer stop()
		c := &collector{Service: s, job: job, sent: sent, watcher: w, yield: yield}
		if err := c.run(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(Outcome{}, err)
		}
	}
}

// lull is how long no return must have come before minions are asked after, or given up.
const lull = 500 * time.Millisecond

var errEnough = errors.New("the caller wants no more")

type collector struct {
	*Service
	job     Job
	sent    delivery
	watcher *watcher
	yield   func(Outcome, error) bool
	pending map[string]bool
}

func (c *collector) run(ctx context.Context) error {
	c.pending = map[string]bool{}
	var returned []store.Target
	for target, err := range c.sent.targets(ctx, c.store.View) {
		if err != nil {
			return err
		}
		if c.pending[target.Minion] = true; target.State == store.Returned {
			returned = append(returned, target)
		}
	}
	if err := c.finish(ctx, returned); err != nil {
		return err
	}
	if err := c.wait(ctx, max(c.job.timeout, time.Until(c.sent.holdUntil))); err != nil {
		return err
	}
	for len(c.pending) > 0 {
		if err := c.settle(ctx); err != nil || len(c.pending) == 0 {
			return err
		}
		probe, err := c.probe(ctx, c.job.Serial, slices.Collect(maps.Keys(c.pending)), c.job.gather)
		if err != nil {
			return err
		}
		if err := c.wait(ctx, c.job.gather); err != nil || len(c.pending) == 0 {
			return err
		}
		if err := c.judge(ctx, c.job.Serial, probe); err != nil {
			return err
		}
	}
	return nil
}

// wait yields returns as they come, until all have or the time is up. While they still pour in, it goes on: the rest
// are likely just behind, and asking after them all would double a large fleet's work when it is busiest.
func (c *collector) wait(ctx context.Context, d time.Duration) error {
	timer, due := time.NewTimer(d), time.Now().Add(d)
	defer timer.Stop()
	for len(c.pending) > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			return nil
		case <-c.watcher.wake:
		}
		var returned []store.Target
		for _, minion := range c.watcher.take() {
			returned = append(returned, store.Target{Minion: minion, State: store.Returned})
		}
		if err := c.finish(ctx, returned); err != nil {
			return err
		}
		if len(returned) > 0 {
			timer.Reset(max(time.Until(due), lull))
		}
	}
	return nil
}

// settle yields the pending minions that are not at work on the job: they have returned, never got it, or are lost.
func (c *collector) settle(ctx context.Context) error {
	var settled []store.Target
	stored := false
	for target, err := range c.sent.targets(ctx, c.store.View) {
		if err != nil {
			return err
		}
		stored = true
		if target.State != store.Sent {
			settled = append(settled, target)
		}
	}
	if !stored {
		return fmt.Errorf("the job %s has run for longer than keep_jobs_seconds, and is %w; a return that still comes "+
			"is listed as a job of its minion's", JID(c.job.Serial), store.ErrNotFound)
	}
	return c.finish(ctx, settled)
}

// finish yields those of the targets that are pending.
func (c *collector) finish(ctx context.Context, targets []store.Target) error {
	targets = slices.DeleteFunc(targets, func(target store.Target) bool {
		defer delete(c.pending, target.Minion)
		return !c.pending[target.Minion]
	})
	for outcome, err := range c.outcomes(ctx, c.job.Serial, targets) {
		if err != nil {
			return err
		}
		if !c.yield(outcome, nil) {
			return errEnough
		}
	}
	return nil
}

// Outcomes yields how far a job has come for each of its minions, without waiting.
func (s *Service) Outcomes(ctx context.Context, serial int64) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		var targets []store.Target
		for target, err := range s.store.Targets(ctx, serial) {
			if err != nil {
				yield(Outcome{}, err)
				return
			}
			targets = append(targets, target)
		}
		s.outcomes(ctx, serial, targets)(yield)
	}
}

// outcomes yields the targets in order, with the results of those that have returned.
func (s *Service) outcomes(ctx context.Context, serial int64, targets []store.Target) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		var returned []string
		for _, target := range targets {
			if target.State == store.Returned {
				returned = append(returned, target.Minion)
			}
		}
		next, stop := iter.Pull2(s.store.Results(ctx, serial, returned))
		defer stop()
		for _, target := range targets {
			outcome, err := Outcome{Minion: target.Minion, State: target.State}, error(nil)
			if target.State == store.Returned {
				outcome.Result, err, _ = next()
			}
			if !yield(outcome, err) || err != nil {
				return
			}
		}
	}
}
