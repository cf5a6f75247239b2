package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Secret is a private key, or random bytes that keys are derived from.
type Secret struct {
	Name    string
	Value   []byte
	Created time.Time
	Expires time.Time // zero for never; the store only keeps it
}

// A secretRow is a secret as it is stored, with its Value sealed.
type secretRow struct {
	Secret
	tenant, keyID string
}

const secretColumns = `SELECT tenant, name, secret, key_id, created, expires FROM secrets `

func secretFields(r *secretRow) []any {
	return []any{&r.tenant, &r.Name, &r.Value, &r.keyID, timeIn{&r.Created}, timeIn{&r.Expires}}
}

// Secret returns the named secret, or ErrNotFound.
func (v View) Secret(ctx context.Context, name string) (Secret, error) {
	row, err := one(ctx, v.sql, secretFields, secretColumns+`WHERE tenant = $1 AND name = $2`, v.tenant, name)
	if err != nil {
		return Secret{}, err
	}
	return v.keys.open(row)
}

// Secrets returns those that the tenant has, by name.
func (v View) Secrets(ctx context.Context) (map[string]Secret, error) {
	rows, err := all(ctx, v.sql, secretFields, secretColumns+`WHERE tenant = $1`, v.tenant)
	secrets := map[string]Secret{}
	for i := 0; i < len(rows) && err == nil; i++ {
		secrets[rows[i].Name], err = v.keys.open(rows[i])
	}
	return secrets, err
}

// PutSecret adds or replaces a secret.
func (tx *Tx) PutSecret(name string, secret []byte) error {
	return tx.KeepSecret(Secret{Name: name, Value: secret, Created: time.Now()})
}

// KeepSecret is PutSecret with the times given.
func (tx *Tx) KeepSecret(secret Secret) error {
	tx.note(Change{Kind: SecretChanged, Tag: secret.Name})
	return tx.writeSecret(tx.tenant, secret)
}

func (tx *Tx) writeSecret(tenant string, secret Secret) error {
	sealing, err := tx.sealing(tx.ctx)
	if err != nil {
		return err
	}
	sealed, err := tx.keys.seal(sealing.KeyID, tenant, secret)
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO secrets VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, name) DO UPDATE SET
			secret = excluded.secret, key_id = excluded.key_id, created = excluded.created, expires = excluded.expires`,
		tenant, secret.Name, sealed, sealing.KeyID, micros(secret.Created), micros(secret.Expires))
}

// DeleteSecret deletes a secret, if there is one.
func (tx *Tx) DeleteSecret(name string) error {
	tx.note(Change{Kind: SecretChanged, Tag: name})
	return tx.run(`DELETE FROM secrets WHERE tenant = $1 AND name = $2`, tx.tenant, name)
}

// EnsureSecret returns the named secret, which it makes on first use. Of nodes that race to, all get the same. It does
// not wait for the feed, so the feed's follower may call it.
func (t *Tenant) EnsureSecret(ctx context.Context, name string, generate func() ([]byte, error)) (Secret, error) {
	if secret, err := t.Secret(ctx, name); !errors.Is(err, ErrNotFound) {
		return secret, err
	}
	fresh, err := generate()
	if err != nil {
		return Secret{}, fmt.Errorf("cannot make %s: %w", name, err)
	}
	err = t.Update(ctx, func(tx *Tx) error {
		if _, err := tx.Secret(tx.ctx, name); !errors.Is(err, ErrNotFound) {
			return err
		}
		return tx.writeSecret(tx.tenant, Secret{Name: name, Value: fresh, Created: time.Now()})
	})
	if err != nil {
		return Secret{}, err
	}
	return t.Secret(ctx, name)
}
