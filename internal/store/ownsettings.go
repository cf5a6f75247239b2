package store

import (
	"context"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

func (v View) openOwnSettings(ctx context.Context, stored []byte) (string, error) {
	packed, err := v.open(ctx, inOwnSettings, stored)
	if err != nil || len(packed) == 0 {
		return "", err
	}
	text, err := wire.Unmarshal(packed)
	return value.Str(text), err
}

// PutOwnSettings stores the keys that the tenant has set for itself.
func (tx *Tx) PutOwnSettings(settings string) error {
	tx.note(Change{Kind: TenantChanged})
	if settings == "" {
		return tx.run(`DELETE FROM own_settings WHERE tenant = $1`, tx.tenant)
	}
	sealed, err := tx.seal(inOwnSettings, wire.Marshal(settings))
	if err != nil {
		return err
	}
	if err := tx.run(`INSERT INTO tenants (name, created) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING`, tx.tenant, micros(time.Now())); err != nil {
		return err
	}
	return tx.run(`INSERT INTO own_settings VALUES ($1, $2) ON CONFLICT (tenant) DO UPDATE SET settings = excluded.settings`, tx.tenant, sealed)
}
