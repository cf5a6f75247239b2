package jobs

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
)

// rereadEvery is how often a watched batch is read without notice of a change, which a node may have missed.
const rereadEvery = 5 * time.Second

// BatchNews is a group of a batch that has started, or else one minion's outcome.
type BatchNews struct {
	Group []string
	Outcome
	// Started says that the minion was in a group. Otherwise it missed the ping, or was skipped.
	Started bool
}

// WatchBatch yields what happens in a batch, from its start until it ends. It only reads, so it works on any node. A batch
// that halts ends with a refusal, but under failhard with the failure itself, as in Salt.
func (s *Service) WatchBatch(ctx context.Context, serial int64) iter.Seq2[BatchNews, error] {
	return func(yield func(BatchNews, error) bool) {
		w, stop := s.watch(serial, nil)
		defer stop()
		f := &follower{Service: s, serial: serial, yield: yield, started: map[string]bool{}, finished: map[string]bool{}}
		if err := f.run(ctx, w); err != nil && !errors.Is(err, errEnough) {
			yield(BatchNews{}, err)
		}
	}
}

// Watch yields a job that is no batch as if it were a batch of one group: its minions, and then their outcomes, as
// [Service.Collect] does. The watcher may be back from an outage, so minions get the time to return from it too.
func (s *Service) Watch(ctx context.Context, row store.Job, gather time.Duration) iter.Seq2[BatchNews, error] {
	return func(yield func(BatchNews, error) bool) {
		var minions []string
		for target, err := range s.store.Targets(ctx, row.Serial) {
			if err != nil {
				yield(BatchNews{}, err)
				return
			}
			minions = append(minions, target.Minion)
		}
		if !yield(BatchNews{Group: minions}, nil) {
			return
		}
		for outcome, err := range s.Collect(ctx, Job{Job: row, timeout: settleTime, gather: gather}) {
			if !yield(BatchNews{Outcome: outcome, Started: true}, err) {
				return
			}
		}
	}
}

// A follower turns the rows of a batch into news.
type follower struct {
	*Service
	serial            int64
	yield             func(BatchNews, error) bool
	lastGroup         int64
	started, finished map[string]bool
}

func (f *follower) run(ctx context.Context, w *watcher) error {
	if err := f.catchUp(ctx, func(store.Target) bool { return false }); err != nil {
		return err
	}
	for {
		told := w.take()
		batch, err := f.store.Batch(ctx, f.serial)
		if err != nil {
			return err
		}
		if batch.Ended() || batch.Halt == store.FailedHard {
			return f.finish(ctx, batch)
		}
		targets, err := f.store.TargetsAmong(ctx, f.serial, told)
		if err == nil {
			err = f.advance(ctx, targets, func(t store.Target) bool { return t.State == store.Offline })
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return refusal.New(refusal.Unavailable, "the batch goes on, but this node has stopped watching it")
		case <-w.wake:
		case <-time.After(rereadEvery):
		}
	}
}

func (f *follower) finish(ctx context.Context, batch store.Batch) error {
	err := f.catchUp(ctx, func(t store.Target) bool {
		return batch.Ended() || batch.Halt == store.FailedHard && t.Minion == batch.Cause
	})
	if err != nil || batch.Halt == "" || batch.Halt == store.FailedHard {
		return err
	}
	return refusal.New(refusal.Conflict, "the batch did not reach all its minions: %s", HaltText(batch))
}

func (f *follower) catchUp(ctx context.Context, givenUp func(store.Target) bool) error {
	var targets []store.Target
	for target, err := range f.store.Targets(ctx, f.serial) {
		if err != nil {
			return err
		}
		targets = append(targets, target)
	}
	return f.advance(ctx, targets, givenUp)
}

// advance yields the new groups, and those of the targets that are over. The targets were read before the groups are, so
// one that is offline and in no group has missed the ping. Whether others that have not returned are over, givenUp says.
func (f *follower) advance(ctx context.Context, targets []store.Target, givenUp func(store.Target) bool) error {
	var groups []store.Group
	for group, err := range f.store.Groups(ctx, f.serial, f.lastGroup) {
		if err != nil {
			return err
		}
		groups, f.lastGroup = append(groups, group), group.Serial
		for _, minion := range group.Minions {
			f.started[minion] = true
		}
	}
	over := map[string]store.Target{}
	for _, t := range targets {
		inFlight := t.State == store.Sent || t.State == store.Offline && f.started[t.Minion]
		if !f.finished[t.Minion] && t.State != store.Waiting && t.State != store.Cancelled && (!inFlight || givenUp(t)) {
			over[t.Minion], f.finished[t.Minion] = t, true
		}
	}
	// An outcome follows its own group, and comes before the groups that started later.
	byGroup := make([][]store.Target, len(groups))
	for i, group := range slices.Backward(groups) {
		for _, minion := range group.Minions {
			if t, isOver := over[minion]; isOver {
				byGroup[i] = append(byGroup[i], t)
				delete(over, minion)
			}
		}
	}
	earlier := slices.DeleteFunc(targets, func(t store.Target) bool { return over[t.Minion] != t })
	slices.SortFunc(earlier, func(a, b store.Target) int { return cmp.Compare(a.Minion, b.Minion) })
	err := f.report(ctx, slices.Compact(earlier))
	for i := 0; i < len(groups) && err == nil; i++ {
		if !f.yield(BatchNews{Group: slices.Sorted(slices.Values(groups[i].Minions))}, nil) {
			return errEnough
		}
		err = f.report(ctx, byGroup[i])
	}
	return err
}

func (f *follower) report(ctx context.Context, targets []store.Target) error {
	for outcome, err := range f.outcomes(ctx, f.serial, targets) {
		if err != nil {
			return err
		}
		if !f.yield(BatchNews{Outcome: outcome, Started: f.started[outcome.Minion]}, nil) {
			return errEnough
		}
	}
	return nil
}
