package store

import (
	"errors"
	"testing"
	"time"
)

func TestAKeyCheckFindsWhatChangedBeforeItAndSince(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		acme, ids, keys := ensured(t, s, "acme"), []string{"e", "d", "c", "b", "a"}, map[string]string{}
		for _, id := range ids {
			change(t, acme, accept(id))
			keys[id] = "key of " + id
		}
		change(t, acme, func(tx *Tx) error { return tx.DeleteMinion("a") })
		begun := must(acme.CheckKeys(ctx, ids, keys))
		var changed []string
		finish := func(tx *Tx) (err error) {
			changed, err = begun.Changed(tx)
			return err
		}

		other := open(t, address)
		change(t, other.Tenant("acme"), func(tx *Tx) error { return tx.PutMinion("b", Accepted, "another") })
		change(t, other.Tenant("acme"), func(tx *Tx) error { return tx.RecordVersion("c", 3, 0) })
		change(t, other.Tenant("globex"), func(tx *Tx) error { return tx.DeleteMinion("e") })
		reject := func(tx *Tx) error { return tx.PutMinion("d", Rejected, keys["d"]) }
		check(t, errors.Join(together(t, s, func() error { return acme.Update(ctx, reject) }, func() error { return acme.Update(ctx, finish) })...))
		want(t, "the changed keys", changed, []string{"d", "b", "a"})

		check(t, s.PruneChanges(ctx, time.Now().Add(2*keepChanges)))
		change(t, acme, finish)
		want(t, "once the log is pruned", changed, []string{"d", "b", "a"})
	})
}
