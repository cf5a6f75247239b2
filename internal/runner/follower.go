package runner

import (
	"context"
	"sync"
	"time"

	"strait/internal/ops"
	"strait/internal/value"
)

// heartbeatEvery keeps proxies from closing the connection of a runner that has nothing to tell.
const heartbeatEvery = 15 * time.Second

// A follower is whoever waits for a runner, and is told of its progress. It may leave while the runner goes on.
type follower struct {
	mu       sync.Mutex
	progress func(*value.Map) error // nil once it has left
}

// tell may be called on nil.
func (f *follower) tell(message *value.Map) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress != nil && f.progress(message) != nil {
		f.progress = nil
	}
}

func (f *follower) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress = nil
}

// start starts a stored call. Its jid is the first thing that the follower is told.
func (f *follower) start(ctx context.Context, caller *ops.Caller, p prepared) (*ops.Started, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	started, err := caller.Start(ctx, p.function, p.given, p.body)
	if err == nil && f.progress != nil && f.progress(value.MapOf("jid", started.JID)) != nil {
		f.progress = nil
	}
	return started, err
}

// wait returns the report of a stored call, unless ctx ends first.
func (f *follower) wait(ctx context.Context, started *ops.Started) (*value.Map, error) {
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	for {
		select {
		case <-started.Done():
			return started.Report()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-heartbeat.C:
			f.tell(&value.Map{})
		}
	}
}
