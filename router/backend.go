package router

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"strait/internal/daemon"
	"strait/router/internal/relay"
)

// maxChecks is how many backends are resolved or probed at once.
const maxChecks = 32

// A backend is a host and port as the configuration writes them. Routes that
// write the same share one, and so share its health and its count of streams.
type backend struct {
	name  string
	host  string
	ip    netip.Addr // if host is one
	port  uint16
	found atomic.Pointer[resolution]
}

type resolution struct {
	endpoints []*endpoint
	at        time.Time // zero for an IP address, which needs no resolving
}

// An endpoint is one address of a backend.
type endpoint struct {
	backend  string
	addr     netip.AddrPort
	streams  atomic.Int64
	failures atomic.Uint64
	picked   atomic.Uint64 // the registry's count of picks when this was last one
	turn     atomic.Uint32
	down     atomic.Bool
}

func (b *backend) endpoints() []*endpoint { return b.found.Load().endpoints }

// endpoint returns the endpoint that b has at addr, or else a new one.
func (b *backend) endpoint(addr netip.AddrPort) *endpoint {
	for _, e := range b.endpoints() {
		if e.addr == addr {
			return e
		}
	}
	return &endpoint{backend: b.name, addr: addr}
}

// A registry keeps the addresses and the health of backends up to date.
type registry struct {
	log      *zap.Logger
	throttle *daemon.Throttle
	lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	picks    atomic.Uint64

	mu      sync.Mutex
	plan    *plan
	replans chan struct{} // closed when plan is replaced
}

// A plan is what one table asks of the registry.
type plan struct {
	backends      map[string]*backendCheck
	timeouts      *relay.Timeouts
	health, fresh time.Duration
}

type backendCheck struct {
	*backend
	rivalled bool // some route has another to choose
	sources  []netip.Addr
}

func (g *registry) current() (*plan, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.plan, &plan{}), g.replans
}

// update points the routes of t at the backends already known, and resolves the
// others. A name without an address is no fault of the file's: it is logged,
// and tried again.
func (g *registry) update(ctx context.Context, t *table) {
	old, _ := g.current()
	p := &plan{
		backends: make(map[string]*backendCheck, len(old.backends)),
		timeouts: t.timeouts,
		health:   cmp.Or(time.Duration(t.cfg.HealthInterval), defaultHealthInterval),
		fresh:    cmp.Or(time.Duration(t.cfg.ResolveInterval), defaultResolveInterval),
	}
	// One deadline for all, so that a dead name server delays a start only once.
	ctx, cancel := context.WithTimeout(ctx, t.timeouts.Dial)
	defer cancel()
	var work errgroup.Group
	work.SetLimit(maxChecks)
	for _, r := range t.routes {
		for _, pool := range [][]*backend{r.requests, r.publishes} {
			for i, b := range pool {
				d := p.backends[b.name]
				if d == nil {
					d = &backendCheck{backend: b, sources: r.sources}
					if known := old.backends[b.name]; known != nil {
						d.backend = known.backend
					} else if !b.setLiteral() {
						work.Go(func() error { g.resolve(ctx, b); return nil })
					}
					p.backends[b.name] = d
				}
				pool[i], d.rivalled = d.backend, d.rivalled || len(pool) > 1
			}
		}
	}
	_ = work.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.replans != nil {
		close(g.replans)
	}
	g.plan, g.replans = p, make(chan struct{})
}

// setLiteral gives a new backend its address, if its host is one.
func (b *backend) setLiteral() bool {
	if !b.ip.IsValid() {
		b.found.Store(&resolution{at: epoch})
		return false
	}
	b.found.Store(&resolution{endpoints: []*endpoint{{backend: b.name, addr: netip.AddrPortFrom(b.ip, b.port)}}})
	return true
}

// resolve keeps the old addresses when it finds none.
func (g *registry) resolve(ctx context.Context, b *backend) {
	lookup := g.lookup
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	ips, err := lookup(ctx, "ip", b.host)
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) {
			g.throttle.Warn("resolve_failed", "cannot resolve a backend", zap.String("backend", b.name), zap.Error(err))
		}
		return
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	found := &resolution{at: time.Now()}
	for _, ip := range slices.Compact(ips) {
		found.endpoints = append(found.endpoints, b.endpoint(netip.AddrPortFrom(ip, b.port)))
	}
	b.found.Store(found)
}

// watch checks every backend once a round, until ctx ends.
func (g *registry) watch(ctx context.Context) {
	for ctx.Err() == nil {
		p, replanned := g.current()
		var work errgroup.Group
		work.SetLimit(maxChecks)
		for _, d := range p.backends {
			if resolve, probe := d.due(p); resolve || probe {
				work.Go(func() error { g.check(ctx, p, d, resolve); return nil })
			}
		}
		_ = work.Wait()
		select {
		case <-time.After(min(p.health, p.fresh)):
		case <-replanned:
		case <-ctx.Done():
		}
	}
}

// due says what d needs this round. A route's only address is probed just
// while it is down: until then a probe could change no choice.
func (d *backendCheck) due(p *plan) (resolve, probe bool) {
	found := d.found.Load()
	lost := !slices.ContainsFunc(found.endpoints, func(e *endpoint) bool { return !e.down.Load() })
	resolve = !found.at.IsZero() && (lost || time.Since(found.at) >= p.fresh)
	return resolve, lost || d.rivalled || len(found.endpoints) > 1
}

func (g *registry) check(ctx context.Context, p *plan, d *backendCheck, resolve bool) {
	if resolve {
		bounded, cancel := context.WithTimeout(ctx, p.timeouts.Dial)
		g.resolve(bounded, d.backend)
		cancel()
	}
	if _, probe := d.due(p); !probe {
		return
	}
	for _, e := range d.endpoints() {
		source := pickSource(d.sources, e.addr.Addr(), e.turn.Load())
		conn, err := relay.Dial(ctx, relay.Target{Addr: e.addr, Source: source}, p.timeouts)
		if err == nil {
			_ = conn.Close()
		}
		if ctx.Err() == nil {
			g.report(e, err)
		}
	}
}

// report sets the health of e by the outcome of a dial, unless it failed for
// want of something on this host.
func (g *registry) report(e *endpoint, err error) {
	if outOfPorts(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return
	}
	switch wasDown := e.down.Swap(err != nil); {
	case err != nil && !wasDown:
		g.throttle.Warn("backend_down", "backend is down", zap.String("backend", e.backend), zap.Stringer("address", e.addr), zap.Error(err))
	case err == nil && wasDown:
		g.log.Info("backend is up", zap.String("backend", e.backend), zap.Stringer("address", e.addr))
	}
}
