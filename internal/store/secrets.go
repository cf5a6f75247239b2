package store

import (
	"context"
	"errors"
	"time"
)

// A Secret is a private key, or random bytes that keys are derived from.
type Secret struct {
	Name    string
	Value   []byte
	Created time.Time
}

func secretFields(s *Secret) []any { return []any{&s.Name, &s.Value, timeIn{&s.Created}} }

// Secret returns the named secret, or ErrNotFound.
func (v View) Secret(ctx context.Context, name string) (Secret, error) {
	return one(ctx, v.sql, secretFields,
		`SELECT name, secret, created FROM secrets WHERE tenant = $1 AND name = $2`, v.tenant, name)
}

// PutSecret adds or replaces a secret.
func (tx *Tx) PutSecret(name string, secret []byte) error {
	tx.note(Change{Kind: SecretChanged, Tag: name})
	return tx.run(`INSERT INTO secrets VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, name) DO UPDATE SET secret = excluded.secret, created = excluded.created`,
		tx.tenant, name, secret, micros(time.Now()))
}

// EnsureSecret returns the named secret, which it makes on first use. Of nodes that race to, all get the same.
func (t *Tenant) EnsureSecret(ctx context.Context, name string, generate func() ([]byte, error)) (Secret, error) {
	if secret, err := t.Secret(ctx, name); !errors.Is(err, ErrNotFound) {
		return secret, err
	}
	fresh, err := generate()
	if err != nil {
		return Secret{}, err
	}
	err = t.Update(ctx, func(tx *Tx) error {
		return tx.run(`INSERT INTO secrets VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			tx.tenant, name, fresh, micros(time.Now()))
	})
	if err != nil {
		return Secret{}, err
	}
	return t.Secret(ctx, name)
}
