package router

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"strait/internal/mux"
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
	mux   *mux.Session
	opens *rate.Limiter
	work  sync.WaitGroup

	mu      sync.Mutex
	streams int
}

// serveMux runs a carrier to its end.
func (s *session) serveMux(ctx context.Context, client net.Conn) {
	s.route = nil
	s.routePass.settle()
	// The streams end after the connection, so that the client does not take
	// a stop of the edge for a backend that has hung up.
	streamsCtx, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	c := &carrier{session: s, opens: rate.NewLimiter(openRate, mux.MaxStreams)}
	c.mux = mux.Server(client, mux.Edge, func(stream *mux.Stream) {
		c.work.Go(func() { c.serveStream(streamsCtx, stream) })
	})
	defer s.router.held.addMux(c.mux)()
	defer context.AfterFunc(ctx, func() { _ = c.mux.Close() })()
	if err := c.mux.Run(); errors.Is(err, mux.ErrProtocol) {
		s.refuse(badFrame, err)
	}
	endStreams()
	c.work.Wait()
	s.End(0, 0, nil)
}

func (c *carrier) serveStream(ctx context.Context, stream *mux.Stream) {
	defer stream.Close()
	if c.opens.Wait(ctx) != nil {
		return
	}
	c.countStreams(+1)
	defer c.countStreams(-1)
	s := &session{
		router: c.router, port: c.port, client: c.client, local: c.local, name: c.name, account: c.account,
		started: time.Since(epoch), publish: stream.Kind() == mux.Publish,
	}
	t := s.router.table.Load()
	r := c.routeIn(t)
	if r == nil || r.account != c.account || !r.multiplexes() {
		s.refuse(routeChanged, nil)
		c.mux.GoAway(0)
		return
	}
	if why := s.edgePass.enter(&s.router.gate, s.client.Addr()); why != admitted {
		s.refuse(why, nil)
		return
	}
	if s.follow(r).Action == relay.Refuse {
		s.End(0, 0, nil)
		return
	}
	s.edgePass.settle()
	relay.Join(ctx, &widening{Stream: stream}, s, t.timeouts, s.header(), 0)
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

// widening is a stream whose window grows once its backend has taken some of it.
type widening struct {
	*mux.Stream
	read int
}

func (w *widening) Read(p []byte) (int, error) {
	if w.read >= uploadAfter {
		w.Expect(uploadWindow)
	}
	n, err := w.Stream.Read(p)
	w.read = min(w.read+n, uploadAfter)
	return n, err
}
