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
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"
)

// LockFile lies beside a SQLite database. The master that serves from the database has it locked.
const LockFile = "master.lock"

// The files are numbered from 0001 without gaps. One that has been released never changes.
//
// Nodes are upgraded one at a time, so a migration should only add: tables, their indexes, and columns that have a default.
// Nodes of earlier releases go on writing rows without those, and ignore kinds of Change that they do not know. A migration
// that they could not work beside sets clock.oldest_format to its own number, and then runs only once all have stopped.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationFiles has a name for each format of the database.
var migrationFiles, _ = fs.Glob(migrations, "migrations/*.sql") // the pattern is valid

const (
	stopsEarlierNodes = "UPDATE clock SET oldest_format"
	// lockBesideNodes holds back the nodes' writers. It makes a migration give up on any other lock well before PostgreSQL
	// would look for a deadlock, and so might end a node's transaction instead.
	lockBesideNodes  = `LOCK TABLE clock IN EXCLUSIVE MODE; ` + shortLockWait
	lockNotAvailable = "55P03"
	// A migration beside nodes is tried this often, for this long.
	migrateEvery, migrateFor = time.Second, time.Minute
)

// A permit returns an error if an earlier format may not be changed now, by the pending scripts.
type permit func(ctx context.Context, tx *sql.Tx, pending []string) error

// migrate brings the database to a format, wholly or not at all.
func (s *Store) migrate(ctx context.Context, format int, mayChange permit) error {
	var scripts []string
	for _, name := range migrationFiles[:format] {
		script, _ := migrations.ReadFile(name) // it is embedded
		scripts = append(scripts, string(script))
	}
	return s.migrateTo(ctx, scripts, mayChange)
}

func (s *Store) migrateTo(ctx context.Context, scripts []string, mayChange permit) error {
	for start := time.Now(); ; time.Sleep(migrateEvery) {
		err := s.tryMigrating(ctx, scripts, mayChange)
		if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != lockNotAvailable {
			return err
		} else if time.Since(start) > migrateFor {
			return fmt.Errorf("something, such as a backup, has kept the tables in use for %v; start again once it has ended: %w", migrateFor, err)
		}
	}
}

func (s *Store) tryMigrating(ctx context.Context, scripts []string, mayChange permit) error {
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
	switch {
	case version > len(scripts) && s.Shared():
		return s.newStatements(tx).checkServable(ctx)
	case version > len(scripts):
		return fmt.Errorf("the database has format %d, from a later release; this one knows up to %d", version, len(scripts))
	case 0 < version && version < len(scripts):
		if err := mayChange(ctx, tx, scripts[version:]); err != nil {
			return err
		}
	}
	for _, script := range scripts[version:] {
		if version++; s.Shared() {
			script = collateBytewise(script)
		}
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return fmt.Errorf("changing the database to format %d: %w", version, err)
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO migrations VALUES ($1)`, version); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// checkServable refuses a database that a later release has changed too much for this one.
func (s *statements) checkServable(ctx context.Context) error {
	oldest, err := one(ctx, s, column[int], `SELECT oldest_format FROM clock`)
	if oldest > len(migrationFiles) {
		return fmt.Errorf("the database has a format from a later release, which needs at least %d; this one knows up to %d", oldest, len(migrationFiles))
	}
	return err
}

// knownSchema returns the database's format, for work that must know what every column holds.
func (s *statements) knownSchema(ctx context.Context) (int64, error) {
	schema, err := s.schema(ctx)
	if schema > int64(len(migrationFiles)) {
		return 0, errors.New("the database has a format from a later release, so only a node of that release can do this")
	}
	return schema, err
}

func (s *statements) schema(ctx context.Context) (int64, error) {
	return one(ctx, s, column[int64], `SELECT MAX(version) FROM migrations`)
}

// permitBesideNodes lets migrations run while other nodes serve, unless one of them says that it must not.
func (s *Store) permitBesideNodes(ctx context.Context, tx *sql.Tx, pending []string) error {
	if !s.Shared() || slices.ContainsFunc(pending, func(script string) bool { return strings.Contains(script, stopsEarlierNodes) }) {
		return s.checkUnserved(ctx, tx, pending)
	}
	_, err := tx.ExecContext(ctx, lockBesideNodes)
	return err
}

// checkUnserved refuses while a master serves from the database, since that master could not use a later format.
func (s *Store) checkUnserved(ctx context.Context, tx *sql.Tx, _ []string) error {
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
