package router

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"strait/internal/mux"
	"strait/internal/spare"
	"strait/router/internal/relay"
)

// A client that has sent uploadAfter bytes on a stream gets a window of
// uploadWindow, so that a large upload is not slow on a long link.
const (
	uploadAfter  = 16 << 10
	uploadWindow = 256 << 10
)

// openRate is how many streams of one connection are served a second. Each
// costs a backend a connection, and its client only a few bytes.
const openRate = 200

// feedBuffer is what a connection borrows while it has frames to read.
const feedBuffer = 16 << 10

// multiplexes reports whether r takes many streams in one connection.
func (r *route) multiplexes() bool {
	if r.Multiplex != nil {
		return *r.Multiplex
	}
	return r.Terminate && len(r.PublishBackends) > 0 // which only a Salt master has
}

// A carrier is a connection that has chosen strait-mux. Each of its streams is
// admitted and relayed as a new connection of the same client would be. The
// carrier has a place in the gates only while no stream has.
type carrier struct {
	*session
	conn  net.Conn
	mux   *mux.Session
	opens *rate.Limiter
	work  sync.WaitGroup // its streams
	end   func()

	mu      sync.Mutex
	streams int
}

// serveMux starts a carrier, and may return before it ends and done is called.
func (s *session) serveMux(ctx context.Context, client net.Conn, done func()) {
	s.route = nil
	s.routePass.settle()
	// The streams end after the connection, so that the client does not take
	// a stop of the edge for a backend that has hung up.
	streamsCtx, endStreams := context.WithCancel(context.Background())
	c := &carrier{session: s, conn: client, opens: rate.NewLimiter(openRate, mux.MaxStreams)}
	c.mux = mux.Server(client, mux.Edge, func(stream *mux.Stream) {
		c.work.Add(1)
		go c.serveStream(streamsCtx, stream)
	})
	removeMux := s.router.held.addMux(c.mux)
	keep := context.AfterFunc(ctx, func() { _ = c.mux.Close() })
	c.end = func() {
		endStreams()
		c.work.Wait()
		s.End(0, 0, nil)
		keep()
		removeMux()
		done()
	}
	c.read()
}

// read feeds the session until the connection parks or ends.
func (c *carrier) read() {
	if parker, ok := c.conn.(relay.Parker); ok && c.feedUntilIdle() && parker.Park(func() { go c.read() }) {
		return
	}
	// If the connection has failed, Run finds that at once.
	if err := c.mux.Run(); errors.Is(err, mux.ErrProtocol) {
		c.refuse(badFrame, err)
	}
	c.end()
}

// feedUntilIdle reports false if the connection or the session has failed.
func (c *carrier) feedUntilIdle() bool {
	buffer := spare.Take(feedBuffer)[:feedBuffer]
	defer spare.Return(buffer)
	for {
		n, err := c.conn.Read(buffer)
		if err := cmp.Or(c.mux.Feed(buffer[:n]), err); err != nil {
			return errors.Is(err, relay.ErrIdle)
		}
	}
}

func (c *carrier) serveStream(ctx context.Context, stream *mux.Stream) {
	if c.opens.Wait(ctx) != nil {
		_ = stream.Close()
		c.work.Done()
		return
	}
	c.countStreams(+1)
	done := func() {
		c.countStreams(-1)
		_ = stream.Close()
		c.work.Done()
	}
	t := c.router.table.Load()
	if s := c.admit(t, stream.Kind()); s != nil {
		s.join(ctx, &muxStream{Stream: stream}, t, done)
	} else {
		done()
	}
}

// admit returns the session of a new stream, or nil if that is refused.
func (c *carrier) admit(t *table, kind mux.Kind) *session {
	s := &session{
		router: c.router, port: c.port, client: c.client, local: c.local, name: c.name, account: c.account,
		started: time.Since(epoch), publish: kind == mux.Publish,
	}
	r := c.routeIn(t)
	if r == nil || r.account != c.account || !r.multiplexes() {
		s.refuse(routeChanged, nil)
		c.mux.GoAway(0)
		return nil
	}
	if why := s.edgePass.enter(&s.router.gate, s.client.Addr()); why != admitted {
		s.refuse(why, nil)
		return nil
	}
	if s.follow(r).Action == relay.Refuse {
		s.End(0, 0, nil)
		return nil
	}
	s.edgePass.settle()
	return s
}

// routeIn returns the route that a new connection like c would get, or nil.
func (c *carrier) routeIn(t *table) *route {
	switch p := t.portByKey[c.port]; {
	case p == nil, c.tunnelled && t.cfg.Tunnel == nil:
		return nil
	case p.route != nil && !c.tunnelled:
		return p.route
	case c.name == "":
		return t.fallback
	}
	return t.lookup(c.name)
}

func (c *carrier) countStreams(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.edgePass.leave()
	c.routePass.leave()
	if c.streams += change; c.streams == 0 {
		c.edgePass.resume(&c.router.gate, c.client.Addr())
		c.routePass.resume(&c.account.gate, c.client.Addr())
		c.edgePass.settle()
		c.routePass.settle()
	}
}

// A muxStream is a [relay.Parker], whose window grows once its backend has
// taken some of it.
type muxStream struct {
	*mux.Stream
	read  int
	woken bool // so one Read will not wait
}

func (m *muxStream) Park(wake func()) bool {
	m.woken = true
	m.Stream.Park(wake)
	return true
}

func (m *muxStream) Read(p []byte) (int, error) {
	if m.read >= uploadAfter {
		m.Expect(uploadWindow)
	}
	if !m.woken {
		return 0, relay.ErrIdle
	}
	n, err := m.Stream.Read(p)
	m.read, m.woken = min(m.read+n, uploadAfter), false
	return n, err
}
