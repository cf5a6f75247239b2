// Package reactor runs what tenants have asked to happen by itself: reactors, the schedule and event returners.
//
//	engine := reactor.New(registry, service)
//	engine.Start()
//	defer engine.Wait()
//
// The store queues the events that a tenant wants, in the transaction that raises them. One node holds the tenant's lease
// and works through them. It moves its cursor in the transaction that stores each job, and that succeeds once, so no job is
// lost or started twice, whichever node dies when. A schedule's cursor is its due time.
package reactor

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/ops"
	"strait/internal/store"
	"strait/internal/tenant"
)

// leasesEvery is how often a node looks for leases to take, and for those that it has lost.
const leasesEvery = time.Second

// An Engine runs the automation of the tenants whose leases this node holds.
type Engine struct {
	// Outcomes and Backlog are the metrics strait_master_automation_total and strait_master_event_queue.
	Outcomes *prometheus.CounterVec
	Backlog  *prometheus.GaugeVec

	registry *tenant.Registry
	ops      *ops.Service
	throttle *daemon.Throttle
	running  sync.WaitGroup
	workers  sync.Map // by tenant; only followLeases changes it
	looked   bool     // at the leases, since the last time that this node had any work
}

// New returns an engine that does nothing until Start.
func New(registry *tenant.Registry, service *ops.Service) *Engine {
	return &Engine{
		Outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "strait_master_automation_total", Help: "Runs and failures of reactors, schedules and event returners.",
		}, []string{"tenant", "kind", "outcome"}),
		Backlog: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "strait_master_event_queue", Help: "Events that wait for a reactor or a returner, on the node that has the tenant's lease.",
		}, []string{"tenant"}),
		registry: registry, ops: service, throttle: daemon.NewThrottle(registry.Log),
	}
}

// Start runs the engine until the registry's context ends.
func (e *Engine) Start() {
	e.running.Go(func() {
		ctx, ticker := e.registry.Context, time.NewTicker(leasesEvery)
		defer ticker.Stop()
		for ctx.Err() == nil {
			// The feed reports a database that is away.
			if err := e.followLeases(ctx); err != nil && ctx.Err() == nil && e.registry.Store.Fresh() == nil {
				e.throttle.Warn("lease", "cannot take or read the leases of reactors and schedules", zap.Error(err))
			}
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	})
}

// Wait returns once the registry's context has ended, and nothing more can be started.
func (e *Engine) Wait() { e.running.Wait() }

// Wake says that an event has been queued for a tenant. It never waits.
func (e *Engine) Wake(name string) {
	if w := e.worker(name); w != nil {
		w.wake(w.reactions, w.returns)
	}
}

func (e *Engine) worker(name string) *worker {
	found, _ := e.workers.Load(name)
	w, _ := found.(*worker)
	return w
}

// followLeases takes the leases that no living node holds, and keeps a worker for each that this node does.
func (e *Engine) followLeases(ctx context.Context) error {
	tenants, idle := e.registry.Tenants(), true
	for _, t := range tenants {
		idle = idle && !t.Config().HasAutomation()
	}
	for range e.workers.Range {
		idle = false
	}
	if idle && e.looked {
		return nil
	}
	list, err := e.registry.Store.Leases(ctx)
	if err != nil {
		return err
	}
	e.looked = idle
	leases, held := map[string]store.Lease{}, map[string]*tenant.Tenant{}
	for _, lease := range list {
		leases[lease.Tenant] = lease
	}
	var failure error
	for _, t := range tenants {
		if mine, err := e.hold(ctx, t, leases[t.Name()]); err != nil {
			failure = err
		} else if mine {
			held[t.Name()] = t
		}
	}
	e.keepWorkers(ctx, held)
	return failure
}

// hold reports whether this node has a tenant's lease, having taken it if it could. A tenant that has a lease and no
// automation has had some, and its worker clears up what that has left.
func (e *Engine) hold(ctx context.Context, t *tenant.Tenant, lease store.Lease) (mine bool, err error) {
	node := e.registry.NodeID
	if lease.Node == node || lease.Alive || lease.Node == "" && !t.Config().HasAutomation() {
		return lease.Node == node, nil
	}
	err = t.Rows().Update(ctx, func(tx *store.Tx) (err error) {
		mine, err = tx.TakeLease(node)
		return err
	})
	return mine, err
}

func (e *Engine) keepWorkers(ctx context.Context, held map[string]*tenant.Tenant) {
	for _, found := range e.workers.Range {
		w := found.(*worker)
		if name := w.tenant.Name(); held[name] != w.tenant {
			e.workers.Delete(name)
			w.stop()
			e.Backlog.DeleteLabelValues(name)
			e.running.Go(func() { w.dropLeaseUnlessServed(ctx) })
		}
	}
	for name, t := range held {
		if w := e.worker(name); w != nil {
			w.followSetup()
		} else {
			e.startWorker(ctx, t)
		}
	}
}
