// Package relay carries a stock minion's connections to a master. It listens on
// two local ports, one for requests and one for publishes, and takes both
// of Salt's transports, tcp and ZeroMQ. It holds no key, and opens no box.
//
//	r, err := relay.Listen(relay.Config{
//		Listen: "127.0.0.1:0", PublishListen: "127.0.0.1:0",
//		Masters: []dial.Master{{Addr: edge, SNI: "acme.salt.example.com"}},
//		Dial:    dial.Config{Fingerprint: pin},
//	}, log)
//	go r.Serve(ctx) // the minion's master_port is r.Addr(dial.Request).Port()
//
// To a Strait master that shares one connection, the relay passes whole messages. So it can hide an outage from the
// minion: it restores the subscription, and sends again what was not answered. To any other peer it copies bytes, and
// closes the minion's connections when the peer's end. All streams go to one master at a time.
package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/minion/dial"
	"strait/internal/minion/localuser"
	"strait/internal/wire"
)

const (
	// maxStreams bounds the connections held for local clients. A minion needs a handful.
	maxStreams = 4096
	// halfClosedLimit is how long a stream may be idle once one side has finished.
	halfClosedLimit = time.Minute
)

// The sizes of a message are for the master to judge. These are above any that it takes, or sends.
var (
	fromMinion = wire.Limits{Clear: 1 << 20, Boxed: 1 << 30}
	fromMaster = wire.Limits{Clear: wire.DefaultBoxed, Boxed: 1 << 30} // a pillar is not a bare box
)

// Config describes a relay.
type Config struct {
	Listen, PublishListen string        // host:port; port 0 picks one
	Masters               []dial.Master // tried in turn
	Dial                  dial.Config
	Users                 localuser.Allowed // who may connect from this machine
}

// A Relay holds two listeners, and the streams accepted on them.
type Relay struct {
	listeners map[dial.Stream]*pausableListener
	masters   []dial.Master
	users     localuser.Allowed
	pools     []*dial.Pool // one for each master
	outbox    *outbox
	log       *zap.Logger
	throttle  *daemon.Throttle
	slots     chan struct{}
	redial    sharedPause

	multiplexes    bool                   // it offers to share one connection
	reached        atomic.Bool            // a master has answered at least once
	atStraitMaster atomic.Bool            // the last stream was in a shared connection to one
	minion         atomic.Pointer[string] // the id in the last sign-in

	mu            sync.Mutex
	masterSession *masterSession
}

// Listen binds the relay's ports. Call Serve next, which releases them.
func Listen(cfg Config, log *zap.Logger) (*Relay, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	r := &Relay{
		listeners: map[dial.Stream]*pausableListener{},
		masters:   cfg.Masters,
		users:     cfg.Users,
		outbox:    newOutbox(),
		log:       log,
		throttle:  daemon.NewThrottle(log),
		slots:     make(chan struct{}, maxStreams),

		multiplexes: !cfg.Dial.Plain && !cfg.Dial.NoMultiplex,
	}
	for stream, addr := range map[dial.Stream]string{dial.Request: cfg.Listen, dial.Publish: cfg.PublishListen} {
		d, err := newPausableListener(addr)
		if err != nil {
			r.closeListeners()
			return nil, fmt.Errorf("%w; see relay_listen and relay_publish_listen", err)
		}
		r.listeners[stream] = d
	}
	cfg.Dial.Veto = func(to netip.AddrPort) error {
		if reaches(to, r.Addr(dial.Request)) || reaches(to, r.Addr(dial.Publish)) {
			return errSelf
		}
		return nil
	}
	dialer := dial.New(cfg.Dial)
	for range cfg.Masters {
		r.pools = append(r.pools, dialer.NewPool())
	}
	r.minion.Store(new(""))
	return r, nil
}

// Succeed gives a relay that does not serve yet the unanswered requests of one that has stopped.
func (r *Relay) Succeed(old *Relay) {
	r.outbox = old.outbox
	r.minion.Store(old.minion.Load())
	r.atStraitMaster.Store(old.atStraitMaster.Load())
}

// Addr returns where the relay listens for one kind of stream.
func (r *Relay) Addr(s dial.Stream) netip.AddrPort {
	return r.listeners[s].addr
}

// Serve relays until ctx ends, and returns when every stream is closed.
func (r *Relay) Serve(ctx context.Context) {
	r.masterSession = newMasterSession(ctx, 0)
	r.log.Info("relaying", zap.Stringer("requests", r.Addr(dial.Request)), zap.Stringer("publishes", r.Addr(dial.Publish)))
	var wg sync.WaitGroup
	for stream := range r.listeners {
		wg.Go(func() { r.accept(ctx, stream, &wg) })
	}
	r.sendKept(ctx)
	r.closeListeners()
	wg.Wait()
	for _, pool := range r.pools {
		pool.Close()
	}
}

func (r *Relay) closeListeners() {
	for _, d := range r.listeners {
		d.close()
	}
}

func (r *Relay) accept(ctx context.Context, stream dial.Stream, wg *sync.WaitGroup) {
	for {
		local, err := r.listeners[stream].accept(ctx)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			r.throttle.Warn("accept", "cannot accept a connection", zap.Error(err))
			daemon.Sleep(ctx, retryPause)
			continue
		}
		if err := r.users.Check(local); err != nil {
			if !errors.Is(err, net.ErrClosed) { // a stock minion connects and hangs up, to try the address
				r.throttle.Warn("user", "refused a local connection; relay_users names who may connect", zap.Error(err))
			}
			_ = local.Close()
			continue
		}
		select {
		case r.slots <- struct{}{}:
			wg.Go(func() {
				r.carry(ctx, local, stream)
				_ = local.Close()
				<-r.slots
			})
		default:
			r.throttle.Warn("full", "refused a connection: too many are open", zap.Int("limit", maxStreams))
			_ = local.Close()
		}
	}
}

// carry takes one local connection to the master, until either is done.
func (r *Relay) carry(ctx context.Context, local *net.TCPConn, stream dial.Stream) {
	defer context.AfterFunc(ctx, func() { _ = local.Close() })()
	c := &client{TCPConn: local}
	var remote net.Conn
	var t *masterSession
	if !r.atStraitMaster.Load() {
		var gone bool
		if remote, t, gone = r.openOrHold(ctx, c, stream); gone {
			return
		}
	}
	if opened := time.Now(); stream == dial.Publish {
		c.beforeHangUp = sync.OnceFunc(func() {
			if time.Since(opened) > retryPause { // else the minion has yet to listen on it
				r.listeners[stream].pause()
			}
		})
	}
	if remote != nil && !isToMaster(remote) {
		r.carryBytes(c, remote, t, stream)
		return
	}
	if remote != nil {
		_ = remote.Close() // each message finds its own stream
	}
	if err := r.carryMessages(ctx, c); errors.Is(err, wire.ErrTransport) || errors.Is(err, wire.ErrTooLarge) {
		r.throttle.Warn("local", "closed a local connection", zap.Error(err))
	}
}

// carryMessages ends the client's transport at the relay.
func (r *Relay) carryMessages(ctx context.Context, c *client) error {
	peer, err := wire.Accept(c, fromMinion)
	if err != nil {
		return err
	}
	first, err := peer.Receive()
	if err != nil {
		return err
	}
	if !first.Subscribes {
		return r.carryRequests(ctx, c, peer, first)
	}
	r.carrySubscription(ctx, c, peer, first)
	return nil
}

// carryBytes joins a client to a peer that may be Salt's own master, whatever the two say.
func (r *Relay) carryBytes(c *client, remote net.Conn, t *masterSession, stream dial.Stream) {
	end := splice(t.ctx, c, remote)
	if t.ctx.Err() != nil {
		return
	}
	master := r.masters[t.master].Addr
	// A balancer that ends TLS accepts us even when the master behind it is dead.
	ignored := stream == dial.Request && end.byMaster && end.sent > 0 && end.received == 0
	if ignored && end.err == nil {
		end.err = errors.New("the connection was closed without an answer")
	}
	if end.err != nil {
		r.throttle.Warn("lost "+master, "lost a stream", zap.String("master", master), zap.String("stream", string(stream)), zap.Error(end.err))
	}
	switch {
	case ignored && len(r.masters) > 1:
		r.replace(t, (t.master+1)%len(r.masters))
	case end.err != nil && stream == dial.Publish:
		// Whatever broke this flow has likely taken the idle ones too.
		r.replace(t, t.master)
	}
}
