package store

import (
	"context"
	"maps"
	"slices"
	"time"
)

// LastSeen returns the time that was last stored for a minion, or zero.
func (v View) LastSeen(ctx context.Context, minion string) (time.Time, error) {
	return optional(one(ctx, v.sql, func(at *time.Time) []any { return []any{timeIn{at}} },
		`SELECT at FROM last_seen WHERE tenant = $1 AND minion = $2`, v.tenant, minion))
}

// PutLastSeen stores when minions were last seen, a few in each transaction. A time never goes back, and an id without a
// key gets none.
func (t *Tenant) PutLastSeen(ctx context.Context, times map[string]time.Time) error {
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(times)), maxPresence) {
		given := make([][]any, len(ids))
		for i, id := range ids {
			given[i] = []any{id, micros(times[id])}
		}
		err := t.updatePresence(ctx, func(tx *Tx) error {
			return tx.run(`INSERT INTO last_seen SELECT $1, value ->> 0, CAST(value ->> 1 AS BIGINT) FROM `+tx.sql.givenRows(`$2`)+`
				WHERE (SELECT 1 FROM minions WHERE tenant = $1 AND id = value ->> 0`+tx.sql.lockOrSkip(`KEY SHARE`)+`) = 1
				ON CONFLICT (tenant, minion) DO UPDATE SET at = excluded.at WHERE last_seen.at < excluded.at`, t.tenant, asJSON(given))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
