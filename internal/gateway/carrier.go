package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"strait/internal/fleet/roster"
	"strait/internal/mux"
	"strait/internal/refusal"
	"strait/internal/spare"
)

const (
	// keepMinions is how many of a carrier's minions are remembered. A machine seldom has more than one.
	keepMinions = 16
	// carrierBuffer is what a carrier reads at a time, while it is not parked.
	carrierBuffer = 4 << 10

	// dismissTimeout is how long a stopping master waits for the requests under way.
	dismissTimeout = time.Second
)

// A carrier is a connection that has chosen strait-mux. Each of its streams is served as a conn of its own, with the
// carrier's tenant, address and certificate. It proves nobody's identity.
type carrier struct {
	conn    *conn
	session *mux.Session

	// These are the connTable's.
	streams int
	unused  *time.Timer // runs while there are none

	mu      sync.Mutex
	minions []*roster.Member // that have signed in or been proven here, newest first; the slice is never changed
	feeding bool
	woken   *conn // while feeding
}

// carry makes a carrier of a connection whose tenant is active.
func carry(c *conn) error {
	mux.LimitUnsent(c.raw)
	k := &carrier{conn: c}
	k.session = mux.Server(carrierConn{c}, mux.Master, k.accept)
	c.gateway.conns.addCarrier(k)
	c.cleanup = func() { _ = k.session.Close() }
	c.next = k.pump
	return c.next()
}

// setUnused closes the carrier after idle_timeout, unless it is called again with false.
func (k *carrier) setUnused(unused bool) {
	if k.unused != nil {
		k.unused.Stop()
		k.unused = nil
	}
	if unused {
		k.unused = time.AfterFunc(time.Duration(k.conn.limits.IdleTimeout), k.conn.Close)
	}
}

// pump passes what arrives on to the streams. It waits for none of them, so it parks as soon as it has read all there is.
// Its goroutine then serves one of the streams that it woke: to start another would wake a second thread, which in a state
// run costs more than the request.
func (k *carrier) pump() error {
	var woken *conn
	handOver := func() {
		if woken != nil {
			go woken.serve()
			woken = nil
		}
	}
	defer handOver()

	c, buffer, drained := k.conn, spare.Take(carrierBuffer)[:carrierBuffer], false
	read := func() error {
		if drained { // and yet not parked, so this read will wait
			handOver()
		}
		n, err := c.stream.Read(buffer)
		drained = errors.Is(err, os.ErrDeadlineExceeded)
		next, errFeed := k.feed(buffer[:n])
		if next != nil {
			handOver()
			woken = next
		}
		return cmp.Or(errFeed, err)
	}
	err := c.await(read)
	for err == nil {
		c.done = true // so the next read does not wait
		err = c.await(read)
	}
	spare.Return(buffer)

	switch {
	case errors.Is(err, errParked):
		if stream := woken; stream != nil {
			woken = nil
			stream.serve()
		}
		return err
	case errors.Is(err, mux.ErrProtocol):
		return refusal.New(refusal.BadFrame, "%w", err)
	}
	return cmp.Or(k.session.Err(), errQuiet) // a write may have found that the peer does not read
}

// feed gives the session what has arrived, and holds back the first stream that wakes meanwhile.
func (k *carrier) feed(arrived []byte) (woken *conn, err error) {
	k.mu.Lock()
	k.feeding = true
	k.mu.Unlock()
	err = k.session.Feed(arrived)
	k.mu.Lock()
	defer k.mu.Unlock()
	woken, k.woken, k.feeding = k.woken, nil, false
	return woken, err
}

// wake has a parked stream served.
func (k *carrier) wake(stream *conn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.feeding && k.woken == nil {
		k.woken = stream
	} else {
		go stream.serve()
	}
}

// accept admits a stream as if it were a new connection, and parks it until its first byte.
func (k *carrier) accept(stream *mux.Stream) {
	outer, g := k.conn, k.conn.gateway
	c := &conn{
		gateway: g, raw: stream, stream: stream, port: outer.port, limits: g.limits.Load(), carrier: k,
		source: outer.source, dialled: outer.dialled, name: outer.name, tenant: outer.tenant, active: outer.active,
		secure: true, clientCheck: outer.clientCheck, certificates: outer.certificates,
	}
	c.next, c.spot = c.openStream, streamSpot{c}
	if g.registry.Routing().Choose(c.port, c.name) != c.tenant { // after a reload
		outer.Close()
		return
	}
	if err := g.conns.admit(c, c.limits.MaxConnections); err != nil {
		c.Report(err)
		c.Close()
		return
	}
	g.registry.Tasks.Add(1)
	if err := g.conns.addSource(c); err != nil {
		c.Report(err)
		c.end()
		return
	}
	c.begin()
	c.spot.Park()
}

func (c *conn) openStream() error {
	if err := chooseTransport(c); err != nil {
		return err
	}
	c.next = c.converse
	return c.next()
}

// muxStream returns the stream that a conn is, or nil if it is a connection.
func (c *conn) muxStream() *mux.Stream {
	stream, _ := c.raw.(*mux.Stream)
	return stream
}

// A streamSpot parks a stream, which its carrier wakes.
type streamSpot struct{ conn *conn }

func (s streamSpot) Park() bool {
	s.conn.muxStream().Park(func() { s.conn.carrier.wake(s.conn) })
	return true
}

// Wake has nothing to do, since a stream wakes when it is closed.
func (streamSpot) Wake() {}

// carrierConn is a carrier's connection as its session sees it.
type carrierConn struct{ *conn }

func (c carrierConn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.dialled) }
func (c carrierConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.source) }

func (c carrierConn) Close() error {
	c.conn.Close()
	return nil
}

// Minions implements challenge.Connection.
func (k *carrier) Minions() []*roster.Member {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.minions
}

// note remembers a minion that has signed in or been proven on a carrier, which may be nil.
func (k *carrier) note(m *roster.Member) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.minions) == 0 || k.minions[0] != m {
		all := slices.Concat([]*roster.Member{m}, slices.DeleteFunc(slices.Clone(k.minions), func(other *roster.Member) bool { return other.ID == m.ID }))
		k.minions = all[:min(len(all), keepMinions)]
	}
}

// likelyMinion returns whose key to try first on a box that does not name its sender, or nil.
func (c *conn) likelyMinion() *roster.Member {
	if c.member == nil && c.carrier != nil {
		if minions := c.carrier.Minions(); len(minions) > 0 {
			return minions[0]
		}
	}
	return c.member
}

// Dismiss is the first step of a stop. It closes the ports, tells each relay when to connect again, and lets the relays'
// requests finish. It then closes their connections whole, since a relay passes the end of a single stream on to its minion.
func (g *Gateway) Dismiss() {
	g.Serve(nil)
	sessions, streams := g.conns.multiplexed()
	mux.GoAwayAll(sessions)
	ctx, cancel := context.WithTimeout(context.Background(), dismissTimeout)
	defer cancel()
	for _, c := range streams {
		for c.Serving() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
	for _, s := range sessions {
		s.AwaitWritten(ctx)
		_ = s.Close()
	}
}
