package tenant

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/attempts"
	"strait/internal/enrol"
	"strait/internal/fileserver"
	"strait/internal/fleet/roster"
	"strait/internal/keyring"
	"strait/internal/pushed"
	"strait/internal/store"
	"strait/internal/tenant/activity"
	"strait/internal/tenant/changes"
)

// ErrNotServed is the error for a tenant that has been suspended or removed, or whose master is stopping.
var ErrNotServed = errors.New("the tenant is no longer served")

// A Tenant is one customer's master. It has what needs none of its minions loaded, and [Tenant.Acquire] gives the rest.
// Its methods may be called from any goroutine.
type Tenant struct {
	Keyring  *keyring.Keyring
	Log      *attempts.Log
	Pushes   *pushed.Library
	Activity activity.Meter

	registry *Registry
	name     string
	rows     *store.Tenant
	log      *zap.Logger
	changes  *changes.Queue
	setup    atomic.Pointer[Setup]

	changingSettings sync.Mutex // not Hosting's lock, since a change may wait for the tenant's git server

	mu     sync.Mutex // held while the minions are loaded, and while a change is applied
	active atomic.Pointer[Active]
	closed bool
}

func newTenant(reg *Registry, name string) *Tenant {
	log, rows := reg.Log.WithLazy(zap.String("tenant", name)), reg.Store.Tenant(name)
	return &Tenant{
		Keyring: keyring.New(name, rows), Log: attempts.NewLog(reg.Node, name, rows, log), Pushes: pushed.New(reg.Context, rows, log),
		registry: reg, name: name, rows: rows, log: log, changes: reg.feed.Of(name),
	}
}

// Name returns the tenant's name.
func (t *Tenant) Name() string { return t.name }

// Config returns the tenant's table in force, which must not be changed.
func (t *Tenant) Config() *Config { return t.Setup().Config }

// Rows returns the tenant's part of the store.
func (t *Tenant) Rows() *store.Tenant { return t.rows }

// Setup returns all that follows from the tenant's table in force.
func (t *Tenant) Setup() *Setup { return t.setup.Load() }

// Files returns the tenant's fileserver.
func (t *Tenant) Files() *fileserver.Server {
	t.Activity.Touch()
	return t.Setup().Files
}

// Fresh returns store.ErrBehind if this node, or this tenant on it, may have missed a change of keys or trust.
func (t *Tenant) Fresh() error {
	if t.changes.Lag() > store.MaxLag {
		return store.ErrBehind
	}
	return t.registry.Store.Fresh()
}

func (t *Tenant) checkServed() error {
	if r := t.registry.Routing(); r.tenants[t.name] != t || r.Suspended(t.name) {
		return ErrNotServed
	}
	return nil
}

// Acquire returns the tenant's services under the settings and the policy that are in force now. It loads the minions
// if need be, and waits for a policy that has yet to be fetched. A handle is for one request, and needs no release.
func (t *Tenant) Acquire(ctx context.Context) (*Handle, error) {
	a, err := t.Activate(ctx)
	if err != nil {
		return nil, err
	}
	return a.Handle().Pinned(), nil
}

// Activate loads the tenant's minions, unless they are loaded. It is for callers that stay long, or need no policy.
func (t *Tenant) Activate(ctx context.Context) (*Active, error) {
	t.Activity.Touch()
	if a := t.active.Load(); a != nil {
		return a, nil
	}
	if err := t.checkServed(); err != nil { // or a tenant that was just removed would get rows again
		return nil, err
	}
	// What may write comes before the lock, since a write waits until its change is applied.
	if err := t.rows.Ensure(ctx); err != nil {
		return nil, err
	}
	secret, err := t.Keyring.Secret(ctx, keyring.TenantSecret)
	if err != nil {
		return nil, err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.checkServed() != nil {
		return nil, ErrNotServed
	}
	if a := t.active.Load(); a != nil {
		return a, nil
	}
	minions, err := roster.Load(ctx, t.rows, secret)
	if err != nil {
		return nil, err
	}
	if err := t.Keyring.Rekey(ctx, minions); err != nil {
		return nil, err
	}
	a := newActive(t, minions)
	t.active.Store(a)
	return a, nil
}

// apply brings the tenant up to a change in the store.
func (t *Tenant) apply(ctx context.Context, change store.Change) error {
	switch {
	case change.Kind == store.SecretChanged, change.Kind == store.Everything:
		t.Keyring.Forget()
	case change.Kind == store.Event && change.Tag == enrol.PushedFilesTag:
		if err := t.Setup().Files.Forget(change.Minion); err != nil {
			t.Log.Warn("pushed", "cannot delete the pushed files of a deleted key", err)
		}
		return nil
	case change.Kind == store.Event && change.Tag == updateSourcesTag:
		t.followUpdate(change.Data.Text("node"))
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.active.Load(); a != nil {
		return a.apply(ctx, change)
	}
	return nil
}

// suspend ends the tenant's connections and work. The routing in force keeps it from being loaded again.
func (t *Tenant) suspend() {
	t.mu.Lock()
	a := t.active.Swap(nil)
	t.mu.Unlock()
	a.end()
	t.Setup().dropCaches()
}

// close ends the tenant's connections and work. Its rows stay.
func (t *Tenant) close() {
	t.mu.Lock()
	a, closed := t.active.Swap(nil), t.closed
	t.closed = true
	t.mu.Unlock()
	a.end()
	if !closed {
		t.Setup().close(nil)
	}
}

// PlanRotation prepares to replace one of the tenant's keys, as [keyring.Keyring.PlanRotation] does.
func (t *Tenant) PlanRotation(ctx context.Context, name string, overlap time.Duration) (*keyring.Rotation, error) {
	return t.Keyring.PlanRotation(ctx, &t.Config().keyringConfig, name, overlap, func() (*keyring.Dependents, error) {
		a, err := t.Activate(ctx)
		if err != nil {
			return nil, err
		}
		h := a.Handle()
		return &keyring.Dependents{
			Accepted: h.Fleet.Roster.Accepted(), HasSignedGrains: h.Trust.HasSignedGrains,
			ServesOwnCA: h.Config.servesOwnCA(), KeyPeriod: time.Duration(*h.Config.KeyPeriod),
			GetsSignature: func(ctx context.Context, id string) (bool, error) {
				return h.Fleet.IsOn(ctx, h.Config.SignMasterKey, id)
			},
		}, nil
	})
}
