package store

import (
	"context"
	"errors"
	"time"
)

// Ensure gives the tenant its row, if it has none.
func (t *Tenant) Ensure(ctx context.Context) error {
	if _, err := t.StoredBytes(ctx); !errors.Is(err, ErrNotFound) {
		return err
	}
	return t.Update(ctx, func(tx *Tx) error {
		return tx.run(`INSERT INTO tenants (name, created) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
			tx.tenant, micros(time.Now()))
	})
}

// StoredBytes returns the size of the tenant's jobs, returns, grains and mine.
func (v View) StoredBytes(ctx context.Context) (int64, error) {
	return one(ctx, v.sql, column[int64], `SELECT stored_bytes FROM tenants WHERE name = $1`, v.tenant)
}

// shrink runs a DELETE that returns the size of each row, and takes those off the stored bytes.
func (tx *Tx) shrink(query string, args ...any) (rows int, err error) {
	sizes, err := all(tx.ctx, tx.sql, column[int64], query, args...)
	for _, size := range sizes {
		tx.grown, tx.wrote = tx.grown-size, true
	}
	return len(sizes), err
}
