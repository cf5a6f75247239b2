package store

import (
	"context"
	"time"
)

const (
	// nodeTimeout is how long a node may go without a heartbeat before its minions stop counting as present.
	nodeTimeout = 15 * time.Second
	// keepNodes is how long a dead node stays in the list.
	keepNodes = 24 * time.Hour
)

// A Node is one run of one master process.
type Node struct {
	ID, Name, Version string
	KeyIDs            string // of the keys that it holds, between spaces
	Started, Seen     time.Time
}

// Alive reports whether the node has been heard from lately.
func (n Node) Alive() bool { return time.Since(n.Seen) < nodeTimeout }

// Nodes returns the nodes, dead ones too, by name.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	return all(ctx, s.pool, func(n *Node) []any {
		return []any{&n.ID, &n.Name, &n.Version, &n.KeyIDs, timeIn{&n.Started}, timeIn{&n.Seen}}
	}, `SELECT id, name, version, key_ids, started, seen FROM nodes ORDER BY name, started`)
}

// Heartbeat records that a node was alive at n.Seen, and deletes nodes that are long dead or that it replaces. It
// reports whether the node had a row. If not, its presence and digests are gone too, and it must store them again.
func (s *Store) Heartbeat(ctx context.Context, n Node) (known bool, err error) {
	var gone []string
	err = s.Tenant("").Update(ctx, func(tx *Tx) error {
		rows, err := tx.exec(`UPDATE nodes SET key_ids = $2, seen = $3 WHERE id = $1`, n.ID, n.KeyIDs, micros(n.Seen))
		if known = rows > 0; err == nil && !known {
			err = tx.run(`INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, $6)`,
				n.ID, n.Name, n.Version, n.KeyIDs, micros(n.Started), micros(n.Seen))
		}
		if err != nil {
			return err
		}
		gone, err = all(tx.ctx, tx.sql, column[string], `SELECT id FROM nodes WHERE seen < $1 OR name = $2 AND seen < $3`,
			micros(n.Seen.Add(-keepNodes)), n.Name, micros(n.Seen.Add(-nodeTimeout)))
		return err
	})
	for i := 0; i < len(gone) && err == nil; i++ {
		err = s.Leave(ctx, gone[i])
	}
	return known, err
}

// Leave forgets a node, and all that it has reported.
func (s *Store) Leave(ctx context.Context, node string) error {
	var b batch
	b.add(`DELETE FROM sightings WHERE node = $1`, node)
	b.add(`DELETE FROM served WHERE node = $1`, node)
	b.add(`DELETE FROM nodes WHERE id = $1`, node)
	return s.Tenant(Host).updatePresence(ctx, func(tx *Tx) error { return tx.runAll(b) })
}

// ServedDigests are digests of the files, pillar and policy that one node serves for one tenant.
type ServedDigests struct{ Tenant, Node, Files, Pillar, Policy string }

// PutServedDigests replaces what a node last reported for a tenant.
func (s *Store) PutServedDigests(ctx context.Context, d ServedDigests) error {
	return s.Tenant(d.Tenant).Update(ctx, func(tx *Tx) error {
		return tx.run(`INSERT INTO served VALUES ($1, $2, $3, $4, $5) ON CONFLICT (tenant, node) DO UPDATE SET
			files = excluded.files, pillar = excluded.pillar, policy = excluded.policy`, d.Tenant, d.Node, d.Files, d.Pillar, d.Policy)
	})
}

// AllServedDigests returns what every node, alive or not, last reported for every tenant.
func (s *Store) AllServedDigests(ctx context.Context) ([]ServedDigests, error) {
	return all(ctx, s.pool, func(d *ServedDigests) []any { return []any{&d.Tenant, &d.Node, &d.Files, &d.Pillar, &d.Policy} },
		`SELECT tenant, node, files, pillar, policy FROM served ORDER BY tenant, node`)
}
