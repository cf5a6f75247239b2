package takeout

import (
	"context"
	"errors"
	"sync"
	"time"

	"strait/internal/refusal"
)

// A backup holds one of the store's few connections, and a snapshot, for as long as its reader takes.
const (
	maxAtOnce   = 2 // on one node, and one for each tenant
	graceTime   = time.Minute
	slowestRate = 64 << 10 // bytes a second, after graceTime
)

// A Gate bounds the takeouts of one node. Its zero value is ready.
type Gate struct {
	mu      sync.Mutex
	running map[string]bool // by tenant
}

// Progress is told of each part that has been sent. Its calls must not overlap.
type Progress func(bytes int)

var errTooSlow = refusal.New(refusal.TooSlow, "the download fell below %d KiB a second", slowestRate>>10)

// Run refuses at once if there is no room. It ends the work's context, and frees its place, once the reader is too slow.
func (g *Gate) Run(ctx context.Context, tenant string, work func(context.Context, Progress) error) error {
	if err := g.enter(tenant); err != nil {
		return err
	}
	leave := sync.OnceFunc(func() { g.leave(tenant) })
	defer leave()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.Now().Add(graceTime)
	timer := time.AfterFunc(graceTime, func() {
		cancel(errTooSlow)
		leave()
	})
	defer timer.Stop()
	err := work(ctx, func(bytes int) {
		deadline = deadline.Add(time.Duration(bytes) * time.Second / slowestRate)
		timer.Reset(time.Until(deadline))
	})
	if err != nil && errors.Is(context.Cause(ctx), errTooSlow) {
		return errTooSlow
	}
	return err
}

func (g *Gate) enter(tenant string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running[tenant] {
		return refusal.New(refusal.Busy, "another backup or export of this tenant is under way; try again when it has ended")
	}
	if len(g.running) >= maxAtOnce {
		return refusal.New(refusal.Busy, "the master is busy with other backups; try again in a few minutes")
	}
	if g.running == nil {
		g.running = map[string]bool{}
	}
	g.running[tenant] = true
	return nil
}

func (g *Gate) leave(tenant string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.running, tenant)
}
