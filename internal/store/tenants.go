package store

import (
	"context"
	"errors"
	"fmt"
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

// StoredBytes returns the size of the tenant's jobs, returns, grains, mine and pushed trees.
func (v View) StoredBytes(ctx context.Context) (int64, error) {
	return one(ctx, v.sql, column[int64], `SELECT stored_bytes FROM tenants WHERE name = $1`, v.tenant)
}

const growTenant = `UPDATE tenants SET stored_bytes = stored_bytes + $2 WHERE name = $1`

// recountStoredBytes measures a tenant's values anew, since their size depends on whether they are sealed.
func (b *batch) recountStoredBytes(tenant string) {
	b.add(`UPDATE tenants SET stored_bytes = (SELECT COUNT(*) FROM mine WHERE tenant = $1) * $2 +
		(SELECT COUNT(*) FROM blobs WHERE tenant = $1) * $3 WHERE name = $1`, tenant, int64(MineOverhead), int64(BlobOverhead))
	for _, c := range sealedColumns {
		if c.counted {
			b.add(fmt.Sprintf(`UPDATE tenants SET stored_bytes = stored_bytes + (SELECT COALESCE(SUM(length(%s)), 0) FROM %s WHERE tenant = $1)
				WHERE name = $1`, c.name, c.table), tenant)
		}
	}
}

// deleteCounted runs a DELETE that returns the size of each row, and takes those off the stored bytes.
func (tx *Tx) deleteCounted(query string, args ...any) (rows int, err error) {
	sizes, err := all(tx.ctx, tx.sql, column[int64], query, args...)
	for _, size := range sizes {
		tx.grown, tx.wrote = tx.grown-size, true
	}
	return len(sizes), err
}
