// Package activity notes when a tenant was last needed, and counts its work on one node.
//
//	meter.CountRequest()
//	if !meter.InUse() { ... }
package activity

import (
	"sync/atomic"
	"time"
)

// quietAfter is how long after its last use a tenant may still have a request under way.
const quietAfter = 65 * time.Second

var processStart = time.Now()

// A Meter is safe for concurrent use. Its zero value has never been used.
type Meter struct {
	Connections atomic.Int64 // that are open
	LastUsed    atomic.Int64 // a time.Duration since the process started
	Warm        atomic.Bool  // the tenant may have caches

	Requests, Renders atomic.Int64
	RenderTime        atomic.Int64 // a time.Duration
}

// Touch notes a use.
func (m *Meter) Touch() {
	m.LastUsed.Store(int64(time.Since(processStart)))
	m.Warm.Store(true)
}

// CountRequest notes a request of a minion's.
func (m *Meter) CountRequest() {
	m.Touch()
	m.Requests.Add(1)
}

// CountRender notes a render that began at a time, and has ended.
func (m *Meter) CountRender(start time.Time) {
	m.Renders.Add(1)
	m.RenderTime.Add(int64(time.Since(start)))
}

// IdleFor returns how long ago the tenant was last used.
func (m *Meter) IdleFor() time.Duration {
	return time.Since(processStart) - time.Duration(m.LastUsed.Load())
}

// Busy reports whether the tenant was used so lately that a request may still be under way.
func (m *Meter) Busy() bool { return m.IdleFor() < quietAfter }

// InUse reports whether the tenant has connections, or had work a moment ago.
func (m *Meter) InUse() bool { return m.Connections.Load() > 0 || m.Warm.Load() && m.Busy() }
