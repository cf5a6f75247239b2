package tenant

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"strait/internal/attempts"
	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/turns"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type noPorts struct{ Ports }

func (noPorts) Serve(map[string]bool) {}

func openRegistry(t *testing.T, text string) *Registry {
	dir, host := t.TempDir(), &Host{}
	file, err := config.Parse(filepath.Join(dir, "master.toml"), []byte(text), host)
	check(t, err)
	check(t, host.Complete(file, ""))
	db, err := store.Open(t.Context(), filepath.Join(dir, "strait.db"), zap.NewNop())
	check(t, err)
	reg := NewRegistry(Options{
		Node: &attempts.Node{Context: t.Context(), Tasks: &sync.WaitGroup{}}, Store: db, Log: zap.NewNop(), Gates: turns.NewGates(),
		Ports: noPorts{}, WorkDir: dir,
	})
	t.Cleanup(func() { check(t, errors.Join(reg.Close(func() {}), db.Close())) })
	check(t, reg.Open(t.Context(), host))
	return reg
}

func TestATenantThatLoadsManyKeysHoldsUpNoOther(t *testing.T) {
	const keys = 100_000
	ctx, reg := t.Context(), openRegistry(t, "[tenant.large]\n[tenant.small]\n")
	large, small := reg.Routing().tenants["large"], reg.Routing().tenants["small"]
	accept := func(tenant *Tenant, prefix string, n int) error {
		return tenant.rows.Update(ctx, func(tx *store.Tx) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = tx.PutMinion(fmt.Sprint(prefix, i), store.Accepted, "key")
			}
			return err
		})
	}
	check(t, large.rows.Ensure(ctx))
	check(t, accept(large, "web", keys))
	h, err := small.Acquire(ctx)
	check(t, err)

	// Loading holds this lock. Holding it here makes the load last until the other tenant has been seen to work.
	large.mu.Lock()
	var work errgroup.Group
	work.Go(func() error { return accept(large, "late", 1) })
	lab.Eventually(t, "the large tenant's change to wait", func() bool {
		_, err := large.rows.Minion(ctx, "late0")
		return err == nil && large.changes.Lag() > 0
	})
	err = errors.Join(accept(small, "db", 1), small.Fresh(), reg.Store.Health(ctx))
	heard := h.Fleet.Roster.Lookup("db0").Accepted()
	large.mu.Unlock()
	if err != nil || !heard {
		t.Errorf("the small tenant has heard of its key: %v; %v", heard, err)
	}

	work.Go(func() error { return accept(large, "meanwhile", 1) })
	loaded, err := large.Acquire(ctx)
	check(t, errors.Join(err, work.Wait(), reg.feed.await(ctx, "large")))
	if n := loaded.Fleet.Roster.Count(store.Accepted); n != keys+2 {
		t.Errorf("the large tenant has %d keys", n)
	}
}

func TestATenantThatIsBehindIsNotFresh(t *testing.T) {
	reg := openRegistry(t, "[tenant.a]\n[tenant.b]\n")
	a, b := reg.Routing().tenants["a"], reg.Routing().tenants["b"]
	a.mu.Lock()
	a.changes.Push(store.Change{Kind: store.MinionChanged}, time.Now().Add(-store.MaxLag-time.Second))
	errA, errB := a.Fresh(), b.Fresh()
	a.mu.Unlock()
	if !errors.Is(errA, store.ErrBehind) || errB != nil {
		t.Errorf("a: %v; b: %v", errA, errB)
	}
	check(t, reg.feed.await(t.Context(), "a"))
	check(t, a.Fresh())
}
