package tenant

import (
	"cmp"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
)

// memberSize is about what a minion costs in a roster.
const memberSize = 1 << 10

// CacheSize estimates what unload could free.
func (t *Tenant) CacheSize() int64 {
	s := t.setup.Load()
	size := s.Templates.Size() + s.compiler.Size() + s.Files.Size() + t.Pushes.Size()
	if a := t.active.Load(); a != nil && !t.Activity.InUse() {
		size += a.minionBytes()
	}
	return int64(size)
}

// minionBytes estimates what the roster and the index of grains take.
func (a *Active) minionBytes() int {
	minions := a.fleet.Roster
	return memberSize*(minions.Count(store.Accepted)+minions.Count(store.Pending)+minions.Count(store.Rejected)) + a.fleet.Claims.Size()
}

// dropCaches forgets the tenant's trees and renders, and gives up its watches. The last good policy stays, as does the
// knowledge of which roots have existed.
func (s *Setup) dropCaches() {
	s.Files.Release()
	s.compiler.Release()
	s.Templates.Release()
	s.Python.Release()
	s.tenant.Pushes.Release(s.Push)
}

// unload drops the tenant's caches and, unless it is in use, its minions and keys too. The next use loads them again.
func (t *Tenant) unload() {
	t.Setup().dropCaches()
	if t.Activity.InUse() {
		return
	}
	t.mu.Lock()
	// Clear active before checking InUse, so that a tenant just acquired is never unloaded.
	a := t.active.Swap(nil)
	if t.Activity.InUse() || a != nil && (a.bus.Listening() || !a.fleet.Sessions.Empty() || a.jobs.Busy()) {
		t.active.Store(a)
		t.mu.Unlock()
		return
	}
	t.Activity.Warm.Store(false)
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
	var unconnected []*Tenant
	var total int64
	r := reg.Routing()
	for _, t := range r.tenants {
		if !t.Activity.Warm.Load() && t.active.Load() == nil {
			continue
		}
		h, idle := holder{Tenant: t, size: t.CacheSize()}, t.Activity.IdleFor()
		if idle > time.Duration(r.host.CacheIdleTime) && (h.size > 0 || !t.Activity.InUse()) {
			t.unload()
			continue
		}
		if t.Activity.Busy() {
			h.busy = 1
		}
		if h.size > 0 && h.size < smallCache && t.Activity.Connections.Load() == 0 {
			unconnected = append(unconnected, t)
		}
		holders, total = append(holders, h), total+h.size
	}
	trimUnconnected(unconnected)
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

const (
	// A host of many tenants has most of them with no machine online. Only maxUnconnected of those keep their caches and parsed
	// keys, unless the caches are larger than smallCache, and so slow to fill again.
	maxUnconnected = 64
	smallCache     = 256 << 10
)

// trimUnconnected keeps what the most recently used tenants have read.
func trimUnconnected(tenants []*Tenant) {
	if len(tenants) <= maxUnconnected {
		return
	}
	lastUsed := make(map[*Tenant]int64, len(tenants)) // which must not change during the sort
	for _, t := range tenants {
		lastUsed[t] = t.Activity.LastUsed.Load()
	}
	slices.SortFunc(tenants, func(a, b *Tenant) int { return cmp.Compare(lastUsed[b], lastUsed[a]) })
	for _, t := range tenants[maxUnconnected:] {
		t.Setup().dropCaches()
		t.Keyring.Forget()
		t.Setup().issued.Clear()
	}
}

// CachedBytes estimates what counted towards memory_budget a moment ago.
func (reg *Registry) CachedBytes() int64 { return reg.cached.Load() }

// restingSize is about what a small tenant costs once it has served a minion.
const restingSize = 32 << 10

// RestingBytes estimates what the tenants take while they do nothing.
func (reg *Registry) RestingBytes() (size int) {
	for _, t := range reg.Routing().tenants {
		size += restingSize
		if a := t.active.Load(); a != nil {
			size += a.minionBytes()
		}
	}
	return size
}
