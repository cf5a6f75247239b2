package stamp

import (
	"testing"
	"time"
)

func TestAFileJustWrittenIsInDoubt(t *testing.T) {
	fine, coarse := time.Unix(1000, 1), time.Unix(1000, 0)
	for _, c := range []struct {
		changed time.Time
		age     time.Duration
		want    bool
	}{{fine, 10 * time.Millisecond, false}, {fine, time.Second, true}, {fine, -time.Hour, false}, {coarse, 2 * time.Second, false}, {coarse, time.Minute, true}} {
		if got := settled(c.changed, c.changed.Add(c.age)); got != c.want {
			t.Errorf("%v after %v: settled is %v", c.age, c.changed, got)
		}
	}
	if missing := Of("no such file"); missing.Same(missing) {
		t.Error("a stamp that is in doubt is the same as itself")
	}
}
