// Package grainindex keeps a large fleet's claimed grains in memory, so that a target reads only the grains that it
// names, and none from the store.
//
//	err := index.CatchUp(ctx)
//	claims, err := index.NewReader([]string{"os"}).Read(ctx, ids)
//
// It only holds values: the matcher that reads them is the one that reads the store's. Whatever does not fit, or has
// changed, is read from the store, so the limits affect only speed. Nothing of it is stored, since claims are sealed.
package grainindex

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"strait/internal/store"
)

const (
	// ReadAtOnce is how many minions' grains are read in one query.
	ReadAtOnce = 64
	// fillers is how many queries of a fill run at a time. The other connections stay free for other work.
	fillers = 4
)

var errClosed = errors.New("the index of grains no longer follows the store")

// An Index is one tenant's, on one node. It is safe for concurrent use. Its owner calls Forget or Reset for each change that
// the store reports.
type Index struct {
	rows    *store.Tenant
	filling chan struct{} // has an item during Fill
	closed  atomic.Bool

	mu sync.RWMutex
	*table
	clock   int64 // counts the calls of Forget and Reset
	resetAt int64
	filled  bool // since then
}

// New returns an empty index.
func New(rows *store.Tenant) *Index {
	return &Index{rows: rows, filling: make(chan struct{}, 1), table: &table{}}
}

// CatchUp returns nil once no read can give grains that had been replaced, by any node, before the call.
func (x *Index) CatchUp(ctx context.Context) error {
	err := x.rows.CatchUp(ctx)
	if x.closed.Load() {
		return errClosed
	}
	return err
}

// Close says that the owner no longer reports changes.
func (x *Index) Close() { x.closed.Store(true) }

// Forget follows a change of a minion's grains. It adds nothing to an index that is not in use.
func (x *Index) Forget(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.clock++; len(x.minions) == 0 {
		x.resetAt = x.clock
		return
	}
	place := x.placeOf(id)
	x.minions[place] = minion{id: x.minions[place].id, forgottenAt: x.clock}
}

// Reset empties the index.
func (x *Index) Reset() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.clock++
	x.table, x.resetAt, x.filled = &table{}, x.clock, false
}

// Size estimates the index's bytes.
func (x *Index) Size() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.size()
}

// Filled reports whether a Fill has ended since the index was last emptied.
func (x *Index) Filled() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.filled
}

// Fill reads the grains of those of a whole fleet that the index lacks. It starts afresh if most of its minions have gone.
// Calls take turns, so that no grains are read twice.
func (x *Index) Fill(ctx context.Context, fleet []string) error {
	select {
	case x.filling <- struct{}{}:
		defer func() { <-x.filling }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	x.mu.RLock()
	outgrown := len(x.minions) > 2*len(fleet)
	x.mu.RUnlock()
	if outgrown {
		x.Reset()
	}
	lacking, into := x.unreadAmong(fleet)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(fillers)
	for some := range slices.Chunk(lacking, ReadAtOnce) {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			_, err := x.load(groupCtx, some)
			return err
		})
	}
	if err := errors.Join(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.filled = x.table == into
	return nil
}

// unreadAmong holds the lock only briefly at a time, since a revocation may be queued behind a Forget.
func (x *Index) unreadAmong(ids []string) (unreadIDs []string, in *table) {
	var place int32
	var known bool
	for some := range slices.Chunk(ids, ReadAtOnce) {
		x.mu.RLock()
		for _, id := range some {
			if place, known = x.find(id, place); !known || x.minions[place].state == unread {
				unreadIDs = append(unreadIDs, id)
			}
		}
		in = x.table
		x.mu.RUnlock()
	}
	return unreadIDs, in
}

// load reads from the store, and keeps what has not changed meanwhile.
func (x *Index) load(ctx context.Context, ids []string) (map[string][]byte, error) {
	x.mu.RLock()
	began := x.clock
	x.mu.RUnlock()
	claims, err := x.rows.ClaimsOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.resetAt > began {
		return claims, nil
	}
	for _, id := range ids {
		place := x.placeOf(id)
		if m := x.minions[place]; m.state == unread && m.forgottenAt <= began {
			x.put(place, claims[id])
		}
	}
	return claims, nil
}

// A Reader reads some grains of any minions. It is for one goroutine.
type Reader struct {
	index *Index
	keys  []string

	claims [][]byte
	buffer []byte
}

// NewReader returns a reader of the grains with these top-level keys.
func (x *Index) NewReader(keys []string) *Reader { return &Reader{index: x, keys: keys} }

// Read returns the packed grains of each of up to ReadAtOnce minions, as the store has them, but perhaps only those with
// the reader's keys. They are valid until the next call.
func (r *Reader) Read(ctx context.Context, ids []string) ([][]byte, error) {
	lacking := r.lookUp(ids)
	if len(lacking) == 0 {
		return r.claims, nil
	}
	stored, err := r.index.load(ctx, lacking)
	for i, id := range ids {
		if r.claims[i] == nil {
			r.claims[i] = stored[id]
		}
	}
	return r.claims, err
}

func (r *Reader) lookUp(ids []string) (lacking []string) {
	x := r.index
	x.mu.RLock()
	defer x.mu.RUnlock()
	columns, all := x.columnsOf(r.keys)
	r.claims, r.buffer = r.claims[:0], r.buffer[:0]
	var place int32
	var known bool
	for _, id := range ids {
		var packed []byte
		if place, known = x.find(id, place); known && x.holds(place, columns, all) {
			start := len(r.buffer)
			r.buffer = x.appendGrains(r.buffer, place, columns)
			packed = r.buffer[start:]
		} else {
			lacking = append(lacking, id)
		}
		r.claims = append(r.claims, packed)
	}
	return lacking
}
