package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"strait/internal/wire"
)

const (
	// crowdPause is how long the writer lets a crowd of returns gather, since a commit costs as much as dozens of them.
	crowdPause = 4 * time.Millisecond
	// maxReturnGroup is small, since a quiet tenant's return waits for the group under way, and then for its own.
	maxReturnGroup = 256
)

// PutResult is [Tx.PutResult], committed in a group with other returns. It returns once that is on disk.
func (t *Tenant) PutResult(ctx context.Context, serial int64, minion string, result wire.Packed, failed bool) (stored bool, err error) {
	w := t.store.returns
	r := &queuedReturn{tenant: t.tenant, serial: serial, newReturn: newReturn{minion: minion, result: packReturn(result), failed: failed}}
	inCrowd, err := w.join(ctx, t.tenant, r)
	if err != nil {
		return false, err
	}
	if inCrowd == 0 || inCrowd >= maxReturnGroup {
		wakeUp(w.hurry)
	}
	err = r.wait()
	return err == nil && r.stored, err
}

type queuedReturn struct {
	ticket
	tenant string
	serial int64
	newReturn
}

// The returnWriter commits returns in groups, taking them from each tenant in turn.
//
// On PostgreSQL, all nodes insert their groups at the same time. A node takes the lock and commits in one round trip, and
// leaves a line in the log for each job. So returns have their place among the other events, and no reader can pass one that commits later.
type returnWriter struct {
	line[*queuedReturn]
	store   *Store
	hurry   chan struct{} // a return waits that is no part of a crowd, or the crowd has filled a group
	session session       // on PostgreSQL
}

func newReturnWriter(s *Store) *returnWriter {
	return &returnWriter{line: newLine[*queuedReturn](), store: s, hurry: make(chan struct{}, 1), session: session{store: s}}
}

func (w *returnWriter) run(ctx context.Context) {
	defer w.session.disconnect()
	w.serve(ctx, func(first *queuedReturn) {
		if n := w.commitFrom(context.WithoutCancel(ctx), first); 1 < n && n < maxReturnGroup {
			select {
			case <-w.hurry:
			case <-time.After(crowdPause):
			}
		}
	})
}

// commitFrom commits a return with those that wait behind it, and returns how many they are.
func (w *returnWriter) commitFrom(ctx context.Context, first *queuedReturn) int {
	group := []*queuedReturn{first}
	for bytes := len(first.result); len(group) < maxReturnGroup && bytes < maxBatchBytes; {
		r, ok := w.next()
		if !ok {
			break
		}
		group, bytes = append(group, r), bytes+len(r.result)
	}
	slices.SortStableFunc(group, func(a, b *queuedReturn) int {
		return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.serial, b.serial), cmp.Compare(a.minion, b.minion))
	})
	err := w.commit(ctx, group)
	// A tenant's callers wake each other in turn. Woken together, hundreds would stand before every other goroutine.
	for i, r := range slices.Backward(group) {
		if r.err = cmp.Or(err, r.err); i > 0 && group[i-1].tenant == r.tenant {
			group[i-1].next = &r.ticket
		} else {
			close(r.done)
		}
	}
	return len(group)
}

func (w *returnWriter) commit(ctx context.Context, group []*queuedReturn) error {
	if !w.store.Shared() { // SQLite has one writer at a time
		return w.store.writer.withSession(ctx, func(s *session) error {
			defer s.restartLog(ctx)
			return w.tryCommit(ctx, s, s.lock, group)
		})
	}
	s := &w.session
	err := w.tryCommit(ctx, s, s.readEpoch, group)
	if errors.Is(err, errNeedsLock) || epochHasMoved(err) { // then the data key or the job may be gone
		err = w.tryCommit(ctx, s, s.lock, group)
	}
	return err
}

// tryCommit stores a sorted group in a transaction that begins with start.
func (w *returnWriter) tryCommit(ctx context.Context, s *session, start func(context.Context) error, group []*queuedReturn) error {
	err := s.beginWith(ctx, start)
	if err != nil {
		defer w.failWaiting(err) // or each would wait its turn to learn the same
	}
	var notes []*update
	for len(group) > 0 && err == nil {
		ofJob := firstJobOf(group)
		var note *update
		if note, err = s.insertJob(ctx, ofJob); note != nil {
			notes = append(notes, note)
		}
		group = group[len(ofJob):]
	}
	if !s.locked {
		s.lockAtCommit()
	}
	if err == nil {
		err = s.applyAll(ctx, notes...)
	}
	return s.end(ctx, err)
}

func firstJobOf(group []*queuedReturn) []*queuedReturn {
	for i, r := range group {
		if r.tenant != group[0].tenant || r.serial != group[0].serial {
			return group[:i]
		}
	}
	return group
}

// insertJob inserts one job's returns, and returns the update that tells of them. An error that leaves the transaction
// unharmed, such as a data key that cannot be read, fails only these returns.
func (s *session) insertJob(ctx context.Context, queued []*queuedReturn) (*update, error) {
	tx, serial := s.tx(ctx, queued[0].tenant), queued[0].serial
	returns := make([]*newReturn, len(queued))
	for i, r := range queued {
		returns[i] = &r.newReturn
	}
	err := tx.insertReturns(serial, returns...)
	if s.sql.fault != nil || errors.Is(err, errNeedsLock) {
		return nil, cmp.Or(s.sql.fault, err)
	}
	for _, r := range queued {
		r.err = err
	}
	return &update{view: tx.View, change: func(tx *Tx) error {
		for _, r := range returns {
			tx.noteReturn(serial, r)
		}
		return nil
	}}, nil
}
