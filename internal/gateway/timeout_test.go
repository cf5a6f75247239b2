package gateway

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestRequestContextEndsHoweverLateItIsLookedAt(t *testing.T) {
	for name, c := range map[string]struct {
		timeout time.Duration
		act     func(ctx *requestContext, stopTenant func())
		want    error
	}{
		"under way":                    {time.Hour, func(*requestContext, func()) {}, nil},
		"past its deadline":            {-time.Second, func(*requestContext, func()) {}, context.DeadlineExceeded},
		"without its tenant":           {time.Hour, func(_ *requestContext, stop func()) { stop() }, context.Canceled},
		"answered":                     {time.Hour, func(ctx *requestContext, _ func()) { ctx.end() }, context.Canceled},
		"looked at, and then answered": {time.Hour, func(ctx *requestContext, _ func()) { ctx.Done(); ctx.end() }, context.Canceled},
	} {
		tenant, stop := context.WithCancel(t.Context())
		ctx := &requestContext{parent: tenant, deadline: time.Now().Add(c.timeout)}
		c.act(ctx, stop)
		derived, cancel := context.WithCancel(ctx)
		if !errors.Is(ctx.Err(), c.want) || !errors.Is(derived.Err(), c.want) {
			t.Errorf("%s: the error is %v, and a derived context's %v; want %v", name, ctx.Err(), derived.Err(), c.want)
		}
		cancel()
		stop()
	}
}
