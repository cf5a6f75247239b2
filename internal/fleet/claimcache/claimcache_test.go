package claimcache

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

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

func openRows(t *testing.T) *store.Tenant {
	db := must(store.Open(t.Context(), filepath.Join(t.TempDir(), "strait.db"), zap.NewNop()))
	t.Cleanup(func() { must(0, db.Close()) })
	return db.Tenant("acme")
}

func put(t *testing.T, rows *store.Tenant, id string, grains *value.Map) {
	must(0, rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(grains)}) }))
}

func TestTheCacheAgreesWithTheStore(t *testing.T) {
	rows, ctx, random := openRows(t), t.Context(), rand.New(rand.NewPCG(1, 2))
	cache, ids := New(rows), []string{"a", "b", "c", "d", "e"}
	values := []any{"x", "y", int64(1), nil, []any{"x"}, value.MapOf("k", "v"), strings.Repeat("long", maxEntry)}
	for step := range 300 {
		id, grains := ids[random.IntN(len(ids))], &value.Map{}
		for range random.IntN(4) {
			grains.Set([]any{"os", "osfinger", "rack", "rack", int64(7)}[random.IntN(5)], values[random.IntN(len(values))])
		}
		for i := 0; step%100 == 70 && i < maxColumns; i++ {
			grains.Set(fmt.Sprint("o", i), true)
		}
		switch random.IntN(12) {
		case 0:
			must(0, rows.Update(ctx, func(tx *store.Tx) error { return tx.ClearGrains(id) }))
		case 1:
			must(0, rows.Update(ctx, func(tx *store.Tx) error { return tx.DeleteMinion(id) }))
		case 2:
			must(0, cache.Fill(ctx, ids[:1+random.IntN(len(ids))]))
		default:
			put(t, rows, id, grains)
		}
		cache.Forget(id)

		start := []string{"o", "osf", "rack", "none"}[random.IntN(4)]
		wanted := func(key string) bool { return strings.HasPrefix(key, start) }
		got, stored := must(cache.Read(ctx, ids, wanted)), must(rows.ClaimsOf(ctx, ids))
		for _, id := range ids {
			a, _ := wire.UnmarshalKeys(got[id], wanted) // no grains give an empty map
			b, _ := wire.UnmarshalKeys(stored[id], wanted)
			if !value.Equal(a, b) || store.AreCleared(got[id]) != store.AreCleared(stored[id]) {
				t.Fatalf("step %d: %s has %v in the cache, and %v in the store", step, id, a, b)
			}
		}
	}
}

func TestACachedGrainIsNotReadAgain(t *testing.T) {
	rows, ids := openRows(t), []string{"web01"}
	cache := New(rows)
	read := func() string {
		return must(wire.UnmarshalMap(must(cache.Read(t.Context(), ids, func(string) bool { return true }))["web01"])).Text("os")
	}
	put(t, rows, "web01", value.MapOf("os", "old"))
	must(0, cache.Fill(t.Context(), ids))
	put(t, rows, "web01", value.MapOf("os", "new"))
	before := read()
	cache.Reset()
	if after := read(); before != "old" || after != "new" {
		t.Errorf("the cache gives %q, and after a reset %q", before, after)
	}
}
