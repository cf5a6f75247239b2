package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	usualGCPercent = 100
	// leastGCPercent bounds the cost: the collector runs at most 2.5 times as often as it would.
	leastGCPercent = 40
)

// PaceGC gives no room for garbage to the part of the heap that makes none, such as idle relays, until ctx ends. Go would let
// the whole heap double. resting estimates that part, in bytes. GOGC in the environment overrides this.
func PaceGC(ctx context.Context, resting func() int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live, inForce := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, usualGCPercent
	for ticks := time.Tick(time.Second); ; {
		metrics.Read(live)
		if percent := gcPercent(int64(live[0].Value.Uint64()), int64(resting())); percent != inForce {
			debug.SetGCPercent(percent)
			inForce = percent
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// gcPercent moves in tens, since each change stops the world.
func gcPercent(live, resting int64) int {
	return int(max(leastGCPercent, usualGCPercent-10*(10*resting/max(live, resting, 1))))
}
