// Package gateway is all of the master that faces minions: ports, connections, the dispatcher, the table of commands
// and the streams that carry jobs.
//
//	g, err := gateway.New(log)
//	registry := tenant.NewRegistry(tenant.Options{Ports: g, ...})
//	g.SetRegistry(registry)
//	g.SetLimits(&limits)
//
// A request goes one way. greet.go finds a connection's tenant; dispatch.go proves which minion is asking, and looks the
// command up in commands.go; each handler there calls a service of the [tenant.Handle]. A subscription goes to stream.go
// instead. The workarounds for particular releases of Salt and libzmq are in releases.go.
package gateway

import (
	"cmp"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/budget"
	"strait/internal/config"
	"strait/internal/ops"
	"strait/internal/parking"
	"strait/internal/tenant"
	"strait/internal/wire"
)

// Limits bound what all peers together can make the master do. Zero in a limit per source is no limit, since a whole
// company may be one address.
type Limits struct {
	MaxConnections          int         `toml:"max_connections"` // what the process has descriptors for, if zero
	MaxConnectionsPerSource int         `toml:"max_connections_per_source"`
	MaxClearFrame           config.Size `toml:"max_clear_frame"`
	MaxBoxedFrame           config.Size `toml:"max_boxed_frame"`
	MaxUnverified           config.Size `toml:"max_unverified"` // bytes of large frames that are not yet proven
	MaxUnverifiedPerSource  config.Size `toml:"max_unverified_per_source"`

	HelloTimeout config.Duration `toml:"hello_timeout"` // for a PROXY header, and for a TLS handshake
	FrameTimeout config.Duration `toml:"frame_timeout"` // for a frame to arrive, or a write to be taken
	IdleTimeout  config.Duration `toml:"idle_timeout"`  // of request connections

}

// SetDefaults fills in what is not set.
func (l *Limits) SetDefaults() {
	l.MaxConnections = cmp.Or(l.MaxConnections, descriptorsForConnections())
	l.MaxClearFrame = cmp.Or(l.MaxClearFrame, wire.DefaultClear)
	l.MaxBoxedFrame = cmp.Or(l.MaxBoxedFrame, wire.DefaultBoxed)
	l.MaxUnverified = cmp.Or(l.MaxUnverified, 4*l.MaxUnverifiedPerSource, 16*l.MaxBoxedFrame)
	l.MaxUnverifiedPerSource = cmp.Or(l.MaxUnverifiedPerSource, 2*l.MaxBoxedFrame)
	l.HelloTimeout = cmp.Or(l.HelloTimeout, config.Duration(10*time.Second))
	l.FrameTimeout = cmp.Or(l.FrameTimeout, config.Duration(30*time.Second))
	l.IdleTimeout = cmp.Or(l.IdleTimeout, config.Duration(time.Hour))
}

// Go's default of a probe every 15 s is thousands a second in a large fleet. Heartbeats find dead streams sooner anyway.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Minute, Interval: 30 * time.Second, Count: 3}

const (
	acceptBackoff = 100 * time.Millisecond
	// restingConn is about what a parked connection takes, with TLS and a subscription.
	restingConn = 6 << 10
)

// A Gateway serves the minions of all tenants. It implements [tenant.Ports].
type Gateway struct {
	Requests, KeyTries *prometheus.CounterVec
	Memory             MemoryBudgets

	log      *zap.Logger
	registry *tenant.Registry
	ops      *ops.Service
	limits   atomic.Pointer[Limits]
	api      atomic.Pointer[API]
	conns    connTable
	peerRuns budget.Budget // counts the runners that each minion has running
	parking  *parking.Lot

	mu        sync.Mutex
	listeners map[string]*listener
}

type listener struct {
	net.Listener
	served bool
}

// New returns a gateway with no ports. It needs SetRegistry and SetLimits before it opens one.
func New(log *zap.Logger) (*Gateway, error) {
	lot, err := parking.Open()
	if err != nil {
		return nil, err
	}
	return &Gateway{
		Requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "strait_master_requests_total", Help: "Sign-ins, and requests of proven minions.",
		}, []string{"tenant", "command"}),
		KeyTries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "strait_master_key_tries_total", Help: "Keys tried on boxes that do not name their sender.",
		}, []string{"tenant"}),
		log: log, parking: lot, listeners: map[string]*listener{},
	}, nil
}

// SetRegistry says whose tenants the gateway serves, and who carries out the jobs that their minions publish. Call it once.
func (g *Gateway) SetRegistry(registry *tenant.Registry, operations *ops.Service) {
	g.registry, g.ops = registry, operations
}

// SetLimits applies to the connections that come from now on.
func (g *Gateway) SetLimits(limits *Limits) { g.limits.Store(limits) }

func (g *Gateway) host() *tenant.Host { return g.registry.Routing().Host() }

// Open implements [tenant.Ports].
func (g *Gateway) Open(key string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listeners[key] != nil {
		return nil
	}
	lc := net.ListenConfig{KeepAliveConfig: keepAlive, Control: limitUnacknowledged}
	lc.SetMultipathTCP(false)
	l, err := lc.Listen(g.registry.Context, "tcp", tenant.PortAddress(key))
	if err == nil {
		g.listeners[key] = &listener{Listener: l}
	}
	return err
}

// Serve implements [tenant.Ports].
func (g *Gateway) Serve(keys map[string]bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, l := range g.listeners {
		if !keys[key] {
			_ = l.Close() // it is open, so this cannot fail
			delete(g.listeners, key)
		} else if !l.served {
			l.served = true
			g.log.Info("listening", zap.Stringer("address", l.Addr()))
			g.registry.Tasks.Go(func() { g.accept(l, key) })
		}
	}
}

// Addr implements [tenant.Ports].
func (g *Gateway) Addr(key string) net.Addr {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.listeners[key]; l != nil {
		return l.Addr()
	}
	return nil
}

// accept never reads from a connection, so that no peer can hold it up.
func (g *Gateway) accept(l net.Listener, key string) {
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely; those that we have keep being served
			g.registry.Unrouted.Warn("accept", "cannot accept a connection", err)
			time.Sleep(acceptBackoff)
			continue
		}
		c := newConn(g, raw, key)
		if err := g.conns.admit(c, c.limits.MaxConnections); err != nil {
			c.Report(err)
			c.Close()
			continue
		}
		g.registry.Tasks.Add(1) // until its end, parked or not
		go c.serve()
	}
}

// Connections returns how many are open.
func (g *Gateway) Connections() int { return g.conns.count() }

// RestingBytes estimates what the connections take while they do nothing.
func (g *Gateway) RestingBytes() int { return restingConn * g.conns.count() }

// Disconnect closes every connection, and admits no more.
func (g *Gateway) Disconnect() { g.conns.closeAll() }

// Close is for after the registry's tasks have ended.
func (g *Gateway) Close() { g.parking.Close() }
