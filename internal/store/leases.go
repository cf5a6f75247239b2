package store

import (
	"context"
	"time"
)

// leaseTimeout is how long a node may go without a heartbeat before another takes its leases. A lease only keeps nodes
// from doing the same work. If two believe that they hold it, the cursors still let each job be stored once.
const leaseTimeout = 6 * time.Second

func leasesAliveSince() int64 { return micros(time.Now().Add(-leaseTimeout)) }

// A Lease says which node runs a tenant's reactors, schedule and returners.
type Lease struct {
	Tenant, Node string
	Alive        bool // the node has had a heartbeat lately, which it never has on SQLite
}

// Leases returns the leases of all tenants.
func (s *Store) Leases(ctx context.Context) ([]Lease, error) {
	return all(ctx, s.pool, func(l *Lease) []any { return []any{&l.Tenant, &l.Node, &l.Alive} },
		`SELECT tenant, node, node IN (SELECT id FROM nodes WHERE seen > $1) FROM leases`, leasesAliveSince())
}

// TakeLease gives the tenant's lease to a node, unless one that is alive has it, and reports whether it did.
func (tx *Tx) TakeLease(node string) (bool, error) {
	rows, err := tx.exec(`INSERT INTO leases VALUES ($1, $2) ON CONFLICT (tenant) DO UPDATE SET node = excluded.node
		WHERE leases.node NOT IN (SELECT id FROM nodes WHERE seen > $3)`, tx.tenant, node, leasesAliveSince())
	return rows > 0, err
}

// DropLease deletes the tenant's lease, if the node has it.
func (tx *Tx) DropLease(node string) error {
	return tx.run(`DELETE FROM leases WHERE tenant = $1 AND node = $2`, tx.tenant, node)
}
