// Package relay carries a stock minion's connections to a master. It listens on
// two local ports, one for requests and one for publishes, and reads none of
// what passes, so Salt's tcp and ZeroMQ transports both work.
//
//	r, err := relay.Listen(relay.Config{
//		Listen: "127.0.0.1:0", PublishListen: "127.0.0.1:0",
//		Masters: []dial.Master{{Addr: edge, SNI: "acme.salt.example.com"}},
//		Dial:    dial.Config{Fingerprint: pin},
//	}, log)
//	go r.Serve(ctx) // the minion's master_port is r.Addr(dial.Request).Port()
//
// All streams go to one master at a time. When it fails they are all closed,
// so that the minion signs in and subscribes again at the next.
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
)

const (
	// maxStreams bounds the connections held for local clients. A minion needs a handful.
	maxStreams = 4096
	// retryPause holds a client after a failure. A stock minion redials at once,
	// and a fleet of them would otherwise hammer a master that is starting.
	retryPause = time.Second
	// halfClosedLimit is how long a stream may be idle once one side has finished.
	halfClosedLimit = time.Minute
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
	dialer    *dial.Dialer
	log       *zap.Logger
	throttle  *daemon.Throttle
	slots     chan struct{}
	reached   atomic.Bool // a master has answered at least once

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
		log:       log,
		throttle:  daemon.NewThrottle(log),
		slots:     make(chan struct{}, maxStreams),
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
	r.dialer = dial.New(cfg.Dial)
	return r, nil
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
	<-ctx.Done()
	r.closeListeners()
	wg.Wait()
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
			pause(ctx)
			continue
		}
		if err := r.users.Check(local); err != nil {
			r.throttle.Warn("user", "refused a local connection; relay_users names who may connect", zap.Error(err))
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
	c := &client{TCPConn: local}
	remote, t := r.openOrHold(ctx, c, stream)
	if remote == nil {
		return
	}
	if opened := time.Now(); stream == dial.Publish {
		c.beforeHangUp = sync.OnceFunc(func() {
			if time.Since(opened) > retryPause { // else the minion has yet to listen on it
				r.listeners[stream].pause()
			}
		})
	}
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
		r.replace(ctx, t, (t.master+1)%len(r.masters))
	case end.err != nil && stream == dial.Publish:
		// Whatever broke this flow has likely taken the idle ones too.
		r.replace(ctx, t, t.master)
	}
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryPause):
	}
}
