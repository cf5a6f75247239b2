package store

import (
	"testing"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

func TestStoredForCountsOneKeysRows(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		acme := ensured(t, s, "acme")
		fill(t, s, "globex")
		change(t, acme, accept("web"))
		serial, load := addJob(t, acme, "web", "db"), value.MapOf("fun", "test.ping")
		must(acme.PutResult(ctx, serial, "web", packed("mine"), false))
		must(acme.PutResult(ctx, serial, "db", packed("another's"), false))
		change(t, acme, func(tx *Tx) error { return tx.PutMine("web", "f", []byte{1}) })
		for _, job := range []struct{ peer, target string }{{"web", "db"}, {"", "web"}, {"", "db"}} {
			change(t, acme, func(tx *Tx) error {
				serial := must(tx.AddJob(Job{Load: load, Peer: job.peer}, []string{job.target}, time.Time{}))
				return second(tx.PutResult(serial, job.target, packed("mine"), false))
			})
		}
		want(t, "the bytes", must(acme.StoredFor(ctx, "web")), int64(2*len(packed("mine"))+1+MineOverhead+2*len(wire.Marshal(load))))
	})
}

func TestTheMineIsWholeHoweverItsPagesFall(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, ids := ensured(t, open(t, address), "acme"), numbered(pageSize+20)
		change(t, acme, func(tx *Tx) (err error) {
			for i := 0; i < len(ids) && err == nil; i++ {
				err = tx.PutMine(ids[i], "f", make([]byte, map[int]int{0: 2 * smallBlob, 3: smallBlob - 1, 4: smallBlob}[i]+1))
			}
			return err
		})
		var found []string
		for _, entry := range collect(acme.MineOf(t.Context(), "f", append(must(acme.MineOwners(t.Context(), "f")), "absent"))) {
			if len(entry.Packed) > 0 {
				found = append(found, entry.Minion)
			}
		}
		want(t, "the minions", found, ids)
	})
}
