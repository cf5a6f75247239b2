package store

import (
	"context"
	"time"
)

// PutLoginCode stores the hash of the secret in the tenant's one-time link, in place of any earlier one.
func (tx *Tx) PutLoginCode(hash string, expires time.Time) error {
	return tx.run(`INSERT INTO login_codes VALUES ($1, $2, $3)
		ON CONFLICT (tenant) DO UPDATE SET hash = excluded.hash, expires = excluded.expires`, tx.tenant, hash, micros(expires))
}

// CheckLoginCode returns ErrNotFound if a code is unknown, spent or expired.
func (v View) CheckLoginCode(ctx context.Context, hash string) error {
	_, err := one(ctx, v.sql, column[string], `SELECT hash FROM login_codes WHERE tenant = $1 AND hash = $2 AND expires > $3`,
		v.tenant, hash, micros(time.Now()))
	return err
}

// SpendLoginCode deletes a code. It returns ErrNotFound if that was not there to spend.
func (tx *Tx) SpendLoginCode(hash string) error {
	rows, err := tx.exec(`DELETE FROM login_codes WHERE tenant = $1 AND hash = $2 AND expires > $3`, tx.tenant, hash, micros(time.Now()))
	if err == nil && rows == 0 {
		return ErrNotFound
	}
	return err
}
