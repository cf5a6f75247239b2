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
