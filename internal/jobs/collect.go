package jobs

import (
	"context"
	"errors"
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

// A watcher hears which minions have returned for one job. It can hold no more than the job has.
type watcher struct {
	wake chan struct{}

	mu       sync.Mutex
	returned []string
}

func (w *watcher) tell(minion string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returned = append(w.returned, minion)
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

func (s *Service) watch(serial int64) (w *watcher, stop func()) {
	w = &watcher{wake: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[serial] = append(s.watchers[serial], w)
	return w, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watchers[serial] = slices.DeleteFunc(s.watchers[serial], func(other *watcher) bool { return other == w })
		if len(s.watchers[serial]) == 0 {
			delete(s.watchers, serial)
		}
	}
}

// Collect yields one outcome for each minion of a job: returns as they come, and the rest once it is clear that they
// will not. It waits for as long as a minion says that it is still at work.
func (s *Service) Collect(ctx context.Context, job Job) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		w, stop := s.watch(job.Serial)
		defer stop()
		c := &collector{Service: s, job: job, watcher: w, yield: yield}
		if err := c.run(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(Outcome{}, err)
		}
	}
}

var errEnough = errors.New("the caller wants no more")

type collector struct {
	*Service
	job     Job
	watcher *watcher
	yield   func(Outcome, error) bool
	pending map[string]bool
}

func (c *collector) run(ctx context.Context) error {
	c.pending = map[string]bool{}
	for target, err := range c.store.Targets(ctx, c.job.Serial) {
		if err != nil {
			return err
		}
		c.pending[target.Minion] = true
	}
	if err := c.settle(ctx, store.Returned); err != nil {
		return err
	}
	if err := c.wait(ctx, max(c.job.timeout, time.Until(c.job.HoldUntil))); err != nil {
		return err
	}
	for len(c.pending) > 0 {
		if err := c.settle(ctx, store.Returned, store.Offline, store.Lost); err != nil || len(c.pending) == 0 {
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

// wait yields returns as they come, until all have or the time is up.
func (c *collector) wait(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	for len(c.pending) > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			return nil
		case <-c.watcher.wake:
		}
		for _, minion := range c.watcher.take() {
			if err := c.finish(ctx, minion, store.Returned); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle yields the pending minions that the store has in one of the given states.
func (c *collector) settle(ctx context.Context, states ...store.JobState) error {
	for target, err := range c.store.Targets(ctx, c.job.Serial) {
		if err == nil && slices.Contains(states, target.State) {
			err = c.finish(ctx, target.Minion, target.State)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) finish(ctx context.Context, minion string, state store.JobState) error {
	if !c.pending[minion] {
		return nil
	}
	delete(c.pending, minion)
	outcome, err := c.outcome(ctx, c.job.Serial, store.Target{Minion: minion, State: state})
	if err == nil && !c.yield(outcome, nil) {
		return errEnough
	}
	return err
}

func (s *Service) outcome(ctx context.Context, serial int64, target store.Target) (o Outcome, err error) {
	o = Outcome{Minion: target.Minion, State: target.State}
	if target.State == store.Returned {
		o.Result, err = s.store.Result(ctx, serial, target.Minion)
	}
	return o, err
}

// Outcomes yields how far a job has come for each of its minions, without waiting.
func (s *Service) Outcomes(ctx context.Context, serial int64) iter.Seq2[Outcome, error] {
	return func(yield func(Outcome, error) bool) {
		for target, err := range s.store.Targets(ctx, serial) {
			var outcome Outcome
			if err == nil {
				outcome, err = s.outcome(ctx, serial, target)
			}
			if !yield(outcome, err) || err != nil {
				return
			}
		}
	}
}
