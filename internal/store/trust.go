package store

import (
	"context"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A GrantRow is a stored grant: the trusted grains that one source gave one id.
type GrantRow struct {
	Minion string
	Source string
	Grains *value.Map
	// Proof is the evidence for the grant: a certificate chain, or a token's id.
	Proof   []byte
	Expires time.Time // zero for never
}

const grantColumns = `SELECT minion, source, grains, proof, expires FROM grants `

func grantFields(g *GrantRow) []any {
	return []any{&g.Minion, &g.Source, mapIn{&g.Grains}, &g.Proof, timeIn{&g.Expires}}
}

// Grants returns an id's grants, expired ones too.
func (v View) Grants(ctx context.Context, minion string) ([]GrantRow, error) {
	return all(ctx, v.sql, grantFields, grantColumns+`WHERE tenant = $1 AND minion = $2 ORDER BY source, ordinal`,
		v.tenant, minion)
}

// AllGrants returns every id's grants.
func (v View) AllGrants(ctx context.Context) ([]GrantRow, error) {
	return all(ctx, v.sql, grantFields, grantColumns+`WHERE tenant = $1 ORDER BY minion, source, ordinal`, v.tenant)
}

// CountGrants counts what one source has given as max_grants does.
func (v View) CountGrants(ctx context.Context, source string) (int64, error) {
	return one(ctx, v.sql, column[int64], kibOfGrains+`FROM grants WHERE tenant = $1 AND source = $2`, v.tenant, source)
}

// GrainsWeight is what a token or a grant with these grains counts as.
func GrainsWeight(grains *value.Map) int64 { return int64(len(wire.Marshal(grains))+1023) / 1024 }

// PutGrants replaces what one source has given an id.
func (tx *Tx) PutGrants(minion, source string, grants ...GrantRow) error {
	tx.note(Change{Kind: MinionChanged, Minion: minion})
	if err := tx.withdrawLostGrains(minion, source, grants); err != nil {
		return err
	}
	err := tx.run(`DELETE FROM grants WHERE tenant = $1 AND minion = $2 AND source = $3`, tx.tenant, minion, source)
	for i, g := range grants {
		if err == nil {
			err = tx.run(`INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7)`,
				tx.tenant, minion, source, i, wire.Marshal(g.Grains), blob(g.Proof), micros(g.Expires))
		}
	}
	return err
}

// LimitGrants makes all that one source has given expire by a time.
func (tx *Tx) LimitGrants(source string, until time.Time) error {
	tx.note(Change{Kind: Everything})
	if err := tx.withdraw(trustRows, "source", source); err != nil {
		return err
	}
	return tx.run(`UPDATE grants SET expires = $3 WHERE tenant = $1 AND source = $2 AND (expires = 0 OR expires > $3)`,
		tx.tenant, source, micros(until))
}

// Generation returns how often an id's signed grains were voided.
func (v View) Generation(ctx context.Context, minion string) (int64, error) {
	return optional(one(ctx, v.sql, column[int64],
		`SELECT generation FROM revocations WHERE tenant = $1 AND minion = $2`, v.tenant, minion))
}

const nextGeneration = `INSERT INTO revocations VALUES ($1, $2, 1)
	ON CONFLICT (tenant, minion) DO UPDATE SET generation = revocations.generation + 1`

// VoidSignedGrains starts an id's next generation.
func (tx *Tx) VoidSignedGrains(minion string) error {
	tx.note(Change{Kind: MinionChanged, Minion: minion})
	return tx.run(nextGeneration, tx.tenant, minion)
}
