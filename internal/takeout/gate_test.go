package takeout

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/refusal"
)

func TestTheGateBoundsEachTenantTheNodeAndSlowReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		read := func(tenant string, rate int) <-chan error {
			done := make(chan error, 1)
			go func() {
				done <- g.Run(t.Context(), tenant, func(ctx context.Context, progress Progress) error {
					for i := 0; i < 600 && ctx.Err() == nil; i++ {
						time.Sleep(time.Second)
						progress(rate)
					}
					return ctx.Err()
				})
			}()
			synctest.Wait()
			return done
		}
		want := func(what string, done <-chan error, reason refusal.Reason) {
			if err := <-done; reason == "" && err != nil || reason != "" && !refusal.Is(err, reason) {
				t.Errorf("%s: got %v, want %q", what, err, reason)
			}
		}
		steady := read("acme", slowestRate)
		want("a second of one tenant", read("acme", slowestRate), refusal.Busy)
		slow := read("globex", slowestRate/2)
		want("a third on the node", read("initech", slowestRate), refusal.Busy)
		want("a slow reader", slow, refusal.TooSlow)
		want("the next in its place", read("initech", slowestRate), "")
		want("a steady reader", steady, "")
	})
}
