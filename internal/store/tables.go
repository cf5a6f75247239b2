package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	// ownTables are about the database itself, and its sealing.
	ownTables = []string{"changes", "clock", "data_keys", "migrations", "nodes", "sealing"}
	// transientTables hold what running nodes report, or have yet to do, so they are left out of backups. A restored event
	// would start its reactions a second time, and a restored login code would work twice.
	transientTables = []string{"events", "hints", "leases", "login_codes", "served", "sightings"}
)

// A table holds tenants' rows. Tables are read from the catalogue, so that a migration cannot add one that backups miss.
type table struct {
	name    string
	owner   string // the column that names the tenant
	columns []string
}

func (t table) transient() bool { return slices.Contains(transientTables, t.name) }

func (s *statements) tables(ctx context.Context) (tables []table, err error) {
	query := `SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.name, c.cid`
	if s.postgres {
		query = `SELECT table_name::text, column_name::text FROM information_schema.columns
			WHERE table_schema = current_schema() AND table_name IN (SELECT tablename FROM pg_tables WHERE schemaname = current_schema())
				AND table_name !~ '^returns_\d+$' -- a partition's rows are read through returns
			ORDER BY table_name, ordinal_position`
	}
	columns, err := all(ctx, s, func(c *[2]string) []any { return []any{&c[0], &c[1]} }, query)
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		name, column := c[0], c[1]
		if slices.Contains(ownTables, name) {
			continue
		}
		if len(tables) == 0 || tables[len(tables)-1].name != name {
			tables = append(tables, table{name: name})
		}
		t := &tables[len(tables)-1]
		if t.columns = append(t.columns, column); column == "tenant" || name == "tenants" && column == "name" {
			t.owner = column
		}
	}
	if i := slices.IndexFunc(tables, func(t table) bool { return t.owner == "" }); i >= 0 {
		return nil, fmt.Errorf("the table %s names no tenant; the master needs a database, or a schema, of its own", tables[i].name)
	}
	return tables, nil
}

// eraseTimeoutFactor is how many times longer than other statements the deletion of a whole tenant may take.
const eraseTimeoutFactor = 40

// Erase deletes the tenant's rows in every table, and its data key.
func (tx *Tx) Erase() error {
	tables, err := tx.sql.tables(tx.ctx)
	if err != nil {
		return err
	}
	tx.note(Change{Kind: Everything})
	usual := tx.sql.timeout
	tx.sql.timeout *= eraseTimeoutFactor
	defer func() { tx.sql.timeout = usual }()
	if _, err := tx.erase(tables); err != nil {
		return err
	}
	return errors.Join(tx.deleteDataKey(), tx.run(`INSERT INTO withdrawals VALUES ($1, $2, $3, $4)`+replaceWithdrawal,
		Host, string(TenantAccess), tx.tenant, micros(time.Now())))
}

func (tx *Tx) erase(tables []table) (found bool, err error) {
	if err := tx.lockPresence(`pg_advisory_xact_lock`); err != nil {
		return false, err
	}
	for _, t := range tables {
		rows, err := tx.exec(fmt.Sprintf(`DELETE FROM %q WHERE %q = $1`, t.name, t.owner), tx.tenant)
		if err != nil {
			return false, err
		}
		found = found || rows > 0
	}
	return found, nil
}
