package master

import (
	"context"

	"strait/internal/master/roster"
	"strait/internal/wire"
)

// identify finds whose a box is, and opens it. It is old if its envelope has version 2. With no match, the member is nil.
func (t *live) identify(c *conn, box []byte, old bool) (*roster.Member, []byte, *wire.Key) {
	search := roster.Search{Source: c.source.Addr(), Old: old, Likely: c.member}
	m, packed, key := t.roster.Identify(&search, box, t.clock())
	t.server.metrics.keyTries.WithLabelValues(t.name).Add(float64(search.Tries))
	return m, packed, key
}

// storeMoves saves where identify has found minions. Without that, each would be looked for among all the others after a
// restart, and whenever its hello goes to another node than its sign-in did.
func (t *live) storeMoves(ctx context.Context) error {
	return t.rows.PutAddresses(ctx, t.roster.TakeMoves())
}
