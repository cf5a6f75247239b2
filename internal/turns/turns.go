// Package turns shares a node's cores among its tenants. Costly work waits for a turn, and ends it when it is done.
//
//	tenant := turns.Tenant{Gates: gates, Name: "acme", Config: &cfg}
//	leave, err := tenant.SignIn(ctx)
//	defer leave()
//
// The work passes two gates. The first holds a tenant to its own limits, and a pillar keeps its place there while it
// waits for a program or a remote. The second, Cores, is held only while computing.
package turns

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"strait/internal/fair"
	"strait/internal/refusal"
)

// placesPerCore bounds how many tenants can have costly work under way at once, and so the memory that it takes.
const placesPerCore = 16

// maxReadsPerTenant bounds the answers that are being read from the store. Hundreds would crowd out every other use of
// its few connections.
const maxReadsPerTenant = 8

// maxChecksWaiting bounds the checks of trees that wait for a tenant's one that is running.
const maxChecksWaiting = 16

// Config is a tenant's limits on work in flight.
type Config struct {
	MaxSignIns int `toml:"max_sign_ins"`
	MaxRenders int `toml:"max_renders"`
	MaxWaiting int `toml:"max_waiting"` // sign-ins, and renders
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.MaxSignIns = cmp.Or(c.MaxSignIns, runtime.GOMAXPROCS(0))
	c.MaxRenders = cmp.Or(c.MaxRenders, runtime.GOMAXPROCS(0))
	c.MaxWaiting = cmp.Or(c.MaxWaiting, 200_000)
}

// Gates are one node's.
type Gates struct {
	Handshakes, SignIns, Renders, Reads, Checks, Cores *fair.Gate
	sharedCores                                        atomic.Int64
}

// NewGates returns gates at which nobody waits.
func NewGates() *Gates {
	gate := func() *fair.Gate { return fair.NewGate(placesPerCore * runtime.GOMAXPROCS(0)) }
	g := &Gates{Handshakes: gate(), SignIns: gate(), Renders: gate(), Reads: gate(), Checks: gate(), Cores: gate()}
	g.SetTenantsInUse(0)
	return g
}

// SetTenantsInUse keeps a core free while more than one tenant is in use.
func (g *Gates) SetTenantsInUse(tenants int) {
	cores := runtime.GOMAXPROCS(0)
	if tenants > 1 {
		cores = max(1, cores-1)
	}
	g.sharedCores.Store(int64(cores))
}

// SharedCores returns how many cores one tenant may use at once.
func (g *Gates) SharedCores() int { return int(g.sharedCores.Load()) }

// A Caller is whoever waits for the result of some work.
type Caller interface{ HungUp() bool }

type callerKey struct{}

// WithCaller returns a context whose work gives up its turn if the caller has hung up by then.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

var errHungUp = refusal.New(refusal.Busy, "the peer hung up while it waited for its turn")

// A Tenant takes turns for one tenant. Each method waits, and returns the function that ends the turn.
type Tenant struct {
	Gates  *Gates
	Name   string
	Config *Config
}

// Handshake is for the computing in a TLS handshake. A tenant's lanes take turns with each other.
func (t *Tenant) Handshake(ctx context.Context, lane string) (leave func(), err error) {
	return enterForCaller(ctx, t.Gates.Handshakes, t.coreShare(t.Name+lane))
}

// SignIn is for answering a sign-in, and includes a core.
func (t *Tenant) SignIn(ctx context.Context) (leave func(), err error) {
	return t.enterWithCore(ctx, t.Gates.SignIns, t.Config.MaxSignIns)
}

// Render is for compiling a pillar, which takes a core only for the files that it must render.
func (t *Tenant) Render(ctx context.Context) (leave func(), err error) {
	return t.enter(ctx, t.Gates.Renders, t.Config.MaxRenders)
}

// RenderWithCore is Render and Core in one.
func (t *Tenant) RenderWithCore(ctx context.Context) (leave func(), err error) {
	return t.enterWithCore(ctx, t.Gates.Renders, t.Config.MaxRenders)
}

// Read is for reading a large answer from the store.
func (t *Tenant) Read(ctx context.Context) (leave func(), err error) {
	return t.enter(ctx, t.Gates.Reads, maxReadsPerTenant)
}

// Check is for looking over a whole tree for every minion, which a tenant does one at a time. Its pillars take turns too.
func (t *Tenant) Check(ctx context.Context) (leave func(), err error) {
	return enter(ctx, t.Gates.Checks, fair.Share{Tenant: t.Name, Running: 1, Waiting: maxChecksWaiting})
}

// Core waits for a core. A tenant can always have one, and gets more while there are enough. Work that holds a core
// must not wait for any other turn.
func (t *Tenant) Core(ctx context.Context) (leave func(), err error) {
	return enter(ctx, t.Gates.Cores, t.coreShare(t.Name))
}

func (t *Tenant) coreShare(name string) fair.Share {
	cores := t.Gates.SharedCores()
	return fair.Share{Tenant: name, Running: cores, Crowd: cores, Waiting: t.Config.MaxWaiting}
}

func (t *Tenant) enter(ctx context.Context, gate *fair.Gate, running int) (leave func(), err error) {
	return enterForCaller(ctx, gate, fair.Share{Tenant: t.Name, Running: running, Waiting: t.Config.MaxWaiting})
}

func (t *Tenant) enterWithCore(ctx context.Context, gate *fair.Gate, running int) (leave func(), err error) {
	leaveGate, err := t.enter(ctx, gate, running)
	if err != nil {
		return nil, err
	}
	leaveCore, err := t.Core(ctx)
	if err != nil {
		leaveGate()
		return nil, err
	}
	return func() { leaveCore(); leaveGate() }, nil
}

func enterForCaller(ctx context.Context, gate *fair.Gate, share fair.Share) (leave func(), err error) {
	leave, err = enter(ctx, gate, share)
	if caller, ok := ctx.Value(callerKey{}).(Caller); err == nil && ok && caller.HungUp() {
		leave()
		return nil, errHungUp
	}
	return leave, err
}

func enter(ctx context.Context, gate *fair.Gate, share fair.Share) (leave func(), err error) {
	if leave, err = gate.Enter(ctx, share); err != nil {
		return nil, refusal.New(refusal.Busy, "no turn came in time: %w", err)
	}
	return leave, nil
}
