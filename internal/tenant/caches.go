package tenant

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
)

const (
	// quietAfter is how long after its last use a tenant may still have a request under way.
	quietAfter = 65 * time.Second
	// memberSize is about what a minion costs in a roster.
	memberSize = 1 << 10
)

// Activity says when a tenant was last needed, and counts its work on this node.
type Activity struct {
	Connections atomic.Int64 // that are open; the gateway counts them
	LastUsed    atomic.Int64 // a time.Duration since the master started

	started time.Time
	warm    atomic.Bool // the tenant may have caches

	requests, renders, renderTime atomic.Int64
}

// CountRequest notes a request of a minion's.
func (a *Activity) CountRequest() {
	a.touch()
	a.requests.Add(1)
}

func (a *Activity) touch() {
	a.LastUsed.Store(int64(time.Since(a.started)))
	a.warm.Store(true)
}

// IdleFor returns how long ago the tenant was last used.
func (a *Activity) IdleFor() time.Duration {
	return time.Since(a.started) - time.Duration(a.LastUsed.Load())
}

// inUse reports whether the tenant has connections, or had work a moment ago.
func (a *Activity) inUse() bool {
	return a.Connections.Load() > 0 || a.warm.Load() && a.IdleFor() < quietAfter
}

// CacheSize estimates what unload could free.
func (t *Tenant) CacheSize() int64 {
	s := t.setup.Load()
	size := s.Templates.Size() + s.compiler.Size() + s.Files.Size()
	if a := t.active.Load(); a != nil && !t.Activity.inUse() {
		minions := a.fleet.Roster
		size += memberSize * (minions.Count(store.Accepted) + minions.Count(store.Pending) + minions.Count(store.Rejected))
	}
	return int64(size)
}

// dropCaches forgets the tenant's trees and renders, and gives up its watches. The last good policy stays, as does the
// knowledge of which roots have existed.
func (s *Setup) dropCaches() {
	s.Files.Release()
	s.compiler.Release()
	s.Templates.Release()
}

// unload drops the tenant's caches and, unless it is in use, its minions and keys too. The next use loads them again.
func (t *Tenant) unload() {
	t.Setup().dropCaches()
	if t.Activity.inUse() {
		return
	}
	t.mu.Lock()
	// Clear active before checking inUse, so that a tenant just acquired is never unloaded.
	a := t.active.Swap(nil)
	if t.Activity.inUse() || a != nil && (a.bus.Listening() || !a.fleet.Sessions.Empty() || a.jobs.Busy()) {
		t.active.Store(a)
		t.mu.Unlock()
		return
	}
	t.Activity.warm.Store(false)
	t.mu.Unlock()
	a.end()
	t.Keyring.Forget()
	t.Setup().issued.Clear()
}

// TrimCaches unloads the tenants that have been idle for cache_idle_time, and then more until the caches fit
// memory_budget: those that are not busy first, and otherwise the largest, so that a large tenant does not cost the
// others their caches.
func (reg *Registry) TrimCaches() {
	type holder struct {
		*Tenant
		size int64
		busy int
	}
	var holders []holder
	var total int64
	r := reg.Routing()
	for _, t := range r.tenants {
		if !t.Activity.warm.Load() && t.active.Load() == nil {
			continue
		}
		h, idle := holder{Tenant: t, size: t.CacheSize()}, t.Activity.IdleFor()
		if idle > time.Duration(r.host.CacheIdleTime) && (h.size > 0 || !t.Activity.inUse()) {
			t.unload()
			continue
		}
		if idle < quietAfter {
			h.busy = 1
		}
		holders, total = append(holders, h), total+h.size
	}
	if budget := int64(r.host.MemoryBudget); total > budget {
		slices.SortFunc(holders, func(a, b holder) int { return cmp.Or(a.busy-b.busy, cmp.Compare(b.size, a.size)) })
		for _, h := range holders {
			if total <= budget {
				break
			}
			if h.busy > 0 {
				reg.throttle.Warn("memory_budget", "dropping the caches of a busy tenant; raise memory_budget",
					zap.String("tenant", h.name), zap.Int64("bytes", h.size))
			}
			h.unload()
			total -= h.size
		}
	}
	reg.cached.Store(total)
}

// CachedBytes estimates what counted towards memory_budget a moment ago.
func (reg *Registry) CachedBytes() int64 { return reg.cached.Load() }
