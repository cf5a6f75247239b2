package store

import "context"

// CountMinions returns how many of the tenant's keys are in a state.
func (v View) CountMinions(ctx context.Context, state KeyState) (int, error) {
	return one(ctx, v.sql, column[int], `SELECT COUNT(*) FROM minions WHERE tenant = $1 AND state = $2`, v.tenant, string(state))
}

// HasAccepted reports whether any minion's key is accepted, without counting them.
func (v View) HasAccepted(ctx context.Context) (bool, error) {
	return one(ctx, v.sql, column[bool], `SELECT EXISTS (SELECT 1 FROM minions WHERE tenant = $1 AND state = 'accepted')`, v.tenant)
}
