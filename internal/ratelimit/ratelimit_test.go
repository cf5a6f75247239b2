package ratelimit

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/refusal"
)

func TestALimitRecoversOnlyItsBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, l := New(), Limit{"tries", "key", 2, time.Minute}
		p.Spend(l, l)
		if r := refusal.Of(p.Check(l)); r == nil || r.RetryAfter != 61*time.Second {
			t.Errorf("after the burst: %v", r)
		}
		time.Sleep(time.Hour)
		if err := errors.Join(p.Take(l), p.Take(l)); err != nil {
			t.Errorf("an hour later: %v", err)
		}
		if p.Take(l) == nil {
			t.Error("the quiet hour has made the burst longer")
		}
	})
}
