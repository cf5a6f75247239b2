package store

import "context"

// Unaccepted keys and false claims each have a partial index, so that finding them does not read the whole fleet.

// UnacceptedKeys returns the pending, rejected and denied keys, by id.
func (v View) UnacceptedKeys(ctx context.Context) ([]Minion, error) {
	return all(ctx, v.sql, func(m *Minion) []any { return []any{&m.ID, &m.State, &m.PublicKey, timeIn{&m.Changed}} }, `
		SELECT id, state, public_key, changed FROM minions WHERE tenant = $1 AND state <> 'accepted'
		UNION ALL SELECT minion, 'denied', public_key, changed FROM denied_keys WHERE tenant = $1
		ORDER BY 1`, v.tenant)
}

// CountPending counts the keys that wait to be accepted.
func (v View) CountPending(ctx context.Context) (int, error) {
	return one(ctx, v.sql, column[int], `SELECT COUNT(*) FROM minions WHERE tenant = $1 AND state = 'pending'`, v.tenant)
}

// FalseClaimants returns the minions whose last grains had a false claim.
func (v View) FalseClaimants(ctx context.Context) ([]string, error) {
	return all(ctx, v.sql, column[string], `SELECT minion FROM grains WHERE tenant = $1 AND false_claims <> ''`, v.tenant)
}
