package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"
)

var errEarlierFormat = errors.New("the database has the format of an earlier release")

// Inspect is Open for commands that only look. It leaves a database of an earlier release as it is, so that a master of
// that release can go on using it, and opens a temporary copy in the present format. The copy refuses whatever would
// be audited, and new keys, since they would be lost with it.
func Inspect(ctx context.Context, address string, log *zap.Logger) (*Store, error) {
	original, err := connect(ctx, address, log)
	if err != nil {
		return nil, err
	}
	err = original.migrate(ctx, len(migrationFiles), func(context.Context, *sql.Tx, []string) error { return errEarlierFormat })
	if !errors.Is(err, errEarlierFormat) {
		return original.start(ctx, err)
	}
	dir, err := os.MkdirTemp("", "strait-")
	if err != nil {
		return original.start(ctx, err)
	}
	s, err := original.openCopy(ctx, filepath.Join(dir, "copy.db"))
	if err != nil {
		err = fmt.Errorf("%w, and no copy of it could be made in %s (TMPDIR): %w", errEarlierFormat, os.TempDir(), err)
		return original.start(ctx, errors.Join(err, os.RemoveAll(dir)))
	}
	s.original = original
	return s, nil
}

func (s *Store) removeCopy() error {
	if s.original == nil {
		return nil
	}
	return errors.Join(s.original.db.Close(), os.RemoveAll(filepath.Dir(s.file)))
}

// refuseChanges lets a copy take only what opening a tenant writes.
const (
	refuseChanges = `
		CREATE TRIGGER no_audit BEFORE INSERT ON audit` + refuseChange + `
		CREATE TRIGGER no_secret BEFORE INSERT ON secrets WHEN NEW.name <> 'tenant.secret'` + refuseChange + `
		CREATE TRIGGER no_store_key BEFORE UPDATE ON sealing WHEN OLD.key_id <> ''` + refuseChange
	refuseChange = ` BEGIN SELECT RAISE(ABORT, 'the database has the format of an earlier release, in which this one changes nothing; ` +
		`stop every earlier master, start this one, and run the command again'); END;`
)

func (s *Store) openCopy(ctx context.Context, file string) (*Store, error) {
	if !s.Shared() {
		if _, err := s.db.ExecContext(ctx, `VACUUM INTO $1`, file); err != nil {
			return nil, err
		}
	}
	c, err := connect(ctx, file, s.log)
	if err != nil {
		return nil, err
	}
	if s.Shared() {
		err = s.copyRowsTo(ctx, c)
	}
	if err == nil {
		err = c.migrate(ctx, len(migrationFiles), c.checkUnserved)
	}
	if err == nil {
		_, err = c.db.ExecContext(ctx, refuseChanges)
	}
	return c.start(ctx, err)
}

// copyRowsTo gives an empty SQLite database the format and the rows that PostgreSQL has at one moment.
func (s *Store) copyRowsTo(ctx context.Context, c *Store) error {
	from, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer from.Rollback() //nolint:errcheck // it only read
	if _, err := from.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
		return err
	}
	format, err := s.newStatements(from).schema(ctx)
	if err != nil {
		return err
	}
	if err := c.migrate(ctx, int(format), c.checkUnserved); err != nil {
		return err
	}
	to, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer to.Rollback() //nolint:errcheck // it fails after the commit
	names, err := all(ctx, c.newStatements(to), column[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'`)
	for i := 0; i < len(names) && err == nil; i++ {
		err = copyTable(ctx, from, to, names[i])
	}
	if err != nil {
		return err
	}
	return to.Commit()
}

func copyTable(ctx context.Context, from, to *sql.Tx, name string) error {
	if _, err := to.ExecContext(ctx, fmt.Sprintf(`DELETE FROM %q`, name)); err != nil { // what a migration has put there
		return err
	}
	rows, err := from.QueryContext(ctx, fmt.Sprintf(`SELECT * FROM %q`, name))
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	r := row{table{name: name, columns: columns}, make([]any, len(columns))}
	insert, fields := r.insert(), pointersTo(r.values)
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		if _, err := to.ExecContext(ctx, insert, r.storable()...); err != nil {
			return err
		}
	}
	return rows.Err()
}

// auditOriginal adds a record to the tenants' logs in the database that s is a copy of. Every format has that table.
func (s *Store) auditOriginal(ctx context.Context, tenants []string, record Record) error {
	direct := &session{store: s.original, sql: s.original.newStatements(s.original.db)}
	for _, tenant := range tenants {
		if err := direct.tx(ctx, tenant).Audit(record); err != nil {
			return err
		}
	}
	return nil
}
