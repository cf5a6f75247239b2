package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	defaultBranch   = "master"
	defaultInterval = time.Minute
	fetchTimeout    = 10 * time.Minute
	lockRetry       = 50 * time.Millisecond

	// tooLargeInterval spaces the fetches of a remote that was refused for its size, since each takes all the room.
	tooLargeInterval = time.Hour

	// Requests wait for the first fetch after a start: briefly if the commits
	// from before the start can serve instead.
	firstWait       = 30 * time.Second
	firstWaitCached = 3 * time.Second
)

// A Git is a source that follows git remotes. It serves from its own copy of
// each, so a remote that is down leaves its last commits serving.
type Git struct {
	mirrors []*mirror
	log     *zap.Logger

	start   sync.Once
	closed  sync.Once
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	wakes   []chan chan<- error // asks a mirror's worker to fetch now

	first sync.Once // the wait for the first fetches
	last  atomic.Pointer[outcome]

	mu    sync.Mutex
	views []*view // what last was made from
}

func openGit(defaults settings, remotes []Remote, o GitOptions) (*Git, error) {
	g := &Git{log: o.Log}
	for i, remote := range remotes {
		if remote.fault != nil {
			return failedGit(remote.fault), nil
		}
		m, err := newMirror(remote, defaults, o)
		if err != nil {
			return nil, fmt.Errorf("git remote %d: %w", i+1, err)
		}
		m.ownEnvs = len(remotes) == 1 || remote.options["saltenv"] != nil
		g.mirrors = append(g.mirrors, m)
		g.wakes = append(g.wakes, make(chan chan<- error))
	}
	g.ctx, g.stop = context.WithCancel(context.Background())
	for _, m := range g.mirrors {
		countUsers(m.dir, 1)
	}
	return g, nil
}

// failedGit returns a source that has nothing but an error.
func failedGit(fault error) *Git {
	g := &Git{}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.first.Do(func() {})
	g.last.Store(&outcome{err: fault})
	return g
}

// Current returns the commits last fetched: the same snapshot until they change.
// It is an error that some remote has never been fetched.
func (g *Git) Current() (*Snapshot, error) {
	g.first.Do(g.awaitFirst)
	o := g.last.Load()
	return o.snapshot, o.err
}

// Update fetches every remote now. What it could fetch serves when it returns.
func (g *Git) Update(ctx context.Context) error {
	g.start.Do(g.run)
	errs := make([]error, len(g.wakes))
	var asking sync.WaitGroup
	for i, wake := range g.wakes {
		asking.Go(func() { errs[i] = g.ask(ctx, wake) })
	}
	asking.Wait()
	return errors.Join(errs...)
}

// Fault returns all that was wrong at the last update of each remote. It never waits.
func (g *Git) Fault() error {
	var faults []error
	for _, m := range g.mirrors {
		faults = append(faults, m.fault.Load().err)
	}
	if last := g.last.Load(); last != nil {
		return cmp.Or(errors.Join(faults...), last.err)
	}
	return errors.Join(faults...)
}

// Close ends the fetching, and waits for it to stop.
func (g *Git) Close() {
	g.start.Do(func() {})
	g.stop()
	g.workers.Wait()
	g.closed.Do(func() {
		for _, m := range g.mirrors {
			countUsers(m.dir, -1)
		}
	})
}

func (g *Git) awaitFirst() {
	g.start.Do(g.run)
	wait := firstWaitCached
	if slices.ContainsFunc(g.mirrors, func(m *mirror) bool { return !m.cached() }) {
		wait = firstWait
	}
	deadline := time.After(wait)
waiting:
	for _, m := range g.mirrors {
		select {
		case <-m.tried:
		case <-deadline:
			break waiting
		case <-g.ctx.Done():
			break waiting
		}
	}
	g.publish()
}

func (g *Git) ask(ctx context.Context, wake chan<- chan<- error) error {
	answer := make(chan error, 1)
	for {
		select {
		case wake <- answer:
			wake = nil
		case err := <-answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return g.ctx.Err()
		}
	}
}

func (g *Git) run() {
	for i, m := range g.mirrors {
		g.workers.Go(func() { g.follow(m, g.wakes[i]) })
	}
}

// follow keeps one mirror fresh. Everyone who asks during one fetch shares the
// next, so a flood of webhooks costs little.
func (g *Git) follow(m *mirror, wake <-chan chan<- error) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	tried := sync.OnceFunc(func() { close(m.tried) })
	for {
		var asking []chan<- error
		var recheck <-chan time.Time
		if m.awaitsMemory() {
			recheck = time.After(recheckInterval)
		}
		select {
		case <-g.ctx.Done():
			return
		case <-recheck:
			m.recheck(g.log)
			g.publish()
			continue
		case <-timer.C:
		case answer := <-wake:
			asking = append(asking, answer)
		}
		for more := true; more; {
			select {
			case answer := <-wake:
				asking = append(asking, answer)
			default:
				more = false
			}
		}
		err := m.update(g.ctx, g.log)
		g.publish()
		tried()
		for _, answer := range asking {
			answer <- err
		}
		interval := cmp.Or(time.Duration(m.interval), defaultInterval)
		if m.tooLarge {
			interval = max(interval, tooLargeInterval)
		}
		timer.Reset(interval)
	}
}

// publish makes a snapshot of the mirrors, unless the last is still true.
func (g *Git) publish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	views := make([]*view, len(g.mirrors))
	for i, m := range g.mirrors {
		var err error
		if views[i], err = m.current(); err != nil {
			g.last.Store(&outcome{err: err})
			g.views = nil
			return
		}
	}
	if g.last.Load() != nil && slices.Equal(views, g.views) {
		return
	}
	g.views = views
	snapshot, err := overlay(views)
	g.last.Store(&outcome{snapshot: snapshot, err: err})
}

func overlay(views []*view) (*Snapshot, error) {
	layers := map[string][]*layer{}
	var names, warnings []string
	for _, v := range views {
		warnings = append(warnings, v.warnings...)
		for env := range v.envs {
			if layers[env] = nil; !v.unlisted[env] {
				names = append(names, env)
			}
		}
	}
	slices.Sort(names)
	all := append(slices.Collect(maps.Keys(layers)), AnyEnv)
	slices.Sort(all)
	for _, v := range views {
		for _, env := range slices.Compact(slices.Clone(all)) {
			if l := cmp.Or(v.envs[env], v.fallback); l != nil {
				layers[env] = append(layers[env], l)
			}
		}
	}
	return newSnapshot(slices.Compact(names), layers, warnings)
}
