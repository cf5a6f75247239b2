package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"strait/internal/value"
)

func countRows(t *testing.T, s *Store, table string) int {
	return must(one(t.Context(), s.pool, column[int], `SELECT COUNT(*) FROM `+table))
}

func tryLargeJob(t *testing.T, tenant *Tenant, ids []string, alongside func(*Tx) error) (serial int64, err error) {
	targets := &NewTargets{Minions: ids}
	err = tenant.UpdateWithTargets(t.Context(), targets, func(tx *Tx) (err error) {
		serial, err = tx.AddJobFor(Job{Load: value.MapOf("fun", "test.ping")}, targets, time.Time{})
		return errors.Join(err, alongside(tx))
	})
	return serial, err
}

func addLargeJob(t *testing.T, tenant *Tenant) int64 {
	return must(tryLargeJob(t, tenant, numbered(largeJob), func(*Tx) error { return nil }))
}

func wantCounts(t *testing.T, tenant *Tenant, serial int64, targets []Target) {
	t.Helper()
	got, counted := map[Target]int{}, map[Target]int{}
	for _, target := range targets {
		counted[Target{State: target.State, Failed: target.Failed}]++
	}
	for _, c := range must(tenant.CountTargets(t.Context(), serial)) {
		if c.Count != 0 {
			got[c.Target] = c.Count
		}
	}
	want(t, "the counts", got, counted)
}

func TestTargetsAgreeWithAMap(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ctx, random := ensured(t, open(t, address), "acme"), t.Context(), rand.New(rand.NewPCG(1, 2))
		everyone, model := numbered(12_000), map[string]Target{}
		for _, id := range everyone {
			if random.IntN(4) > 0 {
				model[id] = Target{Minion: id, State: Offline}
			}
		}
		serial := must(tryLargeJob(t, acme, slices.Collect(maps.Keys(model)), func(*Tx) error { return nil }))
		among := func(ids []string) (targets []Target) {
			for _, id := range sortedSet(ids) {
				if target, found := model[id]; found {
					targets = append(targets, target)
				}
			}
			return targets
		}
		states := []JobState{Offline, Offline, Sent, Lost, Waiting, Skipped}
		for round := range 30 {
			var some []string
			for range 1 << random.IntN(11) {
				some = append(some, everyone[random.IntN(len(everyone))])
			}
			if round == 15 {
				want(t, "the list", must(acme.TargetList(ctx, serial)), slices.Sorted(maps.Keys(model))) // which is now cached
			}
			for _, id := range some[:min(len(some), 3)] {
				before, isTarget := model[id]
				stored := must(acme.PutResult(ctx, serial, id, packed(id), round%2 == 0))
				if want(t, "the return's being stored", stored, isTarget && before.State != Returned); stored {
					model[id] = Target{id, Returned, round%2 == 0}
				}
			}
			from, to := states[random.IntN(len(states))], states[random.IntN(len(states))]
			want(t, "before the move", must(acme.Move(ctx, serial, some, from, to)), among(some))
			for _, id := range some {
				if model[id].State == from {
					model[id] = Target{Minion: id, State: to}
				}
			}
			want(t, "after the move", must(acme.TargetsAmong(ctx, serial, some)), among(some))
		}
		want(t, "all", collect(acme.Targets(ctx, serial)), among(everyone))
		wantCounts(t, acme, serial, among(everyone))
	})
}

func TestAJobThatFailsLeavesNoTargets(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		acme := ensured(t, s, "acme")
		wantError(t, second(tryLargeJob(t, acme, numbered(largeJob), func(*Tx) error { return errors.New("refused") })), "refused")
		wantError(t, second(tryLargeJob(t, acme, []string{"a/b"}, func(*Tx) error { return nil })), "cannot be a minion's id")
		want(t, "pages", countRows(t, s, "target_pages"), 0)
		want(t, "jobs", countRows(t, s, "jobs"), 0)
	})
}

func TestOfTwoNodesOneClaimsEachMinion(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		nodes := []*Tenant{ensured(t, open(t, address), "acme"), open(t, address).Tenant("acme")}
		serial, claimed := addLargeJob(t, nodes[0]), make([][]string, 4)
		var wg sync.WaitGroup
		for i := range claimed {
			wg.Go(func() {
				for some := range slices.Chunk(numbered(largeJob), 300+i) {
					for _, before := range must(nodes[i%2].Move(t.Context(), serial, some, Offline, Sent)) {
						if before.State == Offline {
							claimed[i] = append(claimed[i], before.Minion)
						}
					}
				}
			})
		}
		wg.Wait()
		want(t, "the claims", slices.Sorted(slices.Values(slices.Concat(claimed...))), numbered(largeJob))
	})
}

func TestSerialsRiseInTheOrderThatNodesHearOfJobs(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		a, b := open(t, address), open(t, address)
		ensured(t, a, "acme")
		heard := follow(t, b)
		var wg sync.WaitGroup
		for _, node := range []*Store{a, b, a, b} {
			wg.Go(func() { addLargeJob(t, node.Tenant("acme")) })
			wg.Go(func() { addJob(t, node.Tenant("acme"), "web") })
		}
		wg.Wait()
		var serials []int64
		for _, c := range heard.await(t, 8) {
			serials = append(serials, c.Serial)
		}
		want(t, "the serials", serials, slices.Compact(slices.Sorted(slices.Values(serials))))
	})
}

func TestEachReturnOfTwoNodesIsStoredAndHeardOnce(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		a, b, ctx := open(t, address), open(t, address), t.Context()
		acme, ids := ensured(t, a, "acme"), numbered(1000)
		serial := addLargeJob(t, acme)
		start, heardA, heardB := changeID(clockOf(t, a), 0), follow(t, a), follow(t, b)
		var wg sync.WaitGroup
		for first := range 100 {
			for _, node := range []*Store{a, b} { // every minion repeats its return to the other node
				wg.Go(func() {
					for i := first; i < len(ids); i += 100 {
						must(node.Tenant("acme").PutResult(ctx, serial, ids[i], packed(ids[i]), false))
						if must(acme.Result(ctx, serial, ids[i])) == nil {
							t.Errorf("the return of %s was acknowledged, and is not stored", ids[i])
						}
					}
				})
			}
		}
		wg.Wait()
		changes := heardA.await(t, len(ids))
		want(t, "what the other node heard", fmt.Sprint(heardB.await(t, len(ids))), fmt.Sprint(changes))
		var minions []string
		for i, c := range changes {
			if minions = append(minions, c.Minion); i > 0 && c.ID <= changes[i-1].ID {
				t.Errorf("the id %d follows %d", c.ID, changes[i-1].ID)
			}
		}
		want(t, "the returns", slices.Sorted(slices.Values(minions)), ids)
		want(t, "a replay", fmt.Sprint(collect(acme.EventsAfter(ctx, start))), fmt.Sprint(changes))
		want(t, "a replay from the middle", fmt.Sprint(collect(acme.EventsAfter(ctx, changes[500].ID))), fmt.Sprint(changes[501:]))
	})
}
