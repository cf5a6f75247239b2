package store

import (
	"context"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Token is what is kept of a join token. Its secret is not.
type Token struct {
	Hash     string
	IDGlob   string
	Grains   *value.Map
	UsesLeft int
	Expires  time.Time
	Creator  string
}

const tokenColumns = `SELECT hash, id_glob, grains, uses_left, expires, creator FROM join_tokens `

func tokenFields(t *Token) []any {
	return []any{&t.Hash, &t.IDGlob, mapIn{&t.Grains}, &t.UsesLeft, timeIn{&t.Expires}, &t.Creator}
}

// Token returns the token with this hash, or ErrNotFound.
func (v View) Token(ctx context.Context, hash string) (Token, error) {
	return one(ctx, v.sql, tokenFields, tokenColumns+`WHERE tenant = $1 AND hash = $2`, v.tenant, hash)
}

// Tokens returns all tokens, those that expire first at the front.
func (v View) Tokens(ctx context.Context) ([]Token, error) {
	return all(ctx, v.sql, tokenFields, tokenColumns+`WHERE tenant = $1 ORDER BY expires, hash`, v.tenant)
}

// kibOfGrains counts each row once for each KiB of its grains, or part of one.
const kibOfGrains = `SELECT CAST(COALESCE(SUM((length(grains) + 1023) / 1024), 0) AS BIGINT) `

// CountTokens counts the join tokens as max_join_tokens does.
func (v View) CountTokens(ctx context.Context) (int64, error) {
	return one(ctx, v.sql, column[int64], kibOfGrains+`FROM join_tokens WHERE tenant = $1`, v.tenant)
}

// AddToken stores a new token.
func (tx *Tx) AddToken(t Token) error {
	return tx.run(`INSERT INTO join_tokens VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		tx.tenant, t.Hash, t.IDGlob, wire.Marshal(t.Grains), t.UsesLeft, micros(t.Expires), t.Creator)
}

// SpendToken takes one use of a token, and reports whether there was one to take.
func (tx *Tx) SpendToken(hash string, now time.Time) (bool, error) {
	rows, err := tx.exec(`UPDATE join_tokens SET uses_left = uses_left - 1
		WHERE tenant = $1 AND hash = $2 AND uses_left > 0 AND expires > $3`, tx.tenant, hash, micros(now))
	if err != nil || rows == 0 {
		return false, err
	}
	return true, tx.withdraw(tokenRows, "hash", hash)
}

// DeleteToken revokes a token.
func (tx *Tx) DeleteToken(hash string) error {
	if err := tx.withdraw(tokenRows, "hash", hash); err != nil {
		return err
	}
	return tx.run(`DELETE FROM join_tokens WHERE tenant = $1 AND hash = $2`, tx.tenant, hash)
}

// PruneTokens deletes the tokens that expired before a time.
func (t *Tenant) PruneTokens(ctx context.Context, before time.Time) error {
	const expired = ` FROM join_tokens WHERE tenant = $1 AND expires < $2`
	if n, err := one(ctx, t.sql, column[int], `SELECT COUNT(*)`+expired, t.tenant, micros(before)); n == 0 {
		return err
	}
	return t.expire(ctx, func(tx *Tx) error { return tx.run(`DELETE`+expired, tx.tenant, micros(before)) })
}
