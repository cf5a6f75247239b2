package tenant

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
)

const (
	// maxQueued is how many changes a tenant may be behind. Beyond that it reads everything again, and loses the events.
	maxQueued = 1 << 17
	// retryEvery is how soon a change that could not be applied is tried again.
	retryEvery = time.Second
)

// The feed gives each tenant its changes from the store, in order, on a goroutine of that tenant's own.
type feed struct {
	registry *Registry
	workers  sync.WaitGroup

	mu     sync.Mutex // guards the queues' fields too
	queues map[string]*queue
	closed bool
}

// A queue has the changes for one name, whether a tenant has that name yet or not.
type queue struct {
	waiting []queued
	running bool
	// oldest is when the change that is being applied was queued, and nil if there is none. Requests read it without a lock.
	oldest atomic.Pointer[time.Time]
}

// A queued is a change or, if reached is set, a place in the queue that somebody waits for.
type queued struct {
	change  store.Change
	at      *time.Time
	reached chan struct{}
}

func (f *feed) queueOf(name string) *queue {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.queues[name] == nil {
		f.queues[name] = &queue{}
	}
	return f.queues[name]
}

// enqueue is called by the one goroutine that follows the store, so it does nothing else.
func (f *feed) enqueue(_ context.Context, changes []store.Change) error {
	now := time.Now()
	for _, change := range changes {
		if change.Tenant == store.Host && change.Kind != store.Everything {
			continue
		}
		f.push(change.Tenant, queued{change: change, at: &now})
		if change.Tenant == store.Host {
			for _, name := range f.registry.Routing().names() {
				f.push(name, queued{change: change, at: &now})
			}
		}
	}
	return nil
}

func (f *feed) push(name string, next queued) {
	q := f.queueOf(name)
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(q.waiting) >= maxQueued {
		everything := queued{change: store.Change{Kind: store.Everything}, at: q.waiting[0].at}
		q.waiting = slices.Insert(slices.DeleteFunc(q.waiting, func(e queued) bool { return e.reached == nil }), 0, everything)
	}
	q.waiting = append(q.waiting, next)
	if !q.running && !f.closed {
		q.running = true
		q.oldest.Store(next.at)
		f.workers.Go(func() { f.run(name, q) })
	}
}

// recheck has a tenant read its row again.
func (f *feed) recheck(name string) {
	f.push(name, queued{change: store.Change{Kind: store.TenantChanged}, at: new(time.Now())})
}

// await returns once a tenant has applied all that is now in its queue.
func (f *feed) await(ctx context.Context, name string) error {
	if f.queueOf(name).oldest.Load() == nil {
		return nil
	}
	reached := make(chan struct{})
	f.push(name, queued{at: new(time.Now()), reached: reached})
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-f.registry.Context.Done():
		return ErrNotServed
	}
}

func (f *feed) pop(q *queue) (next queued, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if q.running = len(q.waiting) > 0; q.running {
		next, q.waiting[0], q.waiting = q.waiting[0], queued{}, q.waiting[1:]
	} else {
		q.waiting = nil
	}
	q.oldest.Store(next.at)
	return next, q.running
}

func (f *feed) run(name string, q *queue) {
	reg := f.registry
	for next, ok := f.pop(q); ok && reg.Context.Err() == nil; next, ok = f.pop(q) {
		if next.reached != nil {
			close(next.reached)
			continue
		}
		for err := f.apply(name, next.change); err != nil; err = f.apply(name, next.change) {
			select {
			case <-reg.Context.Done():
				return
			case <-time.After(retryEvery):
			}
			if reg.Store.Fresh() == nil { // or the store reports a database that is away
				reg.throttle.Warn("feed", "a tenant cannot follow the database", zap.String("tenant", name), zap.Error(err))
			}
		}
	}
}

func (f *feed) apply(name string, change store.Change) error {
	reg := f.registry
	if name == store.Host { // tenants may have been added unheard
		rows, err := reg.Store.TenantRows(reg.Context)
		for _, row := range rows {
			f.recheck(row.Name)
		}
		return err
	}
	if change.Kind == store.TenantChanged || change.Kind == store.Everything {
		if err := f.followRow(name); err != nil {
			return err
		}
	}
	if t := reg.Routing().tenants[name]; t != nil && change.Kind != store.TenantChanged {
		return t.apply(reg.Context, change)
	}
	return nil
}

// followRow catches up with a tenant that any node has added, changed, suspended or removed.
func (f *feed) followRow(name string) error {
	reg, before := f.registry, f.registry.Routing()
	row, err := readRow(reg.Context, reg.Store, name)
	if err != nil {
		return err
	}
	was, failing := before.rows[name], before.faults[name] != ""
	if !failing && row.Settings == was.Settings && row.Suspended == was.Suspended && row.Created.Equal(was.Created) {
		return nil
	}
	if err := (&draft{registry: reg, only: name}).apply(reg.Context); err != nil || failing {
		return err
	}
	for other := range before.faults { // each may have clashed with this one
		f.recheck(other)
	}
	return nil
}

func (f *feed) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.workers.Wait()
}
