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

// underDataKey is the key_id of a secret that is sealed under its tenant's data key. Earlier releases sealed secrets
// under the store key, and put its id there.
const underDataKey = "data"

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
	return v.openSecret(ctx, row)
}

// Secrets returns the tenant's secrets, by name.
func (v View) Secrets(ctx context.Context) (map[string]Secret, error) {
	rows, err := all(ctx, v.sql, secretFields, secretColumns+`WHERE tenant = $1`, v.tenant)
	secrets := map[string]Secret{}
	for i := 0; i < len(rows) && err == nil; i++ {
		secrets[rows[i].Name], err = v.openSecret(ctx, rows[i])
	}
	return secrets, err
}

func (v View) openSecret(ctx context.Context, row secretRow) (_ Secret, err error) {
	switch row.keyID {
	case "":
	case underDataKey:
		row.Value, err = v.open(ctx, inSecrets+row.Name, row.Value)
	default:
		row.Value, err = v.keys.openUnderStoreKey(row)
	}
	return row.Secret, err
}

func (k *keyring) openUnderStoreKey(row secretRow) ([]byte, error) {
	aead, err := k.storeCipher(row.keyID)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, row.Value, binding(row.tenant, row.Name))
	if err != nil {
		return nil, fmt.Errorf("the secret %s of the tenant %q was altered in the database", row.Name, row.tenant)
	}
	return plain, nil
}

func (tx *Tx) sealSecret(secret Secret) (secretRow, error) {
	key, err := tx.dataKey()
	row := secretRow{Secret: secret, tenant: tx.tenant}
	row.Value = key.seal(inSecrets+secret.Name, secret.Value)
	if key != nil {
		row.keyID = underDataKey
	}
	return row, err
}

// PutSecret adds or replaces a secret.
func (tx *Tx) PutSecret(name string, secret []byte) error {
	return tx.KeepSecret(Secret{Name: name, Value: secret, Created: time.Now()})
}

// RotateSecret is PutSecret for a secret whose old value no restore should bring back.
func (tx *Tx) RotateSecret(name string, secret []byte) error {
	return errors.Join(tx.withdraw(secretRows, "name", name), tx.PutSecret(name, secret))
}

// KeepSecret is PutSecret with the times given.
func (tx *Tx) KeepSecret(secret Secret) error {
	tx.note(Change{Kind: SecretChanged, Tag: secret.Name})
	if !secret.Expires.IsZero() { // it is the overlap of a rotation, and belongs with the new secret
		return errors.Join(tx.writeSecret(secret), tx.withdraw(secretRows, "name", secret.Name))
	}
	return tx.writeSecret(secret)
}

func (tx *Tx) writeSecret(secret Secret) error {
	row, err := tx.sealSecret(secret)
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO secrets VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, name) DO UPDATE SET
			secret = excluded.secret, key_id = excluded.key_id, created = excluded.created, expires = excluded.expires`,
		tx.tenant, secret.Name, row.Value, row.keyID, micros(secret.Created), micros(secret.Expires))
}

// DeleteSecret deletes a secret, if there is one.
func (tx *Tx) DeleteSecret(name string) error {
	tx.note(Change{Kind: SecretChanged, Tag: name})
	return errors.Join(tx.withdraw(secretRows, "name", name), tx.run(`DELETE FROM secrets WHERE tenant = $1 AND name = $2`, tx.tenant, name))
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
		return tx.writeSecret(Secret{Name: name, Value: fresh, Created: time.Now()})
	})
	if err != nil {
		return Secret{}, err
	}
	return t.Secret(ctx, name)
}
