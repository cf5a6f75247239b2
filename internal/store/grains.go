package store

import "context"

// Grains are what a minion last claimed about itself.
type Grains struct {
	Minion string
	// Claimed is left packed, since a target needs only a key or two of each minion's.
	Claimed []byte
	// FalseClaims is a digest of the false claims that were last reported.
	FalseClaims string
}

func (v View) readGrains(ctx context.Context, where string, args ...any) ([]Grains, error) {
	rows, err := all(ctx, v.sql, func(g *Grains) []any { return []any{&g.Minion, &g.Claimed, &g.FalseClaims} },
		`SELECT minion, claimed, false_claims FROM grains `+where, args...)
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i].Claimed, err = v.openRedacted(ctx, inGrains, rows[i].Claimed)
	}
	return rows, err
}

// Grains returns a minion's grains, which are empty if it has claimed none yet.
func (v View) Grains(ctx context.Context, minion string) (Grains, error) {
	rows, err := v.readGrains(ctx, `WHERE tenant = $1 AND minion = $2`, v.tenant, minion)
	if err != nil || len(rows) == 0 {
		return Grains{}, err
	}
	return rows[0], nil
}

// ClaimsOf returns the packed grains that the given minions claim. It leaves out minions that have sent none.
func (v View) ClaimsOf(ctx context.Context, minions []string) (map[string][]byte, error) {
	claims := make(map[string][]byte, len(minions))
	for these, args := range v.sql.among(ofTenant, minions, v.tenant) {
		rows, err := v.readGrains(ctx, `WHERE `+these, args...)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			claims[row.Minion] = row.Claimed
		}
	}
	return claims, nil
}

// PutGrains replaces a minion's grains.
func (tx *Tx) PutGrains(g Grains) error {
	if err := tx.deleteGrains(g.Minion); err != nil {
		return err
	}
	claimed, err := tx.sealRedacted(inGrains, g.Claimed)
	if err != nil {
		return err
	}
	tx.grown += int64(len(claimed))
	return tx.run(`INSERT INTO grains VALUES ($1, $2, $3, $4)`, tx.tenant, g.Minion, claimed, g.FalseClaims)
}

func (tx *Tx) deleteGrains(minion string) error {
	tx.note(Change{Kind: ClaimsChanged, Minion: minion})
	_, err := tx.deleteCounted(`DELETE FROM grains WHERE tenant = $1 AND minion = $2 RETURNING length(claimed)`, tx.tenant, minion)
	return err
}
