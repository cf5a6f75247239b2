package relay

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// retryPause follows a failure. A stock minion redials at once, and a fleet of them would otherwise hammer a master
	// that is starting.
	retryPause = time.Second
	// maxRetryPause is less than the 15 s for which a master that has started holds jobs for minions that are not back.
	maxRetryPause = 8 * time.Second
)

// A backoff gives pauses that double, each cut by a random part of up to half.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(retryPause, 2*b.last), maxRetryPause)
	return b.last - rand.N(b.last/2)
}

// pause reports false if ctx ended first.
func (b *backoff) pause(ctx context.Context) bool { return sleep(ctx, b.next()) }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
