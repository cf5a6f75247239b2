package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// unhealthyFor is how long a refused write counts against the store's health. Maintain tries again sooner.
const unhealthyFor = 3 * time.Second

// PostgreSQL's SQLSTATE codes.
const (
	notNullViolation    = "23502"
	diskFull            = "53100"
	readOnlyTransaction = "25006"
)

var errReadOnly = errors.New("the database takes no writes")

// A writeFailure is the last time that the database could not store anything, whatever was asked of it.
type writeFailure struct {
	err error
	at  time.Time
}

// noteFailure names the cause of an error from the database, and remembers one that would fail any other write too.
func (s *Store) noteFailure(err error) error {
	cause := writeFailureCause(err)
	if cause == nil {
		return fmt.Errorf("database: %w", err)
	}
	err = fmt.Errorf("%w: %w", cause, err)
	s.writeFailure.Store(&writeFailure{err, time.Now()})
	if s.Shared() && errors.Is(cause, errReadOnly) {
		// The server has been demoted, so its rows may be out of date too. New connections go only to one that takes writes.
		s.sockets.closeAll()
	}
	return err
}

func writeFailureCause(err error) error {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return map[string]error{diskFull: ErrFull, readOnlyTransaction: errReadOnly}[failure.Code]
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		switch failure.Code() {
		case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE:
			return ErrFull
		case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC:
			return errReadOnly
		}
	}
	return nil
}

func (s *Store) recentWriteFailure() error {
	if last := s.writeFailure.Load(); last != nil && time.Since(last.at) < unhealthyFor {
		return last.err
	}
	return nil
}

// Health returns why this node cannot start a job or store a return, or nil if it can.
func (s *Store) Health(ctx context.Context) error {
	if err := cmp.Or(s.Fresh(), s.recentWriteFailure()); err != nil {
		return err
	}
	return s.CheckSpace(ctx)
}

// Maintain is for a server to call every second. It keeps Health true while nothing else writes, and looks after the
// space on SQLite's disk.
func (s *Store) Maintain(ctx context.Context) error {
	s.lists.trim()
	if s.recentWriteFailure() != nil {
		_ = s.Tenant(Host).Update(ctx, func(*Tx) error { return nil }) // it moves the clock, and a failure is noted
	}
	if s.Shared() {
		return nil
	}
	return s.keepSpace(ctx)
}
