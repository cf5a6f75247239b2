package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"strait/internal/wire"
)

// Trees says which push a tenant is served from.
type Trees struct {
	// NamingKey makes the names of the tenant's blobs, so that a name confirms no guess at its content.
	NamingKey []byte
	Served    int64 // 0 for none
	ServedAt  time.Time
	ServedBy  string
}

// A Push is one version of a tenant's trees.
type Push struct {
	Number  int64
	Details []byte
}

// sealBytes wraps plain in msgpack first, or it could pass for sealed in a database that has no key.
func (tx *Tx) sealBytes(purpose string, plain []byte) ([]byte, error) {
	return tx.seal(purpose, wire.Marshal(plain))
}

func (v View) openBytes(ctx context.Context, purpose string, stored []byte) ([]byte, error) {
	packed, err := v.open(ctx, purpose, stored)
	if err != nil {
		return nil, err
	}
	unpacked, err := wire.Unmarshal(packed)
	plain, _ := unpacked.([]byte)
	return plain, err
}

// Trees returns zero for a tenant that has never begun a push.
func (v View) Trees(ctx context.Context) (Trees, error) {
	t, err := optional(one(ctx, v.sql, func(t *Trees) []any { return []any{&t.NamingKey, &t.Served, timeIn{&t.ServedAt}, &t.ServedBy} },
		`SELECT naming_key, served, served_at, served_by FROM trees WHERE tenant = $1`, v.tenant))
	if err == nil && t.NamingKey != nil {
		t.NamingKey, err = v.openBytes(ctx, inTrees, t.NamingKey)
	}
	return t, err
}

// EnsureTrees is Trees, after giving the tenant a naming key if it has none.
func (t *Tenant) EnsureTrees(ctx context.Context) (Trees, error) {
	if trees, err := t.Trees(ctx); err != nil || trees.NamingKey != nil {
		return trees, err
	}
	err := t.Update(ctx, func(tx *Tx) error {
		sealed, err := tx.sealBytes(inTrees, []byte(rand.Text()))
		if err != nil {
			return err
		}
		return tx.run(`INSERT INTO trees (tenant, naming_key) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tx.tenant, sealed)
	})
	if err != nil {
		return Trees{}, err
	}
	return t.Trees(ctx)
}

// TenantsWithPushes returns the tenants that have ever been served from a push.
func (s *Store) TenantsWithPushes(ctx context.Context) ([]string, error) {
	return all(ctx, s.pool, column[string], `SELECT tenant FROM trees WHERE newest > 0`)
}

func pushFields(p *Push) []any { return []any{&p.Number, &p.Details} }

// Pushes returns the pushes that are kept, newest first.
func (v View) Pushes(ctx context.Context) ([]Push, error) {
	pushes, err := all(ctx, v.sql, pushFields, `SELECT number, details FROM pushes WHERE tenant = $1 ORDER BY number DESC`, v.tenant)
	for i := 0; i < len(pushes) && err == nil; i++ {
		pushes[i].Details, err = v.openBytes(ctx, inPushes, pushes[i].Details)
	}
	return pushes, err
}

// Push returns one push, or ErrNotFound.
func (v View) Push(ctx context.Context, number int64) (Push, error) {
	p, err := one(ctx, v.sql, pushFields, `SELECT number, details FROM pushes WHERE tenant = $1 AND number = $2`, v.tenant, number)
	if err == nil {
		p.Details, err = v.openBytes(ctx, inPushes, p.Details)
	}
	return p, err
}

// AddPush stores a push under the next number, and returns that. ServePush must follow.
func (tx *Tx) AddPush(details []byte) (number int64, err error) {
	sealed, err := tx.sealBytes(inPushes, details)
	if err != nil {
		return 0, err
	}
	tx.grown, tx.wrote = tx.grown+int64(len(sealed)), true
	number, err = one(tx.ctx, tx.sql, column[int64], `UPDATE trees SET newest = newest + 1 WHERE tenant = $1 RETURNING newest`, tx.tenant)
	if err != nil {
		return 0, err
	}
	return number, tx.run(`INSERT INTO pushes VALUES ($1, $2, 0, $3)`, tx.tenant, number, sealed)
}

// ServePush has every node serve a push or, with 0, none.
func (tx *Tx) ServePush(number int64, actor string, now time.Time) error {
	tx.note(Change{Kind: TenantChanged})
	return errors.Join(
		tx.run(`UPDATE pushes SET retired = $2 WHERE tenant = $1 AND retired = 0`, tx.tenant, micros(now)),
		tx.run(`UPDATE pushes SET retired = 0 WHERE tenant = $1 AND number = $2`, tx.tenant, number),
		tx.run(`UPDATE trees SET served = $2, served_at = $3, served_by = $4 WHERE tenant = $1`, tx.tenant, number, micros(now), actor),
	)
}

// ExpirePushes keeps the push that is served and, of those that have been since a time, the most recent few.
func (tx *Tx) ExpirePushes(since time.Time, few int) error {
	_, err := tx.deleteCounted(`DELETE FROM pushes WHERE tenant = $1 AND retired <> 0 AND number NOT IN
		(SELECT number FROM pushes WHERE tenant = $1 AND retired > $2 ORDER BY retired DESC LIMIT $3)
		RETURNING length(details)`, tx.tenant, micros(since), few)
	return err
}
