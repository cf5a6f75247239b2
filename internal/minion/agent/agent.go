// Package agent is a small minion for hosts without Python. It runs the
// functions of package modules, under a Strait master or a stock one.
//
//	a, err := agent.New(agent.Config{
//		ID: "web01", PKIDir: dir,
//		Masters: []dial.Master{{Addr: edge, SNI: "acme.salt.example.com"}},
//		Dial:    dial.Config{Fingerprint: pin},
//	}, log)
//	err = a.Serve(ctx)
//
// It applies no states, and has no scheduler, beacons, mine or returners.
package agent

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

// steadyAfter is how long a connection must last for the back-off to start afresh.
const steadyAfter = 30 * time.Second

// Config describes an agent. Only ID, Masters and PKIDir or Key are needed.
type Config struct {
	ID      string
	Masters []dial.Master
	// Failover takes the masters one at a time. Otherwise all are served at once.
	Failover bool
	Dial     dial.Config

	PKIDir       string          // holds keys under Salt's names; if empty, none is kept
	Key          *rsa.PrivateKey // if nil, PKIDir's, which is made on first use
	SigningKey   *rsa.PublicKey  // if set, it must have signed the master's key
	MasterFinger string
	Suite        auth.Suite
	Version      int // of the envelope; zero means the highest that the master knows

	SignMessages, SignFileRequests, SignedPublishes bool // see [channel.Config]

	Grains         *value.Map // laid over the core grains and those of GrainsFile
	GrainsFile     string     // where grains.setval saves; if empty, nowhere
	AutosignGrains []string   // sent at sign-in
	SaltEnv        string
	PillarEnv      string

	// The pause before signing in again starts at AcceptanceWait (10 s) and may
	// double up to AcceptanceWaitMax. After a failure it goes from ReconnectWait
	// (1 s) to ReconnectWaitMax (30 s).
	AcceptanceWait, AcceptanceWaitMax time.Duration
	ReconnectWait, ReconnectWaitMax   time.Duration
	RequestTimeout                    time.Duration // zero means a minute

	// Connected, if set, is called each time that the agent is ready for a master's jobs.
	Connected func()
}

// An Agent is one minion.
type Agent struct {
	cfg      Config
	log      *zap.Logger
	throttle *daemon.Throttle
	dialer   *dial.Dialer
	grains   grainStore
	jobs     *jobTable
	reloads  chan []*master
	latest   atomic.Pointer[master] // the last one to take us
}

// New reads the agent's grains. It touches neither keys nor the network.
func New(cfg Config, log *zap.Logger) (*Agent, error) {
	if err := auth.CheckID(cfg.ID); err != nil {
		return nil, err
	}
	cfg.AcceptanceWait = cmp.Or(cfg.AcceptanceWait, 10*time.Second)
	cfg.ReconnectWait = cmp.Or(cfg.ReconnectWait, time.Second)
	cfg.ReconnectWaitMax = cmp.Or(cfg.ReconnectWaitMax, 30*time.Second)
	a := &Agent{cfg: cfg, log: log, throttle: daemon.NewThrottle(log), dialer: dial.New(cfg.Dial)}
	a.grains.cfg, a.jobs, a.reloads = &a.cfg, &jobTable{}, make(chan []*master)
	return a, a.grains.load()
}

// Serve runs jobs until ctx ends, reconnecting for ever. It then ends the jobs
// that still run. It fails only if it cannot start.
func (a *Agent) Serve(ctx context.Context) error {
	masters, err := a.masters()
	if err != nil {
		return err
	}
	all := masters
	for ctx.Err() == nil {
		listening, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		together := 1
		if masters[0].agent.cfg.Failover {
			together = len(masters)
		}
		for group := range slices.Chunk(masters, together) {
			wg.Go(func() { group[0].agent.follow(listening, ctx, group) })
		}
		select {
		case <-ctx.Done():
		case masters = <-a.reloads:
			all = slices.Concat(all, masters)
		}
		stop()
		wg.Wait()
	}
	a.jobs.wait()
	for _, m := range all {
		m.close()
	}
	return nil
}

// Reload makes Serve reconnect under a new configuration. Jobs run on, and
// return to the master that sent them. After an error, nothing has changed.
func (a *Agent) Reload(ctx context.Context, cfg Config) error {
	next, err := New(cfg, a.log)
	if err != nil {
		return err
	}
	next.jobs = a.jobs
	masters, err := next.masters()
	if err != nil {
		return err
	}
	select {
	case a.reloads <- masters:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// follow serves the first of masters that will have us, and the next when that one fails,
// until ctx ends. The jobs that it starts run under jobs.
func (a *Agent) follow(ctx, jobs context.Context, masters []*master) {
	unaccepted := backoff{first: a.cfg.AcceptanceWait, most: a.cfg.AcceptanceWaitMax}
	unreached := backoff{first: a.cfg.ReconnectWait, most: a.cfg.ReconnectWaitMax}
	for {
		wait := &unreached
		for _, m := range masters {
			began := time.Now()
			served, err := m.serve(ctx, jobs)
			if ctx.Err() != nil {
				return
			}
			if refusal, ok := errors.AsType[auth.Refusal](err); ok {
				wait = &unaccepted
				a.throttle.Warn(m.Addr+": "+refusal.Error(), "not accepted", zap.String("id", a.cfg.ID), zap.String("fingerprint", m.fingerprint))
			} else if served {
				a.throttle.Warn("lost "+m.Addr, "lost the master", zap.Error(err))
			} else {
				a.throttle.Warn("dial "+m.Addr, "cannot reach the master", zap.Error(err))
			}
			if served && time.Since(began) > steadyAfter {
				unaccepted.last, unreached.last = 0, 0
			}
			// The fleet lost this master together, and must not reach the next together.
			if served && len(masters) > 1 && !daemon.Sleep(ctx, rand.N(a.cfg.ReconnectWait)) {
				return
			}
		}
		if !daemon.Sleep(ctx, wait.next()) {
			return
		}
	}
}

// A backoff gives pauses that double, each cut by a random part of up to half.
type backoff struct{ first, most, last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = max(b.first, min(2*b.last, b.most))
	return b.last - rand.N(b.last/2+1)
}

// Client returns a protocol client for one of the agent's masters, with the agent's keys and settings.
func (a *Agent) Client(m dial.Master) (*channel.Client, error) {
	minion, err := a.identity()
	if err != nil {
		return nil, err
	}
	return a.client(minion, channel.To(a.dialer, m)), nil
}

func (a *Agent) client(minion auth.Minion, open channel.DialFunc) *channel.Client {
	return channel.New(channel.Config{
		Minion: minion, Dial: open, Version: a.cfg.Version, Timeout: a.cfg.RequestTimeout,
		SignMessages: a.cfg.SignMessages, SignFileRequests: a.cfg.SignFileRequests, SignedPublishes: a.cfg.SignedPublishes,
	})
}

func (a *Agent) masters() ([]*master, error) {
	if len(a.cfg.Masters) == 0 {
		return nil, errors.New("the agent has no master")
	}
	minion, err := a.identity()
	if err != nil {
		return nil, fmt.Errorf("the minion's keys: %w", err)
	}
	masters := make([]*master, len(a.cfg.Masters))
	for i, m := range a.cfg.Masters {
		masters[i] = newMaster(a, m, minion)
	}
	return masters, nil
}
