package dial

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"strait/internal/mux"
)

// redialSpread is the most that a lost connection is left alone. A fleet loses its master together.
const redialSpread = time.Second

// A Pool opens the streams to one master. If the peer takes strait-mux they share one connection, which stays open
// until Close. Otherwise each has a connection of its own. It is safe for concurrent use.
type Pool struct {
	dialer *Dialer

	mu        sync.Mutex
	endpoints map[endpoint]*connections
}

// An endpoint is what [Master.Endpoint] returns. Usually both kinds of stream have the same.
type endpoint struct{ addr, name string }

// connections are those to one endpoint.
type connections struct {
	sessions  []*session // more than one only while one is full or going away
	attempt   *attempt   // the dial under way, which others wait for
	separate  bool       // the last peer did not take strait-mux, so dials need not wait for each other
	notBefore time.Time  // of the next dial
}

type session struct {
	*mux.Session
	role        mux.Role
	certificate time.Time // see certificateTime
	retired     bool      // it takes no more streams
}

// An attempt is a dial that goes on even if whoever began it leaves, since others may need it.
type attempt struct {
	alone  bool // nobody else waits for it
	cancel context.CancelFunc
	done   chan struct{} // closed once err is set
	err    error
}

// A Shared is a stream inside a shared connection.
type Shared struct {
	*mux.Stream
	session *session
}

// ToMaster reports whether a Strait master serves the stream, and not an edge that passes it on.
func (s *Shared) ToMaster() bool { return s.session.role == mux.Master }

// Interrupted reports whether the stream's connection has ended, or is about to.
func (s *Shared) Interrupted() bool {
	select {
	case <-s.session.GoingAway():
		return true
	default:
		return s.session.Err() != nil
	}
}

// NewPool returns a Pool that has no connection yet.
func (d *Dialer) NewPool() *Pool { return &Pool{dialer: d, endpoints: map[endpoint]*connections{}} }

// Dial is [Pool.Open] with no ticket.
func (p *Pool) Dial(ctx context.Context, m Master, s Stream) (net.Conn, error) {
	return p.Open(ctx, m, s, nil)
}

// Open opens one stream, which is a [*Shared] or else what [Dialer.Dial] gives. The ticket is that of a shared stream
// which this one continues, or nil. After a shared connection has ended, Open waits for as long as the peer has asked.
func (p *Pool) Open(ctx context.Context, m Master, s Stream, ticket []byte) (net.Conn, error) {
	if cfg := &p.dialer.cfg; cfg.Plain || cfg.NoMultiplex {
		return p.dialer.Dial(ctx, m, s)
	}
	for ctx.Err() == nil {
		separate, renewed := make(chan net.Conn), p.dialer.certificateTime()
		p.mu.Lock()
		to := p.connectionsTo(m, s)
		to.dropStale(renewed)
		if stream := to.open(s, ticket); stream != nil {
			p.mu.Unlock()
			return stream, nil
		}
		if to.attempt == nil || to.attempt.alone {
			to.attempt = p.begin(ctx, to, m, s, separate)
		}
		a := to.attempt
		p.mu.Unlock()

		select {
		case conn := <-separate:
			return conn, nil
		case <-a.done:
			if a.err != nil {
				return nil, a.err
			}
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (p *Pool) connectionsTo(m Master, s Stream) *connections {
	var at endpoint
	at.addr, at.name = m.Endpoint(s)
	if p.endpoints[at] == nil {
		p.endpoints[at] = &connections{}
	}
	return p.endpoints[at]
}

// certificateTime returns when the client certificate was written, or zero if there is none.
func (d *Dialer) certificateTime() time.Time {
	info, err := os.Stat(d.cfg.CertFile)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// dropStale ends the sessions with a master that were opened with another client certificate. The master takes grains
// from that, and they expire with it.
func (c *connections) dropStale(certificate time.Time) {
	for _, s := range c.sessions {
		if !s.retired && s.role == mux.Master && !certificate.IsZero() && !certificate.Equal(s.certificate) {
			s.retired = true
			go s.Close() // which may wait for the network
		}
	}
}

// open returns nil if no session has room.
func (c *connections) open(s Stream, ticket []byte) *Shared {
	kind := mux.Request
	if s == Publish {
		kind = mux.Publish
	}
	c.sessions = slices.DeleteFunc(c.sessions, func(s *session) bool { return s.retired && s.Err() != nil })
	for _, session := range c.sessions {
		stream, err := session.Open(kind, ticket)
		if err == nil {
			return &Shared{stream, session}
		} else if !errors.Is(err, mux.ErrFull) {
			c.retire(session)
		}
	}
	return nil
}

func (c *connections) retire(s *session) {
	if s.retired {
		return
	}
	s.retired = true
	select {
	case <-s.GoingAway():
		c.notBefore = time.Now().Add(s.RedialAfter())
	case <-s.Done():
		c.notBefore = time.Now().Add(rand.N(redialSpread))
	default:
	}
}

// begin starts an attempt. A connection that cannot be shared goes to separate, unless the caller's context has ended.
func (p *Pool) begin(caller context.Context, to *connections, m Master, s Stream, separate chan<- net.Conn) *attempt {
	parent := caller
	if !to.separate {
		parent = context.WithoutCancel(caller)
	}
	ctx, cancel := context.WithCancel(parent)
	a, wait := &attempt{alone: to.separate, cancel: cancel, done: make(chan struct{})}, time.Until(to.notBefore)
	go func() {
		defer close(a.done)
		defer cancel()
		conn, shared, err := p.connect(ctx, m, s, wait)
		a.err = err
		p.finish(ctx, to, a, shared)
		if conn != nil {
			select {
			case separate <- conn:
			case <-caller.Done():
				_ = conn.Close()
			}
		}
	}()
	return a
}

// connect returns either a connection for one stream, or a session.
func (p *Pool) connect(ctx context.Context, m Master, s Stream, wait time.Duration) (net.Conn, *session, error) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	certificate := p.dialer.certificateTime()
	conn, multiplexed, err := p.dialer.dial(ctx, m, s, true)
	if !multiplexed {
		return conn, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.dialer.cfg.Timeout)
	defer cancel()
	shared := &session{Session: mux.Client(conn, pingEvery), certificate: certificate}
	if shared.role, err = shared.Role(ctx); err != nil {
		_ = shared.Close()
		addr, _ := m.Endpoint(s)
		return nil, nil, &Error{HopTLS, addr, err, "the server ended the connection after the handshake: its log says why"}
	}
	return nil, shared, nil
}

// finish notes the outcome of an attempt.
func (p *Pool) finish(ctx context.Context, to *connections, a *attempt, shared *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to.attempt == a {
		to.attempt = nil
	}
	// Several streams may have dialled a peer that has since learnt strait-mux. Only the first session is kept.
	surplus := a.alone && len(to.sessions) > 0
	if a.err == nil {
		to.separate = shared == nil
	}
	switch {
	case shared == nil:
	case ctx.Err() != nil || surplus:
		go shared.Close() // which may wait for the network
	default:
		to.sessions = append(to.sessions, shared)
	}
}

// Close ends the shared connections and their streams. The pool may be used again.
func (p *Pool) Close() {
	p.mu.Lock()
	var sessions []*session
	for _, to := range p.endpoints {
		if to.attempt != nil {
			to.attempt.cancel()
		}
		for _, s := range to.sessions {
			to.retire(s)
		}
		sessions, to.sessions = append(sessions, to.sessions...), nil
	}
	p.mu.Unlock()
	for _, s := range sessions {
		_ = s.Close()
	}
}
