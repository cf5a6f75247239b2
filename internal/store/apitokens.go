package store

import (
	"context"
	"time"
)

// An APIToken is what is kept of a program's token. Its secret is not.
type APIToken struct {
	Tenant, Hash, Name string
	Rights             []byte // a packed list
	MakerTenant, Maker string
	MakerStamp         string // empty if the maker was the socket's owner
	Created, Expires   time.Time
}

// ID returns what names the token in lists and logs.
func (t APIToken) ID() string { return t.Hash[:min(len(t.Hash), 12)] }

const apiTokenColumns = `SELECT tenant, hash, name, rights, maker_tenant, maker, maker_stamp, created, expires FROM api_tokens `

func apiTokenFields(t *APIToken) []any {
	return []any{&t.Tenant, &t.Hash, &t.Name, &t.Rights, &t.MakerTenant, &t.Maker, &t.MakerStamp, timeIn{&t.Created}, timeIn{&t.Expires}}
}

// APIToken returns the token, of any tenant, that has this hash and has not expired, or ErrNotFound.
func (s *Store) APIToken(ctx context.Context, hash string, now time.Time) (APIToken, error) {
	return one(ctx, s.Tenant(Host).sql, apiTokenFields, apiTokenColumns+`WHERE hash = $1 AND expires > $2`, hash, micros(now))
}

// APITokens returns the tokens that have not expired, by name.
func (v View) APITokens(ctx context.Context) ([]APIToken, error) {
	return all(ctx, v.sql, apiTokenFields, apiTokenColumns+`WHERE tenant = $1 AND expires > $2 ORDER BY name, created`, v.tenant, micros(time.Now()))
}

// PruneAPITokens forgets the tokens that have expired, and returns how many are left.
func (tx *Tx) PruneAPITokens() (int, error) {
	if err := tx.run(`DELETE FROM api_tokens WHERE tenant = $1 AND expires <= $2`, tx.tenant, micros(time.Now())); err != nil {
		return 0, err
	}
	return one(tx.ctx, tx.sql, column[int], `SELECT COUNT(*) FROM api_tokens WHERE tenant = $1`, tx.tenant)
}

// AddAPIToken stores a new token.
func (tx *Tx) AddAPIToken(t APIToken) error {
	return tx.run(`INSERT INTO api_tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		tx.tenant, t.Hash, t.Name, blob(t.Rights), t.MakerTenant, text(t.Maker), t.MakerStamp, micros(t.Created), micros(t.Expires))
}

// DeleteAPIToken revokes a token.
func (tx *Tx) DeleteAPIToken(hash string) error {
	if err := tx.withdraw(apiTokenRows, "hash", hash); err != nil {
		return err
	}
	return tx.run(`DELETE FROM api_tokens WHERE tenant = $1 AND hash = $2`, tx.tenant, hash)
}
