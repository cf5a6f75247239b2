package changes

import (
	"errors"
	"slices"
	"testing"
	"time"

	"strait/internal/store"
)

func TestAQueueKeepsItsOrderAndItsBound(t *testing.T) {
	for pushed, want := range map[int64][]int64{3: {1, 2, 3}, maxQueued + 2: {1, 0, maxQueued + 2}} {
		var applied []int64
		started, proceed := make(chan struct{}), make(chan struct{})
		queues := New(t.Context(), func(name string, change store.Change) {
			if name == "slow" {
				if change.Serial == 1 {
					close(started)
					<-proceed
				}
				applied = append(applied, change.Serial)
			}
		})
		slow, other := queues.Of("slow"), queues.Of("other")
		for i := range pushed {
			slow.Push(store.Change{Kind: store.JobAdded, Serial: i + 1}, time.Now())
			<-started
		}
		other.Push(store.Change{}, time.Now())
		errOther := other.Await(t.Context())
		close(proceed)
		if err := errors.Join(errOther, slow.Await(t.Context())); err != nil || !slices.Equal(applied, want) {
			t.Errorf("of %d changes, %d were applied, beginning %v: %v", pushed, len(applied), applied[:min(len(applied), 3)], err)
		}
		queues.Close()
	}
}

func TestAKeyDoesNotWaitForReturns(t *testing.T) {
	var applied []store.Kind
	var lag time.Duration
	var q *Queue
	started, proceed := make(chan struct{}), make(chan struct{})
	queues := New(t.Context(), func(_ string, change store.Change) {
		if applied = append(applied, change.Kind); change.Kind == store.JobAdded {
			close(started)
			<-proceed
		} else if change.Kind == store.MinionChanged {
			lag = q.Lag()
		}
	})
	defer queues.Close()
	q = queues.Of("acme")
	q.Push(store.Change{Kind: store.JobAdded}, time.Now())
	<-started
	q.Push(store.Change{Kind: store.ReturnAdded}, time.Now().Add(-time.Hour))
	q.Push(store.Change{Kind: store.MinionChanged}, time.Now())
	q.Push(store.Change{Kind: store.Event}, time.Now())
	close(proceed)
	want := []store.Kind{store.JobAdded, store.MinionChanged, store.ReturnAdded, store.Event}
	if err := q.Await(t.Context()); err != nil || !slices.Equal(applied, want) || lag < time.Hour {
		t.Errorf("%v were applied, with a lag of %v at the key: %v", applied, lag, err)
	}
}
