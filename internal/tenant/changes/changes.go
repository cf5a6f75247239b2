// Package changes queues the store's changes by tenant. Each queue is applied in order, on a goroutine of its own that
// lasts while there is work, so no tenant waits for another. Only a change of a minion's key goes ahead of the others, so that
// no revocation waits for a fleet's returns.
//
//	queues := changes.New(ctx, apply)
//	queues.Of("acme").Push(change, time.Now())
//	err := queues.Of("acme").Await(ctx)
package changes

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strait/internal/store"
)

// maxQueued is how many changes a queue may hold. Beyond that they become one store.Everything, and the events are lost.
const maxQueued = 1 << 17

// Queues has a queue for each name that has been asked for, whether a tenant has that name yet or not.
type Queues struct {
	ctx     context.Context
	apply   func(name string, change store.Change)
	workers sync.WaitGroup

	mu     sync.Mutex // guards each queue's entries and running too
	byName map[string]*Queue
	closed bool
}

// New returns queues that call apply for each change, until ctx ends.
func New(ctx context.Context, apply func(name string, change store.Change)) *Queues {
	return &Queues{ctx: ctx, apply: apply, byName: map[string]*Queue{}}
}

// Of returns the queue of a name.
func (all *Queues) Of(name string) *Queue {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byName[name] == nil {
		all.byName[name] = &Queue{all: all, name: name}
	}
	return all.byName[name]
}

// Close waits for the changes that are being applied. It is for after the context has ended.
func (all *Queues) Close() {
	all.mu.Lock()
	all.closed = true
	all.mu.Unlock()
	all.workers.Wait()
}

// A Queue has one tenant's changes.
type Queue struct {
	all     *Queues
	name    string
	waiting []entry
	urgent  []entry // these go first
	running bool
	oldest  atomic.Pointer[time.Time] // when the change that is being applied was queued; nil if there is none
}

// An entry is a change or, if reached is set, a place in the queue that somebody waits for.
type entry struct {
	change  store.Change
	at      time.Time
	reached chan struct{}
}

// Lag returns how long the oldest change that is not yet applied has waited. It takes no lock.
func (q *Queue) Lag() time.Duration {
	if oldest := q.oldest.Load(); oldest != nil {
		return time.Since(*oldest)
	}
	return 0
}

// Push adds a change that was heard of at a time. It never waits.
func (q *Queue) Push(change store.Change, at time.Time) { q.push(entry{change: change, at: at}) }

// Await returns once all that is now in the queue has been applied.
func (q *Queue) Await(ctx context.Context) error {
	if q.oldest.Load() == nil {
		return nil
	}
	reached := make(chan struct{})
	q.push(entry{at: time.Now(), reached: reached})
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-q.all.ctx.Done():
		return context.Cause(q.all.ctx)
	}
}

func (q *Queue) push(next entry) {
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	if q.running && len(q.waiting)+len(q.urgent) >= maxQueued {
		everything := entry{change: store.Change{Kind: store.Everything}, at: *q.oldest.Load()}
		awaited := slices.DeleteFunc(q.waiting, func(e entry) bool { return e.reached == nil })
		q.waiting, q.urgent = slices.Insert(awaited, 0, everything), nil
	}
	if next.change.Kind == store.MinionChanged {
		q.urgent = append(q.urgent, next)
	} else {
		q.waiting = append(q.waiting, next)
	}
	if !q.running && !q.all.closed {
		q.running = true
		q.oldest.Store(new(next.at))
		q.all.workers.Go(q.run)
	}
}

func (q *Queue) pop() (next entry, ok bool) {
	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	from := &q.waiting
	if len(q.urgent) > 0 {
		from = &q.urgent
	} else if len(q.waiting) == 0 {
		q.waiting, q.urgent, q.running = nil, nil, false
		q.oldest.Store(nil)
		return next, false
	}
	next, (*from)[0], *from = (*from)[0], entry{}, (*from)[1:]
	oldest := next.at
	if len(q.waiting) > 0 && q.waiting[0].at.Before(oldest) {
		oldest = q.waiting[0].at
	}
	q.oldest.Store(&oldest)
	return next, true
}

func (q *Queue) run() {
	for next, ok := q.pop(); ok && q.all.ctx.Err() == nil; next, ok = q.pop() {
		if next.reached != nil {
			close(next.reached)
		} else {
			q.all.apply(q.name, next.change)
		}
	}
}
