package daemon

import (
	"slices"
	"testing"
)

func TestOnlyARestingHeapIsCollectedSooner(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, resting int64
		want          int
	}{{0, 0, 100}, {4 * mib, 32 << 10, 100}, {2000 * mib, 32 * mib, 100}, {100 * mib, 32 * mib, 70}, {40 * mib, 32 * mib, 40}, {mib, 32 * mib, 40}} {
		if got := gcPercent(c.live, c.resting); got != c.want {
			t.Errorf("with %d bytes live and %d resting: %d, want %d", c.live, c.resting, got, c.want)
		}
	}
}

func TestOnlyTheEndOfABurstReturnsMemory(t *testing.T) {
	const mib, live = 1 << 20, 64 << 20
	for name, c := range map[string]struct {
		steps []int64 // MiB allocated between looks
		want  bool
	}{
		"a burst, and then quiet": {[]int64{20, 20, 0, 0}, true},
		"a burst that stalls":     {[]int64{20, 20, 0, 20}, false},
		"a burst that goes on":    {[]int64{20, 20, 20}, false},
		"a trickle":               {slices.Repeat([]int64{4, 0, 0}, 100), false},
	} {
		var work burst
		var allocated int64
		ended := false
		for _, step := range c.steps {
			allocated += step * mib
			ended = work.hasEnded(allocated, live) || ended
		}
		if ended != c.want {
			t.Errorf("%s: ended is %v", name, ended)
		}
	}
}
