package store

import "context"

// TenantNames returns the names that have rows, whether or not a tenant of that name is served. A tenant that was never
// used has only secrets, if anything.
func (s *Store) TenantNames(ctx context.Context) ([]string, error) {
	return all(ctx, s.pool, column[string], `SELECT name FROM tenants
		UNION SELECT tenant FROM secrets UNION SELECT tenant FROM users UNION SELECT tenant FROM join_tokens`)
}
