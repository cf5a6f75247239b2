package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	usualGCPercent = 100
	// leastGCPercent bounds the cost: the collector runs at most 2.5 times as often as it would.
	leastGCPercent = 40

	paceEvery = 250 * time.Millisecond
	// A process with a small heap is quiet if it allocates under quietBytes in that time, and a burst is leastBurst or more.
	quietBytes, leastBurst = 128 << 10, 2 << 20
	// A sync.Pool outlasts one collection. Below smallHeap its buffers are worth a second.
	smallHeap = 64 << 20
	// releaseOneIn bounds the part of the time that returning memory may take.
	releaseOneIn = 10
)

// PaceGC keeps the process near the memory that it needs, until ctx ends. GOGC in the environment turns it off.
//
// It gives no room for garbage to the part of the heap that makes none, such as idle connections, where Go would let the
// whole heap double. resting estimates that part, in bytes. And when a burst of work has ended, it returns the burst's
// memory to the system, which would take Go minutes.
func PaceGC(ctx context.Context, resting func() int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	inForce := usualGCPercent
	var work burst
	var nextRelease time.Time
	for ticks := time.Tick(paceEvery); ; {
		metrics.Read(samples)
		live, allocated := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
		if percent := gcPercent(live, int64(resting())); percent != inForce {
			debug.SetGCPercent(percent)
			inForce = percent
		}
		if start := time.Now(); work.hasEnded(allocated, live) && start.After(nextRelease) {
			if live < smallHeap {
				runtime.GC()
			}
			debug.FreeOSMemory()
			work.size, nextRelease = 0, start.Add(releaseOneIn*time.Since(start))
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// A burst is what has been allocated since the process was last quiet.
type burst struct {
	allocated int64 // in all, at the last look
	size      int64
	paused    bool // it was quiet at the last look
}

// hasEnded reports whether the process has been quiet at two looks in a row, after a burst that is worth a collection. A
// trickle of work, such as heartbeats, never adds up to one.
func (b *burst) hasEnded(allocated, live int64) bool {
	recent := allocated - b.allocated
	b.allocated = allocated
	if recent > quietBytes+live/64 {
		b.size, b.paused = b.size+recent, false
		return false
	}
	if b.size < leastBurst+live/4 {
		b.size = 0
	}
	ended := b.paused && b.size > 0
	b.paused = true
	return ended
}

// gcPercent moves in tens, since each change stops the world.
func gcPercent(live, resting int64) int {
	return int(max(leastGCPercent, usualGCPercent-10*(10*resting/max(live, resting, 1))))
}
