package store

import (
	"context"
	"slices"
)

// A KeyCheck finds the minions that no longer have the accepted keys that they were chosen with. It reads the keys ahead
// of an update, which then reads only those that the log says have changed since.
type KeyCheck struct {
	minions []string
	keys    map[string]string
	seq     int64 // of the log, before the keys were read
	changed []string
}

// CheckKeys begins a check of some minions, which should have the given public keys.
func (t *Tenant) CheckKeys(ctx context.Context, minions []string, keys map[string]string) (c *KeyCheck, err error) {
	c = &KeyCheck{minions: minions, keys: keys}
	if c.seq, err = one(ctx, t.sql, column[int64], `SELECT seq FROM clock`); err != nil {
		return nil, err
	}
	c.changed, err = c.compare(ctx, t.View, minions)
	return c, err
}

// Changed returns the minions that do not have their keys in a transaction, in the order given.
func (c *KeyCheck) Changed(tx *Tx) ([]string, error) {
	suspects, everyone := map[string]bool{}, false
	for _, id := range c.changed {
		suspects[id] = true
	}
	suspect := func(changes []Change) {
		for _, change := range changes {
			everyone = everyone || change.Kind == Everything && (change.Tenant == tx.tenant || change.Tenant == Host)
			if change.Kind == MinionChanged && change.Tenant == tx.tenant {
				suspects[change.Minion] = true
			}
		}
	}
	for row, err := range paged(func(after changeRow) ([]changeRow, error) {
		return readChanges(tx.ctx, tx.sql, max(c.seq, after.seq), pageSize)
	}) {
		if err != nil {
			return nil, err
		}
		suspect(row.changes())
	}
	suspect(tx.session.changes)
	if everyone {
		return c.compare(tx.ctx, tx.View, c.minions)
	}
	var minions []string
	for i := 0; i < len(c.minions) && len(minions) < len(suspects); i++ {
		if suspects[c.minions[i]] {
			minions = append(minions, c.minions[i])
		}
	}
	return c.compare(tx.ctx, tx.View, minions)
}

func (c *KeyCheck) compare(ctx context.Context, v View, minions []string) (changed []string, err error) {
	for some := range slices.Chunk(minions, 4*pageSize) {
		given := make([][]any, len(some))
		for i, id := range some {
			given[i] = []any{id}
		}
		rows, err := all(ctx, v.sql, func(r *[2]string) []any { return []any{&r[0], &r[1]} }, `
			SELECT value ->> 0, COALESCE((SELECT public_key FROM minions WHERE tenant = $1 AND id = value ->> 0 AND state = 'accepted'), '')
			FROM `+v.sql.givenRows(`$2`), v.tenant, asJSON(given))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if id, key := row[0], row[1]; key == "" || key != c.keys[id] {
				changed = append(changed, id)
			}
		}
	}
	return changed, nil
}
