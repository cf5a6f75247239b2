package roster

import (
	"context"
	"errors"

	"strait/auth"
	"strait/internal/refusal"
	"strait/internal/store"
)

// UpdateFor changes a minion's rows, unless its key has been deleted since it asked. Otherwise a request that was
// under way could leave data behind for the id's next owner.
func (r *Roster) UpdateFor(ctx context.Context, m *Member, change func(*store.Tx) error) error {
	return r.rows.Update(ctx, func(tx *store.Tx) error {
		row, err := tx.Minion(tx.Context(), m.ID)
		if errors.Is(err, store.ErrNotFound) || err == nil && (row.State != store.Accepted || row.PublicKey != m.PublicKey) {
			return refusal.New(refusal.UnknownKey, "the key is no longer accepted")
		}
		if err != nil {
			return err
		}
		return change(tx)
	})
}

// RecordVersion stores the envelope version and the algorithms that a minion has used.
func (r *Roster) RecordVersion(ctx context.Context, m *Member, version int, suite auth.Suite) error {
	return r.UpdateFor(ctx, m, func(tx *store.Tx) error { return tx.RecordVersion(m.ID, version, int(suite)) })
}
