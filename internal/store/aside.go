package store

import (
	"context"
	"errors"
)

// maxAside is how many of a node's connections may be in transactions beside those of its two writers.
const maxAside = 4

// errNeedsLock ends a transaction that began without the lock, and must be done again with it.
var errNeedsLock = errors.New("the transaction needs the lock")

// updateAside is Update for a change that no cache follows: it notes no Change, and seals and counts nothing. On
// PostgreSQL it runs beside other transactions, so it must lock the rows that it reads in order to write them.
func (t *Tenant) updateAside(ctx context.Context, change func(*Tx) error) error {
	if !t.store.Shared() {
		return t.Update(ctx, change)
	}
	return t.store.aside(ctx, t.tenant, change)
}

// aside runs change on PostgreSQL, in a transaction of its own that begins without the lock.
func (s *Store) aside(ctx context.Context, tenant string, change func(*Tx) error) error {
	select {
	case s.asides <- struct{}{}:
		defer func() { <-s.asides }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	own, uncancelled := &session{store: s}, context.WithoutCancel(ctx)
	defer own.release()
	err := own.beginWith(uncancelled, func(context.Context) error { return nil })
	if err == nil {
		err = change(own.tx(uncancelled, tenant))
	}
	awaited := touchesCaches(own.changes)
	if err = own.end(uncancelled, err); err == nil && awaited {
		s.feed.await(ctx, own.seq, tenant)
	}
	return err
}
