package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// LockFile lies beside a SQLite database. The master that serves from the database has it locked.
const LockFile = "master.lock"

// The files are numbered from 0001 without gaps. One that has been released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationFiles has a name for each format of the database.
var migrationFiles, _ = fs.Glob(migrations, "migrations/*.sql") // the pattern is valid

// migrate brings the database to a format, wholly or not at all. If it has an earlier one, mayChange is asked first.
func (s *Store) migrate(ctx context.Context, format int, mayChange func(context.Context, *sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after the commit

	if s.Shared() { // nodes that start together take turns; SQLite's transaction has locked the file
		if _, err := tx.ExecContext(ctx, lockMigrations); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)`); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(version), 0) FROM migrations`).Scan(&version); err != nil {
		return err
	}
	if version > format {
		return fmt.Errorf("the database has format %d, from a later release; this one knows up to %d", version, format)
	}
	if 0 < version && version < format {
		if err := mayChange(ctx, tx); err != nil {
			return err
		}
	}
	for i, name := range migrationFiles[version:format] {
		script, err := migrations.ReadFile(name)
		if err != nil {
			return err
		}
		if s.Shared() {
			script = collateBytewise(script)
		}
		if _, err := tx.ExecContext(ctx, string(script)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO migrations VALUES ($1)`, version+i+1); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// checkUnserved refuses while a master serves from the database, since that master could not use a later format.
func (s *Store) checkUnserved(ctx context.Context, tx *sql.Tx) error {
	const advice = "this command would change the database's format under it; stop it first"
	if s.Shared() {
		node, err := optional(one(ctx, s.newStatements(tx), column[string], `SELECT name FROM nodes WHERE seen > $1 ORDER BY name LIMIT 1`, aliveSince()))
		if node != "" {
			return fmt.Errorf("the node %s of an earlier release was serving less than %v ago, and %s, and every other node", node, nodeTimeout, advice)
		}
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(s.file), LockFile), flock.SetFlag(os.O_RDONLY))
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !locked:
		return errors.New("a master of an earlier release is running, and " + advice)
	}
	return lock.Unlock()
}
