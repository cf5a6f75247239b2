package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strait/internal/fair"
)

const (
	// A group is committed once it has this many updates, or has taken this long, so that a quiet tenant's update
	// never waits long behind a busy one's.
	maxGroup     = 1024
	maxGroupTime = 5 * time.Millisecond
	// A batch is sent once it has this many statements, or bytes.
	maxBatch      = 256
	maxBatchBytes = 4 << 20
	// crowdPause is how long the writer lets a crowd of returns gather, since a commit costs as much as dozens of them.
	crowdPause = 4 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// A Tx changes one tenant's rows. Its reads see its writes.
type Tx struct {
	View
	session *session
	ctx     context.Context // the writer's: an update that has begun is not cancelled
	changes []Change
	grown   int64 // in stored bytes
	wrote   bool
}

// Context returns the context for the transaction's reads.
func (tx *Tx) Context() context.Context { return tx.ctx }

func (tx *Tx) exec(query string, args ...any) (rows int64, err error) {
	rows, err = tx.sql.exec(tx.ctx, query, args...)
	tx.wrote = tx.wrote || rows > 0
	return rows, err
}

func (tx *Tx) run(query string, args ...any) error {
	_, err := tx.exec(query, args...)
	return err
}

func (tx *Tx) runAll(b batch) error {
	for part := range slices.Chunk(b, maxBatch) {
		tx.wrote = true
		if _, err := tx.sql.execAll(tx.ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// Update runs change, and returns once all that it did is on disk. When it changed something that nodes cache, it also
// waits until this node's cache has heard. After an error nothing is stored, unless the database was lost during the
// commit: then all of it may be.
//
// Updates share transactions, so change must be quick, and it may be run again when another update fails.
func (t *Tenant) Update(ctx context.Context, change func(*Tx) error) error {
	return t.store.writer.do(&update{ctx: ctx, view: t.View, change: change})
}

type inLineKey struct{}

// WhenInLine returns a context whose updates call f once they wait for the writer. A tenant's updates are applied in that
// order, so the caller can then begin its next one, and the two may share a commit.
func WhenInLine(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, inLineKey{}, f)
}

type update struct {
	ctx    context.Context
	view   View
	change func(*Tx) error
	// first, if set, returns a statement that runs before change, in a batch with others'. It is about size bytes long.
	first func(*Tx) (statement, error)
	size  int

	prepared statement   // by first
	taken    atomic.Bool // by the writer, or back by a caller that has given up
	err      error
	awaitSeq int64
	done     chan struct{}
}

func (u *update) finish(err error) {
	u.err = err
	close(u.done)
}

// The writer commits updates in groups, taking them from each tenant in turn.
type writer struct {
	store *Store
	wake  chan struct{}
	hurry chan struct{} // something waits that is no part of a crowd, or the crowd has filled a batch

	mu         sync.Mutex
	waiting    fair.Queue[*update]
	lastTenant string
	closed     bool

	turn    sync.Mutex // held while the session is in use
	session session
}

func newWriter(s *Store) *writer {
	return &writer{store: s, wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), session: session{store: s}}
}

func (w *writer) do(u *update) error {
	u.done = make(chan struct{})
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return errClosed
	}
	w.waiting.Push(u.view.tenant, u)
	if u.first == nil || u.view.tenant != w.lastTenant || w.waiting.Len(u.view.tenant) >= maxBatch {
		wakeUp(w.hurry)
	}
	w.lastTenant = u.view.tenant
	w.mu.Unlock()
	wakeUp(w.wake)
	if inLine, ok := u.ctx.Value(inLineKey{}).(func()); ok {
		inLine()
	}

	select {
	case <-u.done:
	case <-u.ctx.Done():
		if u.taken.CompareAndSwap(false, true) {
			return context.Cause(u.ctx)
		}
		<-u.done
	}
	if u.err == nil && u.awaitSeq != 0 {
		w.store.feed.await(u.ctx, u.awaitSeq, u.view.tenant)
	}
	return u.err
}

// next returns a queued update whose caller is still waiting, or nil.
func (w *writer) next() *update {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		u, _ := w.waiting.Pop(nil)
		if u == nil || u.ctx.Err() == nil && u.taken.CompareAndSwap(false, true) {
			return u
		}
	}
}

func (w *writer) failWaiting(err error) {
	for u := w.next(); u != nil; u = w.next() {
		u.finish(err)
	}
}

func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil {
		if first := w.next(); first != nil {
			if batched := w.commitFrom(ctx, first); batched > 1 {
				select {
				case <-w.hurry:
				case <-time.After(crowdPause):
				}
			}
			continue
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.failWaiting(errClosed)
	w.turn.Lock()
	defer w.turn.Unlock()
	w.session.disconnect()
}

// commitFrom commits an update with those that join it, and returns how many of them were batched.
func (w *writer) commitFrom(ctx context.Context, first *update) (batched int) {
	w.turn.Lock()
	defer w.turn.Unlock()
	for group := []*update{first}; len(group) > 0; {
		group = w.commit(context.WithoutCancel(ctx), group)
	}
	w.session.restartLog(ctx)
	return w.session.batched
}

// withSession calls use with the writer's session, between two transactions. Updates wait until use returns.
func (w *writer) withSession(ctx context.Context, use func(*session) error) error {
	w.turn.Lock()
	defer w.turn.Unlock()
	if w.store.ctx.Err() != nil {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return use(&w.session)
}

// commit runs a group, and whatever joins it meanwhile, in one transaction. If an update spoils the transaction, it
// fails that one and returns the others, to be run again.
func (w *writer) commit(ctx context.Context, group []*update) (again []*update) {
	s := &w.session
	err := s.begin(ctx)
	if err != nil {
		defer w.failWaiting(err) // or each would wait its turn to learn the same
	}
	var batched []*update
	for i, bytes, start := 0, 0, time.Now(); err == nil && i < len(group); i++ {
		u := group[i]
		if !s.start(ctx, u) {
			s.rollback(ctx)
			u.finish(u.err)
			return slices.Delete(group, i, i+1)
		}
		if u.first != nil {
			batched, bytes = append(batched, u), bytes+u.size
		}
		if len(batched) == maxBatch || bytes >= maxBatchBytes {
			err, batched, bytes = s.applyBatch(ctx, batched), nil, 0
		}
		if i == len(group)-1 && len(group) < maxGroup && time.Since(start) < maxGroupTime {
			if more := w.next(); more != nil {
				group = append(group, more)
			}
		}
	}
	if err == nil && len(batched) > 0 {
		err = s.applyBatch(ctx, batched)
	}
	if err == nil {
		err = s.commit(ctx)
	}
	if err != nil {
		s.rollback(ctx)
	}
	for _, u := range group {
		if err != nil {
			u.err = err
		}
		u.finish(u.err)
	}
	return nil
}

// A session is a connection that writes, and the transaction that it is in.
type session struct {
	store *Store
	conn  *sql.Conn
	sql   *statements

	keys writeKeys

	measureLogAt time.Time
	emptyLog     bool // SQLite's log may hold a data key that has been deleted

	seq     int64
	changes []Change
	queued  batch            // stores those of the changes that readers want
	grown   map[string]int64 // by tenant
	batched int              // updates
}

// begin starts a transaction and numbers it. Advancing the clock also locks out every other writer.
func (s *session) begin(ctx context.Context) (err error) {
	if s.conn != nil {
		if err := s.tryBegin(ctx); err == nil || errors.Is(err, context.DeadlineExceeded) || isBusy(err) {
			return err
		}
		s.disconnect() // the database may have restarted, or been demoted, since the connection was last used
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	return s.tryBegin(ctx)
}

func (s *session) tryBegin(ctx context.Context) error {
	if _, err := s.sql.exec(ctx, `BEGIN`); err != nil {
		return err
	}
	s.changes, s.queued, s.grown, s.batched = nil, nil, map[string]int64{}, 0
	clock, err := one(ctx, s.sql, func(c *[2]int64) []any { return []any{&c[0], &c[1]} },
		`UPDATE clock SET seq = seq + 1 RETURNING seq, key_epoch`)
	s.seq = clock[0]
	s.keys.follow(clock[1])
	return err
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

// start applies an update, or prepares it for a batch, and reports whether the transaction can go on.
func (s *session) start(ctx context.Context, u *update) bool {
	if u.first == nil {
		return s.apply(ctx, u, false)
	}
	u.prepared, u.err = u.first(s.tx(ctx, u.view.tenant))
	return u.err == nil
}

// apply runs an update's change, and reports whether the transaction can go on.
func (s *session) apply(ctx context.Context, u *update, wrote bool) bool {
	tx := s.tx(ctx, u.view.tenant)
	tx.wrote = wrote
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

func (s *session) applyBatch(ctx context.Context, updates []*update) error {
	s.batched += len(updates)
	b := make(batch, len(updates))
	for i, u := range updates {
		b[i] = u.prepared
	}
	rows, err := s.sql.execAll(ctx, b)
	if err != nil {
		return err
	}
	for i, u := range updates {
		if !s.apply(ctx, u, rows[i] > 0) {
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
		b.add(`INSERT INTO changes VALUES ($1, $2, $3)`, s.seq, micros(time.Now()), packChanges(s.changes))
		if s.store.Shared() {
			b.add(notifyNodes)
		}
		defer wakeUp(s.store.feed.wake)
	}
	b.add(`COMMIT`)
	s.changes, s.queued = nil, nil
	_, err := s.sql.execAll(ctx, b)
	return err
}

// commitOne runs an update in a transaction of its own.
func (s *session) commitOne(ctx context.Context, u *update) error {
	err := s.begin(ctx)
	if err == nil {
		s.apply(ctx, u, false)
		err = u.err
	}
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

// wakeUp wakes the goroutine that waits on a channel with room for one.
func wakeUp(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
