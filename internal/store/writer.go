package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// A group is committed once it has this many updates, or has taken this long, so that a quiet tenant's update
	// never waits long behind a busy one's.
	maxGroup     = 1024
	maxGroupTime = 5 * time.Millisecond
	// A batch is sent once it has this many statements, or bytes.
	maxBatch      = 256
	maxBatchBytes = 4 << 20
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
		if err := tx.sql.execAll(tx.ctx, part); err != nil {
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
	u := &update{view: t.View, change: change}
	if _, err := t.store.writer.join(ctx, t.tenant, u); err != nil {
		return err
	}
	if inLine, ok := ctx.Value(inLineKey{}).(func()); ok {
		inLine()
	}
	err := u.wait()
	if err == nil && u.awaitSeq != 0 {
		t.store.feed.await(ctx, u.awaitSeq, t.tenant)
	}
	return err
}

type inLineKey struct{}

// WhenInLine returns a context whose updates call f once they wait for the writer. A tenant's updates are applied in that
// order, so the caller can then begin its next one, and the two may share a commit.
func WhenInLine(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, inLineKey{}, f)
}

// awaitLine returns once the updates that a caller of WhenInLine has begun are applied.
func (t *Tenant) awaitLine(ctx context.Context) error {
	if ctx.Value(inLineKey{}) == nil {
		return nil
	}
	return t.Update(context.WithValue(ctx, inLineKey{}, nil), func(*Tx) error { return nil })
}

type update struct {
	ticket
	view     View
	change   func(*Tx) error
	awaitSeq int64
}

// The writer commits updates in groups, taking them from each tenant in turn.
type writer struct {
	line[*update]

	turn    sync.Mutex // held while the session is in use
	session session
}

func newWriter(s *Store) *writer {
	return &writer{line: newLine[*update](), session: session{store: s}}
}

func (w *writer) run(ctx context.Context) {
	w.serve(ctx, func(first *update) { w.commitFrom(ctx, first) })
	w.turn.Lock()
	defer w.turn.Unlock()
	w.session.disconnect()
}

// commitFrom commits an update with those that join it.
func (w *writer) commitFrom(ctx context.Context, first *update) {
	w.turn.Lock()
	defer w.turn.Unlock()
	for group := []*update{first}; len(group) > 0; {
		group = w.commit(context.WithoutCancel(ctx), group)
	}
	w.session.restartLog(ctx)
}

// withSession calls use with the writer's session, between two transactions. Updates wait until use returns.
func (w *writer) withSession(ctx context.Context, use func(*session) error) error {
	w.turn.Lock()
	defer w.turn.Unlock()
	if w.session.store.ctx.Err() != nil {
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
	for i, start := 0, time.Now(); err == nil && i < len(group); i++ {
		u := group[i]
		if !s.apply(ctx, u) {
			s.rollback(ctx)
			u.finish(u.err)
			return slices.Delete(group, i, i+1)
		}
		if i == len(group)-1 && len(group) < maxGroup && time.Since(start) < maxGroupTime {
			if more, ok := w.next(); ok {
				group = append(group, more)
			}
		}
	}
	err = s.end(ctx, err)
	for _, u := range group {
		if err != nil {
			u.err = err
		}
		u.finish(u.err)
	}
	return nil
}
