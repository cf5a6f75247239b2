package master

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/master/roster"
	"strait/internal/store"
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
					if ids := must(t.Resolve(ctx, must(t.Compile(Selector{Target: target, Kind: kind})))); len(ids) != want {
						b.Fatalf("%s matches %d, want %d", target, len(ids), want)
					}
				}
			}
			for _, work := range []struct {
				name string
				do   func()
			}{
				{"start", func() { must(roster.Load(ctx, t.rows, nil)) }},
				{"glob", resolve("glob", "web*7", size/10)},
				{"grain", resolve("grain", "rack:7", size/100)},
				{"presence", func() { must(t.Present(ctx)) }},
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
func storedFleet(b *testing.B, size int) *Tenant {
	ctx, key := b.Context(), auth.PublicText(&rsaKeys()[1].PublicKey)
	server := must(Open(ctx, must(ParseConfig(filepath.Join(b.TempDir(), "master.toml"), "data_dir = \"data\"\n"+openTenant)), zap.NewNop()))
	b.Cleanup(func() { server.Close() })
	t, grains := must(server.Tenant("acme")), &value.Map{}
	for i := range 90 {
		grains.Set(fmt.Sprint("grain_", i), "a value of about the usual length")
	}
	must(0, t.rows.Ensure(ctx))
	must(0, t.rows.Update(ctx, func(tx *store.Tx) (err error) {
		for i := 0; i < size && err == nil; i++ {
			id := fmt.Sprintf("web%06d", i)
			grains.Set("rack", i%100)
			err = errors.Join(tx.PutMinion(id, store.Accepted, key), tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(grains)}))
		}
		return err
	}))
	l := must(t.wake(ctx))
	b.Cleanup(func() { clear(l.seats.byID) }) // there is nothing to close
	c := &conn{source: netip.MustParseAddrPort("192.0.2.1:4506")}
	for _, id := range l.roster.Accepted() {
		must(0, l.seats.add(&stream{minion: l.roster.Lookup(id), conn: c}, &t.Config().TenantLimits))
	}
	return t
}
