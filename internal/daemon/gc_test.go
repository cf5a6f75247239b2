package daemon

import "testing"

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
