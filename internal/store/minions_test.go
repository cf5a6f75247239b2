package store

import (
	"errors"
	"testing"

	"strait/internal/value"
)

func TestDeletingAKeyThatWasNeverAcceptedKeepsTheOperatorsGrant(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		acme, grant := ensured(t, open(t, address), "acme"), GrantRow{Grains: value.MapOf("roles", "db")}
		for id, c := range map[string]struct {
			state         KeyState
			version, kept int
		}{"pending": {Pending, 0, 1}, "turned-away": {Rejected, 0, 1}, "accepted": {Accepted, 0, 0}, "once-served": {Rejected, 3, 0}} {
			change(t, acme, func(tx *Tx) error {
				return errors.Join(tx.PutGrants(id, "operator", grant), tx.PutGrants(id, "token", grant),
					tx.PutMinion(id, c.state, "key"), tx.RecordVersion(id, c.version, 0), tx.DeleteMinion(id))
			})
			want(t, "the grants of "+id, len(must(acme.Grants(t.Context(), id))), c.kept)
		}
	})
}
