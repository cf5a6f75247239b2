package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// maxReaders bounds the connections that read. Each has a page cache of its own.
	maxReaders = 4
	// busyTimeout is how long SQLite waits for another process that is writing, such as a restore.
	busyTimeout = 30 * time.Second

	// maxLogPages is 16 MiB, four times what SQLite lets its write-ahead log reach when nobody is reading.
	maxLogPages = 4000
	// The log is measured this often, and less often while a long reader such as a backup holds it.
	measureLogEvery = 100 * time.Millisecond
	heldLogEvery    = 5 * time.Second
)

// rewriteSQLite copies the rows into a new file, which can give unused pages back to the disk from then on. The pragma
// is not among every connection's, since it writes.
const rewriteSQLite = `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`

var busyPragma = fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds())

func openSQLite(ctx context.Context, path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// The file holds private keys, and SQLite gives its side files the same mode. It must not be opened once it
	// exists: closing any descriptor of a file drops all of this process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	created := err == nil
	if created {
		_ = file.Close() // nothing was written
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	options := url.Values{
		"_pragma": {busyPragma, "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(67108864)"},
		"_txlock": {"immediate"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxReaders + 1)
	db.SetMaxIdleConns(maxReaders + 1)
	// Switching a new file to WAL does not heed busy_timeout. Any failure that is left is the next statement's to report.
	for start := time.Now(); isBusy(db.PingContext(ctx)) && time.Since(start) < busyTimeout; {
		time.Sleep(10 * time.Millisecond)
	}
	if created {
		_, _ = db.ExecContext(ctx, rewriteSQLite) // a file without auto_vacuum works too
	}
	return db, nil
}

func isBusy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code() == sqlite3.SQLITE_BUSY
}

// restartLog keeps SQLite's write-ahead log small. SQLite starts it anew only at a moment when nobody is reading from
// it, and a busy master may have no such moment unless the writer briefly waits for one.
func (s *session) restartLog(ctx context.Context) {
	if s.store.Shared() || s.conn == nil || time.Now().Before(s.measureLogAt) {
		return
	}
	s.measureLogAt = time.Now().Add(measureLogEvery)
	if s.emptyLog {
		s.emptyLog = !s.checkpoint(ctx, "TRUNCATE")
		if s.emptyLog {
			s.measureLogAt = time.Now().Add(heldLogEvery)
		}
		return
	}
	var pages int
	err := s.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(NOOP)`).Scan(new(int), &pages, new(int))
	if err != nil || pages < maxLogPages {
		return
	}
	if !s.checkpoint(ctx, "RESTART") {
		s.measureLogAt = time.Now().Add(heldLogEvery)
	}
}

// checkpoint copies SQLite's log into its file, in one of wal_checkpoint's modes. It waits only briefly for readers.
func (s *session) checkpoint(ctx context.Context, mode string) (done bool) {
	if s.connect(ctx) != nil {
		return false
	}
	var busy int
	_, err := s.conn.ExecContext(ctx, `PRAGMA busy_timeout = 100`)
	if err == nil {
		err = s.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(`+mode+`)`).Scan(&busy, new(int), new(int))
	}
	if _, err := s.conn.ExecContext(ctx, `PRAGMA `+busyPragma); err != nil {
		s.disconnect()
	}
	return err == nil && busy == 0
}
