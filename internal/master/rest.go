package master

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
)

const (
	// quietAfter is how long after its last use a tenant may still have a request under way.
	quietAfter = requestPatience + 5*time.Second
	// memberSize is about what a minion costs in a roster.
	memberSize = 1 << 10
	// sweepEvery is how often the old rows of tenants that are asleep are deleted.
	sweepEvery = time.Hour
)

// activity says when a tenant was last needed.
type activity struct {
	used        atomic.Int64 // a time.Duration since the server started
	connections atomic.Int64
	warm        atomic.Bool // it may have caches
}

func (t *Tenant) touch() {
	t.activity.used.Store(int64(time.Since(t.server.started)))
	t.activity.warm.Store(true)
}

func (t *Tenant) idleFor() time.Duration {
	return time.Since(t.server.started) - time.Duration(t.activity.used.Load())
}

// inUse reports whether the tenant has connections, or had work a moment ago.
func (t *Tenant) inUse() bool {
	return t.activity.connections.Load() > 0 || t.activity.warm.Load() && t.idleFor() < quietAfter
}

// cacheSize estimates what rest could free.
func (t *Tenant) cacheSize() int64 {
	s := t.setup.Load()
	size := s.renderer.Size() + s.pillar.Size() + s.files.Size()
	if l := t.awake.Load(); l != nil && !t.inUse() {
		size += memberSize * (l.roster.Count(store.Accepted) + l.roster.Count(store.Pending) + l.roster.Count(store.Rejected))
	}
	return int64(size)
}

// dropCaches forgets the tenant's trees and renders, and gives up its watches. The last good policy stays, as does the
// knowledge of which roots have existed.
func (t *Tenant) dropCaches() {
	s := t.setup.Load()
	s.files.Release()
	s.pillar.Release()
	s.renderer.Release()
}

// rest drops the tenant's caches and, unless it is in use, its minions and keys too. The next use loads them again.
func (t *Tenant) rest() {
	if t.dropCaches(); t.inUse() {
		return
	}
	t.mu.Lock()
	// This comes before the question, and wake's touch before its look, so one of the two sees the other.
	l := t.awake.Swap(nil)
	if t.inUse() || t.events.listening() || l != nil && (!l.seats.empty() || l.jobs.Busy()) {
		t.awake.Store(l)
		t.mu.Unlock()
		return
	}
	t.activity.warm.Store(false)
	t.mu.Unlock()
	l.end()
	t.keyring.forget()
	t.setup.Load().issued.Clear()
}

// suspend ends the tenant's connections and work. The routing in force keeps it from waking again.
func (t *Tenant) suspend() {
	t.mu.Lock()
	l := t.awake.Swap(nil)
	t.mu.Unlock()
	l.end()
	t.dropCaches()
}

// end may be called on nil.
func (t *live) end() {
	if t != nil {
		t.stop()
		t.seats.closeAll()
		t.jobs.Wait()
	}
}

// trimCaches rests the tenants that have been idle for cache_idle_time, and then more until the caches fit
// memory_budget: those that are not busy first, and otherwise the largest, so that a tenant pays for its own appetite.
func (s *Server) trimCaches() {
	type holder struct {
		*Tenant
		size int64
		busy int
	}
	var holders []holder
	var total int64
	r := s.routing.Load()
	for _, t := range r.tenants {
		if !t.activity.warm.Load() && t.awake.Load() == nil {
			continue
		}
		h, idle := holder{Tenant: t, size: t.cacheSize()}, t.idleFor()
		if idle > time.Duration(r.config.CacheIdleTime) && (h.size > 0 || !t.inUse()) {
			t.rest()
			continue
		}
		if idle < quietAfter {
			h.busy = 1
		}
		holders, total = append(holders, h), total+h.size
	}
	if budget := int64(r.config.MemoryBudget); total > budget {
		slices.SortFunc(holders, func(a, b holder) int { return cmp.Or(a.busy-b.busy, cmp.Compare(b.size, a.size)) })
		for _, h := range holders {
			if total <= budget {
				break
			}
			if h.busy > 0 {
				s.throttle.Warn("memory_budget", "dropping the caches of a busy tenant; raise memory_budget",
					zap.String("tenant", h.name), zap.Int64("bytes", h.size))
			}
			h.rest()
			total -= h.size
		}
	}
	s.cached.Store(total)
}

// sweep deletes the old rows of tenants that are asleep, and so have no chores. Their users can add to the audit log
// without waking them. A suspended one keeps all that it has.
func (s *Server) sweep(ctx context.Context) {
	for _, t := range s.Tenants() {
		if t.awake.Load() != nil {
			continue
		}
		if err := t.pruneRows(ctx); err != nil && s.store.Fresh() == nil { // the feed reports a database that is away
			t.warn("chore", "upkeep failed, and will be tried again", err)
		}
	}
}
