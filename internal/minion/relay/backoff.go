package relay

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"strait/internal/daemon"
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
func (b *backoff) pause(ctx context.Context) bool { return daemon.Sleep(ctx, b.next()) }

// A sharedPause is one backoff for all who wait for the master. They wake together, and so share a dial.
type sharedPause struct {
	mu    sync.Mutex
	retry backoff
	until time.Time
}

// wait reports false if ctx ended first.
func (p *sharedPause) wait(ctx context.Context) bool {
	for {
		p.mu.Lock()
		left := time.Until(p.until)
		p.mu.Unlock()
		if left <= 0 || !daemon.Sleep(ctx, left) {
			return ctx.Err() == nil
		}
	}
}

// failed starts the next pause, unless another who shared the dial has.
func (p *sharedPause) failed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); !now.Before(p.until) {
		p.until = now.Add(p.retry.next())
	}
}

func (p *sharedPause) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retry, p.until = backoff{}, time.Time{}
}
