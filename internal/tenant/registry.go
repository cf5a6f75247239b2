// Package tenant keeps the tenants of one node: which there are, their settings, and the services that each has.
//
//	t, err := registry.Tenant("acme")
//	h, err := t.Acquire(ctx)
//	ids, err := h.Fleet.Resolve(ctx, compiled)
//
// A [Registry] routes connections to tenants, and follows the configuration and the store. A [Tenant] costs almost
// nothing until it is used. A [Handle] has its services, under one version of its settings and its policy.
//
// No tenant waits for another. The store's feed only queues, each tenant applies its own changes, and trees, policies
// and keys are read outside any lock that tenants share.
package tenant

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/attempts"
	"strait/internal/daemon"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/turns"
	straittls "strait/tls"
)

// Options are what a registry gets from the master.
type Options struct {
	*attempts.Node
	Store   *store.Store
	Log     *zap.Logger
	Gates   *turns.Gates
	Ports   Ports
	NodeID  string
	WorkDir string // for git's copies and pushed files
	Scratch bool   // the master only inspects, and WorkDir is temporary
	// Removed is told of a tenant that this node no longer has.
	Removed func(name string)
	// AnswerPython returns what serves the Python in a minion's pillar, which is inside depth renders.
	AnswerPython func(h *Handle, minion string, depth int) pillar.Answer
	// Queued is told of a tenant for which any node has queued an event. It must not wait.
	Queued func(name string)
}

// A Registry has all the tenants of one node. Its methods may be called from any goroutine.
type Registry struct {
	Options
	Hosting *Hosting
	// Unrouted has the attempts of the connections that reached no tenant.
	Unrouted *attempts.Log

	throttle *daemon.Throttle
	started  time.Time
	feed     *feed
	cached   atomic.Int64 // bytes, a moment ago
	routing  atomic.Pointer[Routing]
	acme     atomic.Pointer[straittls.ACME]

	mu        sync.Mutex // held while the routing is swapped
	listening bool
}

// NewRegistry returns a registry with no tenants. Open comes next, and Close even if that fails.
func NewRegistry(o Options) *Registry {
	reg := &Registry{Options: o, Unrouted: attempts.NewLog(o.Node, "", nil, o.Log), throttle: daemon.NewThrottle(o.Log), started: time.Now()}
	reg.Hosting = &Hosting{registry: reg, pending: map[string]*Config{}}
	reg.feed = newFeed(reg)
	reg.routing.Store(newRouting(nil))
	return reg
}

// Open prepares every tenant, and starts to follow the store.
func (reg *Registry) Open(ctx context.Context, host *Host) error {
	if err := (&draft{registry: reg, reload: host}).apply(reg.Context); err != nil {
		return err
	}
	reg.Store.QueueEvents(reg.readersOf)
	reg.Store.AwaitQueues(reg.feed.await)
	if err := reg.Store.Follow(reg.Context, reg.feed.enqueue); err != nil {
		return err
	}
	// A tenant may have changed between the reload and the start of the feed.
	if err := (&draft{registry: reg}).apply(ctx); err != nil {
		return err
	}
	return reg.recheckPushes(ctx)
}

// Reload puts a configuration in force. Connections stay open, unless their tenant is gone. After an error, the old
// configuration is still serving.
func (reg *Registry) Reload(host *Host) error {
	if err := (&draft{registry: reg, reload: host}).apply(reg.Context); err != nil {
		return err
	}
	if err := reg.recheckPushes(reg.Context); err != nil {
		reg.Log.Warn("a tenant that is new to this node may have missed a push that came during the reload", zap.Error(err))
	}
	return nil
}

// Listen serves every port, and starts the periodic tasks.
func (reg *Registry) Listen() error {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	r := reg.Routing()
	if err := r.openPorts(reg.Ports); err != nil {
		reg.Ports.Serve(nil)
		return err
	}
	reg.listening = true
	reg.Ports.Serve(r.portKeys())
	reg.Tasks.Go(reg.runPeriodicTasks)
	return reg.manageCertificates(r)
}

// Close is for after the Context has ended. It calls disconnect once no more ports can open, waits for the Tasks, and
// closes every tenant.
func (reg *Registry) Close(disconnect func()) error {
	reg.mu.Lock()
	reg.Ports.Serve(nil)
	reg.mu.Unlock()
	disconnect()
	reg.feed.Close()
	for _, a := range reg.Active() {
		a.jobs.Wait() // a sender starts tasks
	}
	reg.Tasks.Wait()
	for _, t := range reg.Routing().tenants {
		t.close()
	}
	if acme := reg.ACME(); acme != nil {
		return acme.Close()
	}
	return nil
}

// Routing returns the routing in force.
func (reg *Registry) Routing() *Routing { return reg.routing.Load() }

// ACME returns what keeps the certificates of tenants with acme = true, or nil if there has been none.
func (reg *Registry) ACME() *straittls.ACME { return reg.acme.Load() }

// Active returns the tenants whose minions are loaded, by name.
func (reg *Registry) Active() map[string]*Active {
	all := map[string]*Active{}
	for name, t := range reg.Routing().tenants {
		if a := t.active.Load(); a != nil {
			all[name] = a
		}
	}
	return all
}

// Tenants returns the tenants that are served, sorted by name.
func (reg *Registry) Tenants() (tenants []*Tenant) {
	r := reg.Routing()
	for _, name := range r.names() {
		if t := r.tenants[name]; t != nil && !r.Suspended(name) {
			tenants = append(tenants, t)
		}
	}
	return tenants
}

// Tenant returns the named tenant, unless it is suspended. The name may be empty if there is only one.
func (reg *Registry) Tenant(name string) (*Tenant, error) {
	r := reg.Routing()
	if name == "" {
		names := r.names()
		if len(names) == 0 {
			return nil, refusal.Invalidf("there is no tenant; give the configuration a [tenant.NAME] table, or run: %s", daemon.Command("master tenant add"))
		} else if len(names) > 1 {
			return nil, refusal.Invalidf("there are %d tenants; choose one with --tenant or STRAIT_TENANT", len(names))
		}
		name = names[0]
	}
	switch {
	case !r.has(name):
		return nil, r.unknown(name)
	case r.Suspended(name):
		return nil, refusal.New(refusal.Suspended, "the tenant %q is suspended; serve it again with: %s", name, daemon.Command("master tenant resume "+name))
	case r.tenants[name] == nil:
		return nil, refusal.Invalidf("the tenant %q is not served: %s", name, r.faults[name])
	}
	return r.tenants[name], nil
}

// TenantAt returns the tenant that goes by a host name, or else the default or only one. It is nil if there is none.
func (reg *Registry) TenantAt(host string) *Tenant {
	r := reg.Routing()
	if t := cmp.Or(r.Choose("", host), r.unnamed); t != nil || len(r.tenants) != 1 {
		return t
	}
	return slices.Collect(maps.Values(r.tenants))[0]
}

func (reg *Registry) tenantDir(name string) string {
	return filepath.Join(reg.WorkDir, "tenants", name)
}
