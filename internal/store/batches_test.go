package store

import (
	"testing"
	"time"

	"strait/internal/value"
)

func TestARestoredBatchDoesNotGoOn(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		acme := ensured(t, s, "acme")
		serial := addJob(t, acme, "db", "web")
		must(acme.Move(ctx, serial, []string{"db", "web"}, Offline, Waiting))
		change(t, acme, func(tx *Tx) error { return tx.AddBatch(serial, value.MapOf("name", "ann")) })
		change(t, acme, func(tx *Tx) error { return second(tx.AddGroup(serial, []string{"db"}, time.Now().Add(time.Hour))) })
		state := func() []any {
			now := time.Now()
			return []any{
				len(must(s.AbandonedBatches(ctx, now))), len(must(acme.HeldGroups(ctx, time.Time{}, now))),
				must(acme.Batch(ctx, serial)).Halt, must(acme.JobState(ctx, serial, "web")),
			}
		}
		want(t, "the batch before", state(), []any{1, 1, Halt(""), Waiting})
		check(t, restoreFrom(t, s, backUp(t, s, "acme"), RestoreOptions{Replace: true}))
		want(t, "the batch after a restore", state(), []any{0, 0, Interrupted, Cancelled})
	})
}
