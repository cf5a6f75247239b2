// Package router sends each TLS stream to a backend chosen by the name in its
// hello, and holds no key for it.
//
//	r, err := router.Start(&router.Config{
//		Listen: []string{":443"},
//		Routes: []router.Route{{
//			Names:    []string{"*.example.com"},
//			Backends: []string{"10.0.1.5:443", "10.0.1.6:443"},
//		}},
//	}, log)
//	...
//	defer r.Close()
//
// It is made for streams that last for months: there is no idle timeout, and
// neither [Router.Reload] nor [Router.Upgrade] closes one that is passed
// through. It can also end TLS itself, and take streams from a WebSocket. It
// knows nothing of what they carry, and does no UDP or HTTP routing.
package router

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/mux"
	"strait/internal/parking"
	"strait/router/internal/relay"
)

// maxAdminStreams bounds the connections to the admin address, which count
// against no other limit so that a full edge can still be looked at.
const maxAdminStreams = 32

var errClosed = errors.New("the router is closed")

// A Router is a running edge. Its methods may be called from any goroutine.
type Router struct {
	log      *zap.Logger
	throttle *daemon.Throttle
	engine   relay.Engine
	lot      *parking.Lot // of idle streams whose TLS ends here; nil with the plain relay
	table    atomic.Pointer[table]
	gate     gate // the limits of the whole edge
	admin    struct {
		gate    gate
		handler http.Handler
	}
	backends registry
	held     held
	counters counters
	stale    atomic.Bool // the last reload failed, or the start left a file out

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	watcher sync.WaitGroup

	mu     sync.Mutex // held through a reload, an upgrade or Close
	closed bool       // or upgraded, and only draining
}

// Start binds the listeners of cfg and serves them until [Router.Close]. A
// port may be 0: see [Router.Addrs]. The router keeps cfg, so do not change it.
func Start(cfg *Config, log *zap.Logger) (*Router, error) {
	r, err := prepare(cfg, log, nil)
	if err != nil {
		return nil, err
	}
	r.serve()
	return r, nil
}

func startReady(cfg *Config, log *zap.Logger, ready func() error) (*Router, error) {
	r, err := startSalvaging(cfg, log)
	if err != nil {
		return nil, err
	}
	if err := ready(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// prepare does all that can fail before a router serves. It takes out of
// inherited the listeners that it uses.
func prepare(cfg *Config, log *zap.Logger, inherited map[string]*net.TCPListener) (*Router, error) {
	t, err := newTable(cfg, log, nil)
	if err != nil {
		return nil, err
	}
	r := &Router{log: log, throttle: daemon.NewThrottle(log), counters: counters{refused: refusalCounters()}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.table.Store(&table{timeouts: t.timeouts})
	r.admin.gate.setLimits(&Limits{MaxStreams: maxAdminStreams})
	r.admin.handler = r.adminHandler()
	r.backends = registry{log: log, throttle: r.throttle, lookup: cfg.lookup}
	newEngine := relay.New
	if cfg.plain {
		newEngine = relay.NewPlain
	} else if r.lot, err = parking.Open(); err != nil {
		r.stop()
		return nil, err
	}
	r.engine, err = newEngine(relay.Options{
		Accept:       r.accept,
		AcceptFailed: r.acceptFailed,
		Lot:          r.lot,
		Timeouts:     func() *relay.Timeouts { return r.table.Load().timeouts },
		// The kernel does most of a relay's work, and needs processors too.
		Loops: cmp.Or(cfg.Loops, min(runtime.GOMAXPROCS(0)/2, defaultMaxLoops)),
	})
	if err != nil {
		r.stop()
		r.closeLot()
		return nil, err
	}
	if err := r.install(t, inherited); err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Router) serve() {
	r.engine.Start()
	r.watcher.Go(func() { r.backends.watch(r.ctx) })
}

// Addrs returns the addresses that the entries of [Config.Listen] are bound
// to. [Router.Status] has the other listeners as well.
func (r *Router) Addrs() []net.Addr {
	var addrs []net.Addr
	for _, p := range r.table.Load().ports {
		if p.shared() {
			addrs = append(addrs, p.addr)
		}
	}
	return addrs
}

// Reload puts cfg in force for new connections, listeners included, and leaves
// every stream alone. After an error the old configuration is still serving.
func (r *Router) Reload(cfg *Config) (err error) {
	defer func() { r.stale.Store(err != nil) }()
	t, err := newTable(cfg, r.log, r.table.Load().identities)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errClosed
	}
	return r.install(t, nil)
}

// Close ends every listener and stream, and waits for that. Relays are told
// first when to connect again. It is safe to call twice.
func (r *Router) Close() error {
	mux.GoAwayAll(r.held.listMuxes())
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.engine.Close()
	r.held.work.Wait()
	r.closeLot()
	r.watcher.Wait()
	if acme := r.table.Load().acme; acme != nil {
		return acme.Close()
	}
	return nil
}

func (r *Router) closeLot() {
	if r.lot != nil {
		r.lot.Close()
	}
}
