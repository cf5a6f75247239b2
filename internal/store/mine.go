package store

import (
	"context"
	"iter"
)

// A MineEntry is what one minion has put in the mine for one function.
type MineEntry struct {
	Minion string
	Packed []byte
}

// minePage is how many bytes of entries are read at once, and then one entry more.
const minePage = 1 << 20

// Mine yields every minion's entry for a function.
func (v View) Mine(ctx context.Context, fun string) iter.Seq2[MineEntry, error] {
	return paged(func(after MineEntry) ([]MineEntry, error) {
		return all(ctx, v.sql, func(e *MineEntry) []any { return []any{&e.Minion, &e.Packed} },
			`SELECT minion, entry FROM mine WHERE tenant = $1 AND fun = $2 AND minion > $3 AND minion <= (
				SELECT MAX(minion) FROM (SELECT minion, SUM(size) OVER (ORDER BY minion) - size AS earlier FROM (
					SELECT minion, length(entry) AS size FROM mine WHERE tenant = $1 AND fun = $2 AND minion > $3 ORDER BY minion LIMIT $4
				) AS sizes) AS sums WHERE earlier < $5
			) ORDER BY minion`, v.tenant, fun, after.Minion, pageSize, minePage)
	})
}

// PutMine replaces a minion's entry for a function.
func (tx *Tx) PutMine(minion, fun string, packed []byte) error {
	if err := tx.DeleteMine(minion, fun); err != nil {
		return err
	}
	tx.grown += mineSize(packed)
	return tx.run(`INSERT INTO mine VALUES ($1, $2, $3, $4)`, tx.tenant, fun, minion, packed)
}

// MineOverhead is what an entry counts for beyond its bytes, so that many small ones cannot slip under the limit.
const MineOverhead = 512

const mineDeleted = ` RETURNING length(entry) + 512`

func mineSize(packed []byte) int64 { return int64(len(packed)) + MineOverhead }

// DeleteMine deletes a minion's entry for a function.
func (tx *Tx) DeleteMine(minion, fun string) error {
	_, err := tx.shrink(`DELETE FROM mine WHERE tenant = $1 AND fun = $2 AND minion = $3`+mineDeleted,
		tx.tenant, fun, minion)
	return err
}

// FlushMine deletes all of a minion's entries.
func (tx *Tx) FlushMine(minion string) error {
	_, err := tx.shrink(`DELETE FROM mine WHERE tenant = $1 AND minion = $2`+mineDeleted, tx.tenant, minion)
	return err
}
