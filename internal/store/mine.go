package store

import (
	"context"
	"errors"
	"iter"
	"slices"

	"strait/internal/redact"
)

// A MineEntry is what one minion has put in the mine for one function.
type MineEntry struct {
	Minion string
	Packed []byte
}

// MineOwners returns, in order, the minions that have an entry for a function. It reads no entry.
func (v View) MineOwners(ctx context.Context, fun string) (minions []string, err error) {
	pages := paged(func(after string) ([]string, error) {
		return all(ctx, v.sql, column[string],
			`SELECT minion FROM mine WHERE tenant = $1 AND fun = $2 AND minion > $3 ORDER BY minion LIMIT $4`, v.tenant, fun, after, 4*pageSize)
	})
	for minion, err := range pages {
		if err != nil {
			return nil, err
		}
		minions = append(minions, minion)
	}
	return minions, nil
}

var ofFunction = keyStart{`tenant, fun`, `$1, $2`}

// MineOf yields the entries that some minions have for a function, in the order given.
func (v View) MineOf(ctx context.Context, fun string, minions []string) iter.Seq2[MineEntry, error] {
	return func(yield func(MineEntry, error) bool) {
		const fixed = 3
		for these, args := range v.sql.among(ofFunction, minions, v.tenant, fun, smallBlob) {
			rows, err := all(ctx, v.sql, func(e *MineEntry) []any { return []any{&e.Minion, &e.Packed} },
				`SELECT minion, CASE WHEN length(entry) <= $3 THEN entry END FROM mine WHERE `+these, args...)
			if err != nil {
				yield(MineEntry{}, err)
				return
			}
			for _, minion := range args[fixed:] {
				i := slices.IndexFunc(rows, func(e MineEntry) bool { return e.Minion == minion })
				if i < 0 {
					continue
				}
				entry, err := v.completeMineEntry(ctx, fun, rows[i])
				if errors.Is(err, ErrNotFound) { // it was deleted a moment ago
					continue
				}
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

// completeMineEntry reads an entry that was too large to come with the others, and opens it.
func (v View) completeMineEntry(ctx context.Context, fun string, e MineEntry) (_ MineEntry, err error) {
	if e.Packed == nil {
		e.Packed, err = one(ctx, v.sql, column[[]byte],
			`SELECT entry FROM mine WHERE tenant = $1 AND fun = $2 AND minion = $3`, v.tenant, fun, e.Minion)
	}
	if err == nil {
		e.Packed, err = v.openRedacted(ctx, inMine, e.Packed)
	}
	return e, err
}

// PutMine replaces a minion's entry for a function.
func (tx *Tx) PutMine(minion, fun string, packed []byte) error {
	if err := tx.DeleteMine(minion, fun); err != nil {
		return err
	}
	sealed, err := tx.sealRedacted(inMine, packed)
	if err != nil {
		return err
	}
	tx.grown += mineSize(sealed)
	return tx.run(`INSERT INTO mine VALUES ($1, $2, $3, $4)`, tx.tenant, redact.Text(fun), minion, sealed)
}

// MineOverhead is added to each entry's size, so that many small entries also reach the limit.
const MineOverhead = 512

// storedMineSize is mineSize in SQL.
const storedMineSize = `length(entry) + 512`

func mineSize(packed []byte) int64 { return int64(len(packed)) + MineOverhead }

// DeleteMine deletes a minion's entry for a function.
func (tx *Tx) DeleteMine(minion, fun string) error {
	_, err := tx.deleteCounted(`DELETE FROM mine WHERE tenant = $1 AND fun = $2 AND minion = $3 RETURNING `+storedMineSize,
		tx.tenant, redact.Text(fun), minion)
	return err
}

// FlushMine deletes all of a minion's entries.
func (tx *Tx) FlushMine(minion string) error {
	_, err := tx.deleteCounted(`DELETE FROM mine WHERE tenant = $1 AND minion = $2 RETURNING `+storedMineSize, tx.tenant, minion)
	return err
}
