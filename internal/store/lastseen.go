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
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(times)), maxBatch) {
		var b batch
		for _, id := range ids {
			b.add(`INSERT INTO last_seen SELECT tenant, id, CAST($3 AS BIGINT) FROM minions WHERE tenant = $1 AND id = $2
				ON CONFLICT (tenant, minion) DO UPDATE SET at = excluded.at WHERE last_seen.at < excluded.at`, t.tenant, id, micros(times[id]))
		}
		if err := t.Update(ctx, func(tx *Tx) error { return tx.runAll(b) }); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) deleteLastSeen(minion string) error {
	return tx.run(`DELETE FROM last_seen WHERE tenant = $1 AND minion = $2`, tx.tenant, minion)
}

// PresenceOf returns what the nodes that are alive last reported of one minion.
func (v View) PresenceOf(ctx context.Context, minion string) ([]Presence, error) {
	return all(ctx, v.sql, func(s *Presence) []any { return []any{&s.Minion, &s.Node, &s.Subscribed, &s.Address} }, `
		SELECT minion, node, subscribed, address FROM sightings
		WHERE tenant = $1 AND minion = $2 AND node IN (SELECT id FROM nodes WHERE seen > $3)`, v.tenant, minion, aliveSince())
}

// TellNodes gives every node a change of the kind MinionHeard or MinionWanted, for each of some minions.
func (t *Tenant) TellNodes(ctx context.Context, kind Kind, minions ...string) error {
	if len(minions) == 0 {
		return nil
	}
	return t.Update(ctx, func(tx *Tx) error {
		for _, id := range minions {
			tx.note(Change{Kind: kind, Minion: id})
		}
		return nil
	})
}
