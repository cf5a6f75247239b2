package store

import (
	"errors"
	"testing"
	"time"
)

func TestOnlyMarkedUsersWithoutASessionAreDeleted(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		acme, globex := ensured(t, s, "acme"), ensured(t, s, "globex")
		change(t, globex, func(tx *Tx) error { return tx.PutUser("other", "mark:x", nil) })
		change(t, acme, func(tx *Tx) error {
			return errors.Join(
				tx.PutUser("active", "mark:x", nil), tx.AddSession("active", "a", time.Now().Add(time.Hour)),
				tx.PutUser("expired", "mark:x", nil), tx.AddSession("expired", "b", time.Now().Add(-time.Hour)),
				tx.PutUser("local", "hash", nil), tx.DeleteUsersWithoutSession("mark:"),
			)
		})
		var names []string
		for _, user := range append(must(acme.Users(t.Context())), must(globex.Users(t.Context()))...) {
			names = append(names, user.Name)
		}
		want(t, "the users", names, []string{"active", "local", "other"})
	})
}
