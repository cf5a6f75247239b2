package budget

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// attempt is a call of Reserve that may still be waiting.
type attempt struct {
	*Reservation
	cancel func()
}

func start(t *testing.T, b *Budget, bytes int64, limits ...Limit) *attempt {
	ctx, cancel := context.WithCancel(t.Context())
	a := &attempt{cancel: cancel}
	go func() { a.Reservation, _ = b.Reserve(ctx, bytes, limits...) }()
	synctest.Wait()
	return a
}

func (a *attempt) want(t *testing.T, what string, granted bool) {
	t.Helper()
	synctest.Wait()
	if got := a.Reservation != nil; got != granted {
		t.Fatalf("%s: granted is %v", what, got)
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, all := &Budget{}, Limit{Name: "all", Bytes: 100}
		first := start(t, b, 60, all)
		if first.Contended() {
			t.Error("it is contended with nobody waiting")
		}
		large, small := start(t, b, 50, all), start(t, b, 10, all)
		small.want(t, "one that would fit, behind one that does not", false)
		if !first.Contended() || b.Waiting() != 2 {
			t.Errorf("contended is %v with %d waiting", first.Contended(), b.Waiting())
		}
		first.ShrinkTo(50)
		large.want(t, "after a shrink", true)
		small.want(t, "beyond the limit", false)
		first.Release()
		first.Release()
		small.want(t, "after a release", true)
		start(t, b, 41, all).want(t, "after a second release of the same", false)
	})
}

func TestAWaiterThatLeavesHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, one, all := &Budget{}, Limit{Name: "one"}, Limit{Name: "all", Bytes: 100}
		start(t, b, 60, all)
		leaver := start(t, b, 50, one, all)
		behind := start(t, b, 10, one, all)
		behind.want(t, "the second under a limit of one", false)
		leaver.cancel()
		behind.want(t, "once the first has left", true)
	})
}

func TestLargeReservations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, plain, capped := &Budget{}, Limit{Name: "plain", Bytes: 100}, Limit{Name: "capped", Bytes: 100, MaxCharge: 50}
		start(t, b, 500, plain).want(t, "too large, and alone", true)
		start(t, b, 1, plain).want(t, "beside it", false)
		start(t, b, 500, capped)
		start(t, b, 50, capped).want(t, "beside one that counts for half", true)
		start(t, b, 1, capped).want(t, "beyond that", false)
	})
}

func TestACrowdAllGetThroughWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, random := &Budget{}, rand.New(rand.NewPCG(1, 2))
		var held atomic.Int64
		var crowd sync.WaitGroup
		for range 500 {
			bytes, group := 1+random.Int64N(60), Limit{Name: fmt.Sprint(random.IntN(5)), Bytes: 50}
			crowd.Go(func() {
				r, err := b.Reserve(t.Context(), bytes, group, Limit{Name: "all", Bytes: 100})
				if now := held.Add(bytes); err != nil || now > 100 {
					t.Errorf("%d bytes are held: %v", now, err)
				}
				time.Sleep(time.Duration(bytes))
				held.Add(-bytes)
				r.Release()
			})
		}
		crowd.Wait()
		if len(b.accounts) > 0 || b.Waiting() > 0 {
			t.Errorf("%d accounts and %d waiters are left", len(b.accounts), b.Waiting())
		}
	})
}
