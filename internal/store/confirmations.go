package store

import (
	"context"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Confirmation says when a user's OpenID provider last confirmed the user.
type Confirmation struct {
	Confirmed time.Time
	Asked     time.Time // when a node began to ask again, while it does
	Refresh   string    // the token to ask with, if the provider gave one
}

// Confirmation returns a user's, or ErrNotFound.
func (v View) Confirmation(ctx context.Context, name string) (Confirmation, error) {
	var stored []byte
	c, err := one(ctx, v.sql, func(c *Confirmation) []any { return []any{timeIn{&c.Confirmed}, timeIn{&c.Asked}, &stored} },
		`SELECT confirmed, asked, refresh FROM confirmations WHERE tenant = $1 AND name = $2`, v.tenant, name)
	if err != nil {
		return c, err
	}
	packed, err := v.open(ctx, inConfirmations, stored)
	if err != nil {
		return c, err
	}
	refresh, err := wire.Unmarshal(packed)
	c.Refresh = value.Str(refresh)
	return c, err
}

// PutConfirmation adds or replaces a user's.
func (tx *Tx) PutConfirmation(name string, c Confirmation) error {
	sealed, err := tx.seal(inConfirmations, wire.Marshal(c.Refresh))
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO confirmations VALUES ($1, $2, $3, $4, $5) ON CONFLICT (tenant, name)
		DO UPDATE SET confirmed = excluded.confirmed, asked = excluded.asked, refresh = excluded.refresh`,
		tx.tenant, name, micros(c.Confirmed), micros(c.Asked), sealed)
}

// ClaimConfirmation sets Asked, and reports true, if a user's confirmation still has the times that were seen.
func (tx *Tx) ClaimConfirmation(name string, seen Confirmation, asked time.Time) (bool, error) {
	rows, err := tx.exec(`UPDATE confirmations SET asked = $3 WHERE tenant = $1 AND name = $2 AND confirmed = $4 AND asked = $5`,
		tx.tenant, name, micros(asked), micros(seen.Confirmed), micros(seen.Asked))
	return rows > 0, err
}
