package store

import "context"

// Sources returns the names of the roots and git environments that have had content.
func (v View) Sources(ctx context.Context) ([]string, error) {
	return all(ctx, v.sql, column[string], `SELECT name FROM sources WHERE tenant = $1 ORDER BY name`, v.tenant)
}

// AddSources records that sources have content.
func (tx *Tx) AddSources(names ...string) error {
	for _, name := range names {
		if err := tx.run(`INSERT INTO sources VALUES ($1, $2) ON CONFLICT DO NOTHING`, tx.tenant, name); err != nil {
			return err
		}
	}
	return nil
}

// DeleteSources forgets that sources have had content.
func (tx *Tx) DeleteSources(names ...string) error {
	for _, name := range names {
		if err := tx.run(`DELETE FROM sources WHERE tenant = $1 AND name = $2`, tx.tenant, name); err != nil {
			return err
		}
	}
	return nil
}
