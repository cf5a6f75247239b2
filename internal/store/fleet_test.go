package store

import (
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/value"
)

func TestUnacceptedKeysAndFalseClaimants(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		acme, globex := ensured(t, s, "acme"), ensured(t, s, "globex")
		for _, step := range []func(*Tx) error{
			accept("a"),
			func(tx *Tx) error { return tx.PutDeniedKey("a", "another") },
			func(tx *Tx) error { return tx.PutMinion("b", Pending, "new") },
			func(tx *Tx) error { return tx.PutMinion("c", Rejected, "bad") },
			func(tx *Tx) error { return tx.PutGrains(Grains{Minion: "honest"}) },
			func(tx *Tx) error { return tx.PutGrains(Grains{Minion: "liar", FalseClaims: "digest"}) },
		} {
			change(t, acme, step)
		}
		var keys []string
		for _, key := range must(acme.UnacceptedKeys(t.Context())) {
			keys = append(keys, key.ID+" "+string(key.State)+" "+key.PublicKey)
		}
		want(t, "keys", keys, []string{"a denied another", "b pending new", "c rejected bad"})
		want(t, "pending", []int{must(acme.CountPending(t.Context())), must(globex.CountPending(t.Context()))}, []int{1, 0})
		want(t, "claimants", must(acme.FalseClaimants(t.Context())), []string{"liar"})
		want(t, "another tenant's", len(must(globex.UnacceptedKeys(t.Context())))+len(must(globex.FalseClaimants(t.Context()))), 0)
	})
}

func TestJobsOfAnySizeAreListedInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, sizes := ensured(t, open(t, address), "acme"), []int{1, smallBlob, 2, 3}
		var last int64
		for _, size := range sizes {
			change(t, acme, func(tx *Tx) (err error) {
				last, err = tx.AddJob(Job{Load: value.MapOf("fun", strings.Repeat("f", size))}, nil, time.Time{})
				return err
			})
		}
		var listed []int
		for _, job := range collect(acme.Jobs(t.Context(), last)) {
			listed = append(listed, len(job.Load.Text("fun")))
		}
		want(t, "those before the last", listed, []int{2, smallBlob, 1})
	})
}

func TestJobsAreCounted(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		acme := ensured(t, s, "acme")
		addJob(t, ensured(t, s, "globex"), "a")
		addJob(t, acme, "a")
		change(t, acme, func(tx *Tx) error {
			_, err := tx.AddJob(Job{Load: value.MapOf("fun", "probe", "arg", []any{})}, []string{"a"}, time.Time{})
			return err
		})
		serial := addJob(t, acme, "a", "b", "c")
		must(acme.PutResult(ctx, serial, "a", packed(false), true))
		must(acme.PutResult(ctx, serial, "b", packed(false), true))

		counts := slices.DeleteFunc(must(acme.CountTargets(ctx, serial)), func(c TargetCount) bool { return c.Count == 0 })
		want(t, "counts", counts, []TargetCount{{Target{State: Offline}, 1}, {Target{State: Returned, Failed: true}, 2}})

		start := time.Now().Add(-90 * time.Minute)
		want(t, "activity", must(acme.Activity(ctx, start, time.Hour, 2, "probe")),
			[]Period{{Start: start}, {Start: start.Add(time.Hour), Jobs: 2, Failing: 1, Unanswered: 1, Failures: 2}})
		change(t, acme, func(tx *Tx) error { return tx.run(`UPDATE job_index SET fun = ''`) }) // as an earlier release left them
		want(t, "activity of old jobs", must(acme.Activity(ctx, start, time.Hour, 2, "probe")),
			[]Period{{Start: start}, {Start: start.Add(time.Hour), Jobs: 2, Failing: 1, Unanswered: 1, Failures: 2}})
		want(t, "activity before the jobs", must(acme.Activity(ctx, start, time.Hour, 1, "probe")), []Period{{Start: start}})
	})
}
