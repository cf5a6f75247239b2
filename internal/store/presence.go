package store

import (
	"context"
	"iter"
	"maps"
	"slices"
)

// What nodes report of their minions is written beside the log: who is connected where, addresses, and when each minion
// was last seen.
const (
	// maxPresence is how many minions one such transaction is about.
	maxPresence = 1024
	// presenceLock is the key of an advisory lock, one for each schema.
	presenceLock = `'sightings'::regclass::oid::bigint`
)

// updatePresence is updateAside for what nodes report. It shares a lock that [Tx.erase] takes for itself, since the two
// would otherwise lock the same rows in different orders.
func (t *Tenant) updatePresence(ctx context.Context, change func(*Tx) error) error {
	return t.updateAside(ctx, func(tx *Tx) error {
		if err := tx.lockPresence(`pg_advisory_xact_lock_shared`); err != nil {
			return err
		}
		return change(tx)
	})
}

func (tx *Tx) lockPresence(function string) error {
	if !tx.sql.postgres {
		return nil
	}
	_, err := tx.sql.exec(tx.ctx, `SELECT `+function+`(`+presenceLock+`)`)
	return err
}

// lockOrSkip ends a SELECT that leaves out the keys which an update is changing. To wait for those could deadlock.
func (s *statements) lockOrSkip(strength string) string {
	if !s.postgres {
		return ""
	}
	return ` FOR ` + strength + ` SKIP LOCKED`
}

// A Presence is how one minion is connected to one node. With neither a subscription nor an address, it is not
// connected.
type Presence struct {
	Minion, Node string
	Subscribed   bool   // it has a stream, and responds
	Address      string // of its stream
}

// Presence yields what every node, alive or not, last reported.
func (v View) Presence(ctx context.Context) iter.Seq2[Presence, error] {
	return paged(func(after Presence) ([]Presence, error) {
		return all(ctx, v.sql, func(s *Presence) []any { return []any{&s.Minion, &s.Node, &s.Subscribed, &s.Address} }, `
			SELECT minion, node, subscribed, address FROM sightings
			WHERE tenant = $1 AND (minion, node) > ($2, $3) ORDER BY minion, node LIMIT $4`,
			v.tenant, after.Minion, after.Node, 16*pageSize)
	})
}

// PresenceOf returns what the nodes that are alive last reported of one minion.
func (v View) PresenceOf(ctx context.Context, minion string) ([]Presence, error) {
	return all(ctx, v.sql, func(s *Presence) []any { return []any{&s.Minion, &s.Node, &s.Subscribed, &s.Address} }, `
		SELECT minion, node, subscribed, address FROM sightings
		WHERE tenant = $1 AND minion = $2 AND node IN (SELECT id FROM nodes WHERE seen > $3)`, v.tenant, minion, aliveSince())
}

// PutPresence stores the rows that have changed, a few in each transaction. The list names a minion once for each node.
func (t *Tenant) PutPresence(ctx context.Context, list []Presence) error {
	for some := range slices.Chunk(list, maxPresence) {
		var b batch
		var given [][]any
		for _, s := range some {
			if s.Subscribed || s.Address != "" {
				given = append(given, []any{s.Minion, s.Node, flag(s.Subscribed), s.Address})
			} else {
				b.add(`DELETE FROM sightings WHERE tenant = $1 AND minion = $2 AND node = $3`, t.tenant, s.Minion, s.Node)
			}
		}
		if len(given) > 0 { // without its WHERE, SQLite would read ON as part of a join
			b.add(`INSERT INTO sightings SELECT $1, value ->> 0, value ->> 1, CAST(value ->> 2 AS INTEGER), value ->> 3 FROM `+t.sql.givenRows(`$2`)+`
				WHERE true ON CONFLICT (tenant, minion, node) DO UPDATE SET subscribed = excluded.subscribed, address = excluded.address`,
				t.tenant, asJSON(given))
		}
		if err := t.updatePresence(ctx, func(tx *Tx) error { return tx.runAll(b) }); err != nil {
			return err
		}
	}
	return nil
}

// PutAddresses stores minions' new addresses, by id, a few in each transaction.
func (t *Tenant) PutAddresses(ctx context.Context, addresses map[string]string) error {
	put := `UPDATE minions SET address = $3
		WHERE tenant = $1 AND id = (SELECT id FROM minions WHERE tenant = $1 AND id = $2` + t.sql.lockOrSkip(`NO KEY UPDATE`) + `)`
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(addresses)), maxBatch) {
		var b batch
		tags := make([]string, len(ids))
		for i, id := range ids {
			tags[i] = addresses[id]
			b.add(put, t.tenant, id, tags[i])
		}
		err := t.updatePresence(ctx, func(tx *Tx) error {
			if err := tx.runAll(b); err != nil {
				return err
			}
			return tx.hint(MinionMoved, ids, tags)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ForgetNode deletes the presence and the digests that a node has stored for the tenant.
func (t *Tenant) ForgetNode(ctx context.Context, node string) error {
	var b batch
	b.add(`DELETE FROM sightings WHERE tenant = $1 AND node = $2`, t.tenant, node)
	b.add(`DELETE FROM served WHERE tenant = $1 AND node = $2`, t.tenant, node)
	return t.updatePresence(ctx, func(tx *Tx) error { return tx.runAll(b) })
}

// Subscribers returns how many minions are subscribed at each node, by its id.
func (s *Store) Subscribers(ctx context.Context) (map[string]int, error) {
	type count struct {
		node    string
		minions int
	}
	rows, err := all(ctx, s.pool, func(c *count) []any { return []any{&c.node, &c.minions} },
		`SELECT node, COUNT(*) FROM sightings WHERE subscribed = 1 GROUP BY node`)
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.node] = row.minions
	}
	return counts, err
}
