package store

import (
	"context"
	"time"
)

// PutLoginCode stores the hash of a secret that logs a user in once. It replaces the user's earlier one. The empty name
// stands for a user who is yet to be added.
func (tx *Tx) PutLoginCode(name, hash string, expires time.Time) error {
	return tx.run(`INSERT INTO login_codes VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, name) DO UPDATE SET hash = excluded.hash, expires = excluded.expires`, tx.tenant, name, hash, micros(expires))
}

// LoginCode returns the name that a code was stored under, or ErrNotFound if it is unknown, spent or expired.
func (v View) LoginCode(ctx context.Context, hash string) (name string, err error) {
	return one(ctx, v.sql, column[string], `SELECT name FROM login_codes WHERE tenant = $1 AND hash = $2 AND expires > $3`,
		v.tenant, hash, micros(time.Now()))
}

// SpendLoginCode deletes a user's code. It returns ErrNotFound if that was not there to spend.
func (tx *Tx) SpendLoginCode(name, hash string) error {
	rows, err := tx.exec(`DELETE FROM login_codes WHERE tenant = $1 AND name = $2 AND hash = $3 AND expires > $4`,
		tx.tenant, name, hash, micros(time.Now()))
	if err == nil && rows == 0 {
		return ErrNotFound
	}
	return err
}
