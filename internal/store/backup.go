package store

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"strait/internal/value"
)

// A Summary tells what was backed up, or restored.
type Summary struct {
	Taken   time.Time
	Tenants []string // sorted
	Rows    int64
}

func tenantsAmong[V any](owners map[string]V) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(owners)), func(name string) bool { return name == "" })
}

// Backup writes one tenant's rows or, if tenant is empty, everybody's, as they were at one moment. It keeps no writer
// waiting. What it writes holds private keys.
func (s *Store) Backup(ctx context.Context, w io.Writer, tenant string) (Summary, error) {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return Summary{}, err
	}
	defer tx.Rollback() //nolint:errcheck // it only read
	snapshot := s.newStatements(tx)
	if s.Shared() { // this transaction locks nothing, so it may wait for a slow pipe
		if _, err := snapshot.exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			return Summary{}, err
		}
	}
	taken := time.Now()
	schema, err := snapshot.schema(ctx)
	if err != nil {
		return Summary{}, err
	}
	tables, err := snapshot.tables(ctx)
	if err != nil {
		return Summary{}, err
	}
	b := backup{tx: tx, keys: &s.keys, tenant: tenant, owners: map[string]bool{}}
	if b.out, err = newArchiveWriter(w); err == nil {
		err = b.out.write(value.MapOf("schema", schema, "taken", micros(taken), "tenant", tenant))
	}
	for _, t := range tables {
		if err == nil && !t.fleeting() {
			err = b.copyTable(ctx, t)
		}
	}
	if err != nil {
		return Summary{}, err
	}
	if tenant != "" && b.rows == 0 {
		return Summary{}, fmt.Errorf("the tenant %q is %w in the database", tenant, ErrNotFound)
	}
	if err := b.out.write(value.MapOf("rows", b.rows)); err != nil {
		return Summary{}, err
	}
	return Summary{taken, tenantsAmong(b.owners), b.rows}, b.out.zip.Close()
}

func (s *statements) schema(ctx context.Context) (int64, error) {
	return one(ctx, s, column[int64], `SELECT MAX(version) FROM migrations`)
}

type backup struct {
	tx     *sql.Tx
	keys   *keyFile
	tenant string
	out    archiveWriter
	owners map[string]bool
	rows   int64
}

func (b *backup) copyTable(ctx context.Context, t table) error {
	if err := b.out.write(value.MapOf("table", t.name, "columns", value.List(t.columns))); err != nil {
		return err
	}
	query, args := fmt.Sprintf(`SELECT %s FROM %q`, quoted(t.columns), t.name), []any(nil)
	if b.tenant != "" {
		query, args = query+fmt.Sprintf(` WHERE %q = $1`, t.owner), []any{text(b.tenant)}
	}
	rows, err := b.tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	r, fields := row{t, make([]any, len(t.columns))}, make([]any, len(t.columns))
	for i := range fields {
		fields[i] = &r.values[i]
	}
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		if t.name == "secrets" {
			secret, err := b.keys.open(r.secret())
			if err != nil {
				return err
			}
			r.set("secret", secret.Value)
			r.set("key_id", "")
		}
		if err := b.out.write(r.values); err != nil {
			return err
		}
		b.owners[r.tenant()] = true
		b.rows++
	}
	return rows.Err()
}

func quoted(names []string) string { return `"` + strings.Join(names, `", "`) + `"` }

// A row is one of any table.
type row struct {
	table
	values []any
}

func (r row) get(column string) any {
	if i := slices.Index(r.columns, column); i >= 0 {
		return r.values[i]
	}
	return nil
}

func (r row) set(column string, v any) {
	if i := slices.Index(r.columns, column); i >= 0 {
		r.values[i] = v
	}
}

func (r row) tenant() string { return value.Str(r.get(r.owner)) }

func (r row) secret() secretRow {
	sealed, _ := r.get("secret").([]byte)
	return secretRow{Secret{Name: value.Str(r.get("name")), Value: sealed}, r.tenant(), value.Str(r.get("key_id"))}
}
