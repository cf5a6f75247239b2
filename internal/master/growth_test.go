package master

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

// BenchmarkFleet measures what grows with a fleet and needs no connections.
func BenchmarkFleet(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			t, ctx := storedFleet(b, size), b.Context()
			resolve := func(kind, target string, want int) func() {
				return func() {
					if ids := must(t.Fleet.Resolve(ctx, must(t.Fleet.Compile(fleet.Selector{Target: target, Kind: kind})))); len(ids) != want {
						b.Fatalf("%s matches %d, want %d", target, len(ids), want)
					}
				}
			}
			for _, work := range []struct {
				name string
				do   func()
			}{
				{"start", func() { must(roster.Load(ctx, t.Rows, nil)) }},
				{"glob", resolve("glob", "web*7", size/10)},
				{"grain", resolve("grain", "rack:7", size/100)},
				{"presence", func() { must(t.Fleet.Present(ctx)) }},
			} {
				b.Run(work.name, func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						work.do()
					}
				})
			}
		})
	}
}

// storedFleet returns a tenant whose minions have grains of a stock minion's size, and a stream each that leads nowhere.
func storedFleet(b *testing.B, size int) *tenant.Handle {
	ctx, key := b.Context(), auth.PublicText(&rsaKeys()[1].PublicKey)
	server := must(Open(ctx, must(ParseConfig(filepath.Join(b.TempDir(), "master.toml"), "data_dir = \"data\"\n"+openTenant)), zap.NewNop()))
	b.Cleanup(func() { server.Close() })
	t, grains := must(server.registry.Tenant("acme")), &value.Map{}
	for i := range 90 {
		grains.Set(fmt.Sprint("grain_", i), "a value of about the usual length")
	}
	must(0, t.Rows().Ensure(ctx))
	must(0, t.Rows().Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < size && err == nil; i++ {
			id := fmt.Sprintf("web%06d", i)
			grains.Set("rack", i%100)
			err = errors.Join(tx.PutMinion(id, store.Accepted, key), tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(grains)}))
		}
		return err
	}))
	h := acquire(t)
	for _, id := range h.Fleet.Roster.Accepted() {
		must(0, h.Fleet.Sessions.AddStream(&deadEnd{}, h.Fleet.Roster.Lookup(id), h.Fleet.Config))
	}
	return h
}

type deadEnd struct{ fleet.Stream }

func (*deadEnd) Source() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, 1}) }
func (*deadEnd) Close()             {}
