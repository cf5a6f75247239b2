package store

import (
	"context"
	"time"
)

// CatchUp returns nil once this node's caches of the tenant have heard of all that any node had committed before the call.
// It returns ErrBehind if that takes longer than MaxLag, or if nothing follows the store.
func (t *Tenant) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxLag, ErrBehind)
	defer cancel()
	f, called := t.store.feed, time.Now()
	for {
		f.mu.Lock()
		followed, done, advanced, queues := f.followed, f.heard.After(called), f.advanced, f.queues
		f.mu.Unlock()
		switch {
		case !followed:
			return ErrBehind
		case done && queues != nil:
			return queues(ctx, t.tenant)
		case done:
			return nil
		}
		wakeUp(f.wake)
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
