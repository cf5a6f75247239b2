package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"strait/internal/fair"
)

// A group is committed once it has this many updates, or has taken this long, so that a quiet tenant's update never
// waits long behind a busy one's.
const (
	maxGroup     = 1024
	maxGroupTime = 5 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// A Tx changes one tenant's rows. Its reads see its writes.
type Tx struct {
	View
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

// Update runs change, and returns once all that it did is on disk or, if it fails, none of it is. When it changed
// something that nodes cache, it also waits until this node's cache has heard.
//
// Updates share transactions, so change must be quick, and it may be run again when another update fails.
func (t *Tenant) Update(ctx context.Context, change func(*Tx) error) error {
	u := &update{ctx: ctx, view: t.View, change: change, done: make(chan struct{})}
	t.store.writer.submit(u)
	<-u.done
	if u.err != nil || u.awaitSeq == 0 {
		return u.err
	}
	t.store.feed.await(ctx, u.awaitSeq)
	return nil
}

type update struct {
	ctx    context.Context
	view   View
	change func(*Tx) error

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

	mu      sync.Mutex
	waiting fair.Queue[*update]
	closed  bool

	// These belong to run.
	conn *sql.Conn
	sql  *statements
}

func newWriter(s *Store) *writer { return &writer{store: s, wake: make(chan struct{}, 1)} }

func (w *writer) submit(u *update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		u.finish(errClosed)
		return
	}
	w.waiting.Push(u.view.tenant, u)
	nudge(w.wake)
}

// next returns an update that somebody still wants, or nil.
func (w *writer) next() *update {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		u, _ := w.waiting.Pop(nil)
		switch {
		case u == nil:
			return nil
		case w.closed:
			u.finish(errClosed)
		case u.ctx.Err() != nil:
			u.finish(context.Cause(u.ctx))
		default:
			return u
		}
	}
}

func (w *writer) run(ctx context.Context) {
	defer w.disconnect()
	for ctx.Err() == nil {
		if first := w.next(); first != nil {
			for group := []*update{first}; len(group) > 0; {
				group = w.commit(context.WithoutCancel(ctx), group)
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
	w.next() // fails all that wait
}

// commit runs a group, and whatever joins it meanwhile, in one transaction. If an update spoils the transaction, it
// fails that one and returns the others, to be run again.
func (w *writer) commit(ctx context.Context, group []*update) (again []*update) {
	seq, err := w.begin(ctx)
	var changes []Change
	grown := map[string]int64{}
	for i, start := 0, time.Now(); err == nil && i < len(group); i++ {
		u := group[i]
		tx := &Tx{View: View{tenant: u.view.tenant, sql: w.sql}, ctx: ctx}
		u.err, u.awaitSeq = u.change(tx), 0
		if _, broken := errors.AsType[dbError](u.err); broken || u.err != nil && tx.wrote {
			w.rollback(ctx)
			u.finish(u.err)
			return append(group[:i], group[i+1:]...)
		}
		if u.err == nil {
			changes, grown[tx.tenant] = append(changes, tx.changes...), grown[tx.tenant]+tx.grown
			if touchesCaches(tx.changes) {
				u.awaitSeq = seq
			}
		}
		if i == len(group)-1 && len(group) < maxGroup && time.Since(start) < maxGroupTime {
			if more := w.next(); more != nil {
				group = append(group, more)
			}
		}
	}
	if err == nil {
		err = w.end(ctx, seq, changes, grown)
	}
	if err != nil {
		w.rollback(ctx)
	}
	for _, u := range group {
		if err != nil {
			u.err = err
		}
		u.finish(u.err)
	}
	return nil
}

// begin starts a transaction and returns its number. Advancing the clock also locks out every other writer.
func (w *writer) begin(ctx context.Context) (seq int64, err error) {
	if w.conn == nil {
		if w.conn, err = w.store.db.Conn(ctx); err != nil {
			return 0, err
		}
		w.sql = newStatements(w.conn)
	}
	if _, err := w.sql.exec(ctx, `BEGIN`); err != nil {
		return 0, err
	}
	return one(ctx, w.sql, column[int64], `UPDATE clock SET seq = seq + 1 RETURNING seq`)
}

func (w *writer) end(ctx context.Context, seq int64, changes []Change, grown map[string]int64) error {
	for tenant, bytes := range grown {
		if bytes == 0 {
			continue
		}
		const grow = `UPDATE tenants SET stored_bytes = stored_bytes + $2 WHERE name = $1`
		if _, err := w.sql.exec(ctx, grow, tenant, bytes); err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		const record = `INSERT INTO changes VALUES ($1, $2, $3)`
		if _, err := w.sql.exec(ctx, record, seq, micros(time.Now()), packChanges(changes)); err != nil {
			return err
		}
		defer nudge(w.store.feed.wake)
	}
	_, err := w.sql.exec(ctx, `COMMIT`)
	return err
}

// rollback gives up the connection too if it is in doubt, so that the next transaction starts on a sound one.
func (w *writer) rollback(ctx context.Context) {
	if w.conn == nil {
		return
	}
	if _, err := w.sql.exec(ctx, `ROLLBACK`); err != nil {
		w.disconnect()
	}
}

func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	for _, stmt := range w.sql.prepared.Range {
		_ = stmt.(*sql.Stmt).Close() // nothing is left to lose
	}
	_ = w.conn.Close()
	w.conn, w.sql = nil, nil
}

// nudge wakes the goroutine that waits on a channel with room for one.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
