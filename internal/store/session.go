package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A session is a connection that writes, and the transaction that it is in.
type session struct {
	store *Store
	conn  *sql.Conn
	sql   *statements

	keys writeKeys

	measureLogAt time.Time
	emptyLog     bool // SQLite's log may hold a data key that has been deleted

	locked  bool
	seq     int64 // once it is locked
	changes []Change
	queued  batch            // stores those of the changes that readers want
	grown   map[string]int64 // by tenant
}

// begin starts a transaction that has the lock.
func (s *session) begin(ctx context.Context) error { return s.beginWith(ctx, s.lock) }

// beginWith starts a transaction, and takes its first step.
func (s *session) beginWith(ctx context.Context, first func(context.Context) error) error {
	if s.conn != nil {
		if err := s.tryBegin(ctx, first); err == nil || errors.Is(err, context.DeadlineExceeded) || isBusy(err) {
			return err
		}
		s.disconnect() // the database may have restarted, or been demoted, since the connection was last used
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	return s.tryBegin(ctx, first)
}

func (s *session) tryBegin(ctx context.Context, first func(context.Context) error) error {
	if _, err := s.sql.exec(ctx, `BEGIN`); err != nil {
		return err
	}
	s.locked, s.changes, s.queued, s.grown = false, nil, nil, map[string]int64{}
	return first(ctx)
}

// lock numbers the transaction by advancing the clock, which keeps every other from doing so until this one has ended.
func (s *session) lock(ctx context.Context) error {
	clock, err := one(ctx, s.sql, func(c *[2]int64) []any { return []any{&c[0], &c[1]} },
		`UPDATE clock SET seq = seq + 1 RETURNING seq, key_epoch`)
	s.locked, s.seq = true, clock[0]
	s.keys.follow(clock[1])
	return err
}

// readEpoch lets a transaction seal values before it has the lock. It must end with lockAtCommit.
func (s *session) readEpoch(ctx context.Context) error {
	epoch, err := one(ctx, s.sql, column[int64], `SELECT key_epoch FROM clock`)
	s.keys.follow(epoch)
	return err
}

// lockAtCommit has the commit take the lock, so that no other node waits while this one is slow to send its next statement.
// The commit fails if the epoch is no longer the one that was read, since the clock cannot be NULL.
func (s *session) lockAtCommit() {
	s.queued.add(`UPDATE clock SET seq = CASE WHEN key_epoch = $1 THEN seq + 1 END`, s.keys.epoch)
}

// epochHasMoved recognises that failure.
func epochHasMoved(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == notNullViolation && failure.TableName == "clock"
}

// connect does nothing if the session has its connection.
func (s *session) connect(ctx context.Context) (err error) {
	if s.conn != nil {
		return nil
	}
	ctx, cancel := s.store.pool.limit(ctx)
	defer cancel()
	if s.conn, err = s.store.db.Conn(ctx); err != nil {
		return s.store.pool.failed(err)
	}
	s.sql = s.store.newStatements(s.conn)
	return nil
}

func (s *session) tx(ctx context.Context, tenant string) *Tx {
	return &Tx{View: View{tenant: tenant, sql: s.sql, keys: &s.store.keys}, session: s, ctx: ctx}
}

// apply runs an update's change, and reports whether the transaction can go on.
func (s *session) apply(ctx context.Context, u *update) bool {
	tx := s.tx(ctx, u.view.tenant)
	if u.err, u.awaitSeq = u.change(tx), 0; u.err == nil {
		u.err = cmp.Or(s.sql.fault, tx.sealEvents())
	}
	var queued batch
	if u.err == nil {
		queued, u.err = tx.queueEvents()
	}
	if u.err != nil {
		return s.sql.fault == nil && !tx.wrote
	}
	s.queued = append(s.queued, queued...)
	s.changes, s.grown[tx.tenant] = append(s.changes, tx.changes...), s.grown[tx.tenant]+tx.grown
	if touchesCaches(tx.changes) {
		u.awaitSeq = s.seq
	}
	return true
}

// applyAll applies updates until one fails.
func (s *session) applyAll(ctx context.Context, updates ...*update) error {
	for _, u := range updates {
		if s.apply(ctx, u); u.err != nil {
			return u.err
		}
	}
	return nil
}

func (s *session) commit(ctx context.Context) error {
	b := s.queued
	for tenant, bytes := range s.grown {
		if bytes != 0 {
			b.add(growTenant, tenant, bytes)
		}
	}
	b.countReturns(s.changes)
	if len(s.changes) > 0 {
		b.add(`INSERT INTO changes VALUES ((SELECT seq FROM clock), $1, $2)`, micros(time.Now()), packChanges(s.changes))
		if s.store.Shared() {
			b.add(notifyNodes)
		}
		defer wakeUp(s.store.feed.wake)
	}
	b.add(`COMMIT`)
	s.changes, s.queued = nil, nil
	return s.sql.execAll(ctx, b)
}

// commitOne runs an update in a transaction of its own.
func (s *session) commitOne(ctx context.Context, u *update) error {
	err := s.begin(ctx)
	if err == nil {
		err = s.applyAll(ctx, u)
	}
	return s.end(ctx, err)
}

// end commits the transaction or, if it has failed, rolls it back.
func (s *session) end(ctx context.Context, err error) error {
	if err == nil {
		err = s.commit(ctx)
	}
	if err != nil {
		s.rollback(ctx)
	}
	return err
}

// rollback also closes the connection if its state is unknown, so that the next transaction gets a new one.
func (s *session) rollback(ctx context.Context) {
	if s.conn == nil {
		return
	}
	s.sql.fault = nil
	if _, err := s.sql.exec(ctx, `ROLLBACK`); err != nil {
		s.disconnect()
	}
}

// release hands the connection back to the pool, after the end of a transaction on PostgreSQL.
func (s *session) release() {
	if s.conn != nil {
		_ = s.conn.Close() // it fails only if it is closed
	}
}

func (s *session) disconnect() {
	if s.conn == nil {
		return
	}
	for _, stmt := range s.sql.prepared.Range {
		_ = stmt.(*sql.Stmt).Close() // nothing is left to lose
	}
	// This closes it for good. Close would hand it to the readers, perhaps inside a transaction.
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
	s.conn, s.sql = nil, nil
}
