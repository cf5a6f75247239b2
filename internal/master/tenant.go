package master

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"strait/internal/daemon"
	"strait/internal/jobs"
	"strait/internal/master/challenge"
	"strait/internal/master/roster"
	"strait/internal/store"
)

// A Tenant is one customer's master: keys, minions, trees and policy. Until it is used it is little more than its name
// and its configuration. Its methods may be called from any goroutine.
type Tenant struct {
	server   *Server
	name     string
	rows     *store.Tenant
	log      *zap.Logger
	throttle *daemon.Throttle
	setup    atomic.Pointer[setup]
	keyring  keyring
	events   bus
	audits   *rate.Limiter
	meter    meter
	activity activity

	signedIn, refused attempts

	mu     sync.Mutex // held while waking, and while applying a change
	awake  atomic.Pointer[live]
	closed bool
}

// live is a tenant that is in use, with all that it keeps about its minions.
type live struct {
	*Tenant
	ctx  context.Context // ends when the tenant rests, or is suspended or closed
	stop context.CancelFunc

	roster     *roster.Roster
	jobs       *jobs.Service
	seats      seats
	couriers   couriers
	challenges *challenge.Tracker
	reconnects reconnects
	commands   commandCache
	inflow     *rate.Limiter                           // of minions' events
	stored     atomic.Int64                            // bytes, a moment ago
	enrolling  struct{ accepted, others atomic.Int64 } // new keys on their way to the store
	chores     chores
}

func newTenant(s *Server, name string) *Tenant {
	log := s.log.WithLazy(zap.String("tenant", name))
	return &Tenant{
		server: s, name: name, rows: s.store.Tenant(name), log: log, throttle: daemon.NewThrottle(log),
		audits: rate.NewLimiter(auditsPerSecond, auditBurst),
	}
}

// Name returns the tenant's name.
func (t *Tenant) Name() string { return t.name }

// Config returns the tenant's table in force, which must not be changed.
func (t *Tenant) Config() *TenantConfig { return t.setup.Load().TenantConfig }

// Rows returns the tenant's part of the store.
func (t *Tenant) Rows() *store.Tenant { return t.rows }

var errTenantClosed = errors.New("the tenant is no longer served")

func (t *Tenant) served() bool {
	r := t.server.routing.Load()
	return r.tenants[t.name] == t && !r.suspended(t.name)
}

// wake loads the tenant's minions, if this is its first use or it has been resting.
func (t *Tenant) wake(ctx context.Context) (*live, error) {
	t.touch()
	if l := t.awake.Load(); l != nil {
		return l, nil
	}
	if !t.served() { // or a tenant that was just removed would get rows again
		return nil, errTenantClosed
	}
	// What may write comes before the lock, which the store's feed takes.
	if err := t.rows.Ensure(ctx); err != nil {
		return nil, err
	}
	secret, err := t.secret(ctx, TenantSecret)
	if err != nil {
		return nil, err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || !t.served() {
		return nil, errTenantClosed
	}
	if l := t.awake.Load(); l != nil {
		return l, nil
	}
	l := &live{Tenant: t, inflow: rate.NewLimiter(rate.Inf, 0)}
	if l.roster, err = roster.Load(ctx, t.rows, secret); err != nil {
		return nil, err
	}
	if err := l.rekey(ctx); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(t.server.ctx)
	l.jobs = jobs.New(l.ctx, t.rows, t.server.started, t.log)
	l.challenges = challenge.NewTracker(l.absentAt)
	t.awake.Store(l)
	return l, nil
}

// apply brings the tenant's caches up to a change in the store.
func (t *Tenant) apply(ctx context.Context, change store.Change) error {
	if change.Kind == store.SecretChanged || change.Kind == store.Everything {
		t.keyring.forget()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.awake.Load()
	if l == nil {
		return nil
	}
	if change.Kind == store.SecretChanged || change.Kind == store.Everything {
		if err := l.rekey(ctx); err != nil {
			return err
		}
	}
	switch change.Kind {
	case store.Everything:
		if err := l.roster.RefreshAll(ctx); err != nil {
			return err
		}
		l.seats.reviewAll()
	case store.MinionChanged:
		if err := l.roster.Refresh(ctx, change.Minion); err != nil {
			return err
		}
		l.seats.review(change.Minion)
	case store.MinionMoved:
		l.roster.Moved(change.Minion, change.Tag)
	case store.Event:
		l.applyEvent(change)
	default:
		t.events.publish(change)
	}
	l.jobs.Notice(change)
	return nil
}

func (t *live) applyEvent(event store.Change) {
	if jid, ok := strings.CutPrefix(event.Tag, challengeTag); ok {
		t.challenges.Answer(t.roster.Lookup(event.Minion), jid)
		return
	}
	t.events.publish(event)
	if event.Tag == startTag(event.Minion) {
		t.noteStart(event.Minion)
		t.repeatEarlyJobs(event.Minion)
	}
}

// close ends the tenant's connections and work. Its rows stay.
func (t *Tenant) close() {
	t.mu.Lock()
	l, closed := t.awake.Swap(nil), t.closed
	t.closed = true
	t.mu.Unlock()
	l.end()
	if !closed {
		t.setup.Load().close(nil)
	}
}

func (t *Tenant) clock() roster.Clock {
	return roster.Clock{Now: time.Now(), Period: time.Duration(*t.Config().KeyPeriod)}
}

// Refusals are audited at no more than this rate. The metrics count them all.
const (
	auditsPerSecond = 20
	auditBurst      = 200
)

// auditLater stores a record without keeping the caller waiting.
func (t *Tenant) auditLater(record store.Record) {
	if !t.audits.Allow() {
		return
	}
	t.server.tasks.Go(func() {
		if err := t.rows.Update(t.server.ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
			t.warn("audit", "cannot write the audit log", err)
		}
	})
}

// warn logs a failure of the master's own, unless it is only stopping.
func (t *Tenant) warn(kind, message string, err error) {
	if t.server.ctx.Err() == nil {
		t.throttle.Warn(kind, message, zap.Error(err))
	}
}

// checkQuota refuses to store more once the tenant has its max_stored_bytes, times slack.
func (t *live) checkQuota(slack int64) error {
	if limit := t.Config().MaxStoredBytes; t.stored.Load() > int64(limit)*slack {
		return refuse(overQuota, "the tenant's jobs, grains and mine hold max_stored_bytes, %v", limit)
	}
	return nil
}
