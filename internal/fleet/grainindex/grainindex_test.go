package grainindex

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openStore(t *testing.T) *store.Store {
	db := must(store.Open(t.Context(), filepath.Join(t.TempDir(), "strait.db"), zap.NewNop()))
	t.Cleanup(func() { must(0, db.Close()) })
	return db
}

func put(t *testing.T, rows *store.Tenant, id string, grains *value.Map) {
	must(0, rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(grains)}) }))
}

func readOS(t *testing.T, index *Index, id string) string {
	return must(wire.UnmarshalMap(must(index.NewReader([]string{"os"}).Read(t.Context(), []string{id}))[0])).Text("os")
}

func TestTheIndexAgreesWithTheStore(t *testing.T) {
	rows, ctx, random := openStore(t).Tenant("acme"), t.Context(), rand.New(rand.NewPCG(1, 2))
	index, ids := New(rows), []string{"a", "b", "c", "d", "e"}
	keys := []string{"os", "osfinger", "rack", "late", "o3", strings.Repeat("k", maxKey+1)}
	for step := range 500 {
		id, grains := ids[random.IntN(len(ids))], &value.Map{}
		values := []any{
			"x", int64(1), nil, []any{"x"}, value.MapOf("k", "v"), strings.Repeat("v", maxSharedValue),
			fmt.Sprint(step), []any{fmt.Sprint(step)}, step, fmt.Sprintf("%240d", random.Int()), fmt.Sprintf("%300d", step),
		}
		for range random.IntN(12) {
			var key any = keys[random.IntN(len(keys))]
			if random.IntN(10) == 0 || key == "late" && step < 420 {
				key = int64(7)
			}
			grains.Set(key, values[random.IntN(len(values))])
		}
		for i := 0; step == 400 && i < maxColumns; i++ {
			grains.Set(fmt.Sprint("o", i), true)
		}
		switch random.IntN(16) {
		case 0:
			must(0, rows.Update(ctx, func(tx *store.Tx) error { return tx.ClearGrains(id) }))
		case 1:
			must(0, rows.Update(ctx, func(tx *store.Tx) error { return tx.DeleteMinion(id) }))
		default:
			put(t, rows, id, grains)
		}
		if index.Forget(id); step%7 == 0 {
			must(0, index.Fill(ctx, ids[:3+random.IntN(3)]))
		}

		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		some := keys[:1+random.IntN(2)]
		wanted := func(key string) bool { return slices.Contains(some, key) }
		got, stored := must(index.NewReader(some).Read(ctx, ids)), must(rows.ClaimsOf(ctx, ids))
		for i, id := range ids {
			a, _ := wire.UnmarshalKeys(got[i], wanted) // no grains give an empty map
			b, _ := wire.UnmarshalKeys(stored[id], wanted)
			if !value.Equal(a, b) || store.AreCleared(got[i]) != store.AreCleared(stored[id]) {
				t.Fatalf("step %d: %s has %v in the index, and %v in the store", step, id, a, b)
			}
		}
	}
}

func TestAGrainThatDiffersOnEveryMinionIsNotReadAgain(t *testing.T) {
	rows := openStore(t).Tenant("acme")
	index, ids := New(rows), make([]string, 3*fewShared)
	for i := range ids {
		ids[i] = fmt.Sprint("web", i)
		put(t, rows, ids[i], value.MapOf("os", "of "+ids[i]))
	}
	must(0, index.Fill(t.Context(), ids))
	for _, id := range ids {
		put(t, rows, id, value.MapOf("os", "new"))
		if got := readOS(t, index, id); got != "of "+id {
			t.Fatalf("the index, which has heard of no change, gives %q for %s", got, id)
		}
	}
	if shared := len(index.columns["os"].shared); shared != fewShared {
		t.Errorf("%d values are shared, though none came twice", shared)
	}
	if index.Reset(); readOS(t, index, ids[0]) != "new" || index.Filled() {
		t.Errorf("a reset has left something")
	}
}

func TestCatchUpWaitsForChangesThatWereCommitted(t *testing.T) {
	db := openStore(t)
	rows := db.Tenant("acme")
	index := New(rows)
	if err := index.CatchUp(t.Context()); !errors.Is(err, store.ErrBehind) {
		t.Errorf("an index that follows nothing catches up with the error %v", err)
	}
	must(0, db.Follow(t.Context(), func(_ context.Context, changes []store.Change) error {
		time.Sleep(5 * time.Millisecond) // a node that lags
		for _, change := range changes {
			index.Forget(change.Minion)
		}
		return nil
	}))
	for i := range 20 {
		put(t, rows, "web01", value.MapOf("os", fmt.Sprint(i)))
		must(0, index.CatchUp(t.Context()))
		if got := readOS(t, index, "web01"); got != fmt.Sprint(i) {
			t.Fatalf("the grain is %d, and the index gives %s", i, got)
		}
	}
	if index.Close(); index.CatchUp(t.Context()) == nil {
		t.Errorf("a closed index says that it has caught up")
	}
}
