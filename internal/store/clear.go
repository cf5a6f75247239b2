package store

import (
	"bytes"
	"context"
)

// clearedClaims is an empty map in a longer form than any that is packed from a minion's grains. So it reads as no
// grains, and can still be told from those of a minion that has claimed none.
var clearedClaims = []byte{0xde, 0, 0}

// AreCleared reports whether packed grains are those that [Tx.ClearGrains] has left.
func AreCleared(claims []byte) bool { return bytes.Equal(claims, clearedClaims) }

// ClearGrains forgets what a minion has claimed, if anything.
func (tx *Tx) ClearGrains(minion string) error {
	row, err := tx.Grains(tx.ctx, minion)
	if err != nil || row.Minion == "" {
		return err
	}
	row.Claimed = clearedClaims
	return tx.PutGrains(row)
}

// MineFunctions returns, in order, the functions for which a minion has an entry in the mine.
func (v View) MineFunctions(ctx context.Context, minion string) ([]string, error) {
	return all(ctx, v.sql, column[string], `SELECT fun FROM mine WHERE tenant = $1 AND minion = $2 ORDER BY fun`, v.tenant, minion)
}
