package gateway

import (
	"container/list"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"strait/internal/attempts"
	"strait/internal/fleet/roster"
	"strait/internal/refusal"
	"strait/internal/spare"
	"strait/internal/tenant"
	"strait/internal/wire"
)

// errQuiet ends a connection that did nothing wrong.
var errQuiet = errors.New("the connection has ended")

// slowestLink is the rate, in bytes a second, that a large write must keep up beyond its frame_timeout.
const slowestLink = 16 << 10

// A conn is one connection from a minion, or from anyone; or it is one stream of a [carrier].
type conn struct {
	gateway *Gateway
	raw     net.Conn
	port    string // the listener's key
	limits  *Limits
	spot    spot
	carrier *carrier // if it is a stream

	serving atomic.Bool // from the start of a request to the end of its reply
	closed  atomic.Bool
	endWait atomic.Pointer[context.CancelCauseFunc] // while it waits for memory

	// These are set by greet.
	source, dialled netip.AddrPort // by the PROXY header, if there is one
	name            string         // from SNI, or else from the PROXY header
	tenant          *tenant.Tenant
	stream          net.Conn  // raw, or TLS over it
	peer            wire.Peer // nil in a carrier
	multiplexed     bool
	secure          bool
	clientCheck     *clientCheck // nil if no certificate was presented

	// These belong to serve.
	next              func() error        // the part of its life that runs now, or when it wakes
	cleanup           func()              // of a carrier or a subscription
	counted           bool                // as its tenant's
	idle              *time.Timer         // runs from a silence until the next message; a carrier or a subscription has none
	answered          bool                // since idle was last set
	received          int                 // messages
	begun             time.Time           // when the last of those began to arrive
	certificates      []*x509.Certificate // the client's, until they have been looked at
	boxer             wire.Boxer          // zero while it is parked
	done              bool                // the last request was a report, and seldom does another follow one
	member            *roster.Member      // the last minion proven here
	active            *tenant.Active
	reserved          reservations // for the request under way
	arriving, leaving *stallWatch  // while reserved memory is being read into, or written from

	// These are the connTable's.
	place    *list.Element
	atSource *sourceState
}

func newConn(g *Gateway, raw net.Conn, port string) *conn {
	c := &conn{
		gateway: g, raw: raw, stream: raw, port: port, limits: g.limits.Load(),
		source: addrPort(raw.RemoteAddr()), dialled: addrPort(raw.LocalAddr()),
	}
	c.next, c.spot = c.open, g.parking.Reserve(raw.(syscall.Conn), func() { go c.serve() })
	return c
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// Source returns the peer's address.
func (c *conn) Source() netip.Addr { return c.source.Addr() }

// Serving implements fleet.Conn.
func (c *conn) Serving() bool { return c.serving.Load() }

// HungUp implements turns.Caller.
func (c *conn) HungUp() bool {
	if stream := c.muxStream(); stream != nil {
		return stream.HungUp()
	}
	return hungUp(c.raw)
}

// Close ends the connection at once. TLS's parting message is left out, since writing it could block.
func (c *conn) Close() {
	if c.carrier != nil && c.active.Context().Err() != nil {
		c.carrier.conn.Close() // first, so that the relay keeps its minion's sockets
	}
	_ = c.raw.Close()
	c.closed.Store(true)
	if cancel := c.endWait.Load(); cancel != nil {
		(*cancel)(errQuiet)
	}
	c.spot.Wake()
}

// open is the first part of a connection's life. It finds the tenant, and goes on to the first message.
func (c *conn) open() error {
	if err := greet(c); err != nil {
		return err
	}
	c.begin()
	active, err := c.tenant.Activate(c.gateway.registry.Context)
	if err != nil {
		return refusal.New(refusal.Unavailable, "%w", err)
	}
	c.active = active
	c.gateway.conns.closeWithTenant(c)
	if c.multiplexed {
		return carry(c)
	}
	c.next = c.converse
	return c.next()
}

// begin counts the connection as its tenant's, until its end.
func (c *conn) begin() {
	c.tenant.Activity.Connections.Add(1)
	c.counted = true
	if !c.multiplexed {
		c.idle = time.AfterFunc(time.Duration(c.limits.IdleTimeout), c.Close)
	}
}

// converse answers requests, one at a time, until the connection falls idle, ends or turns out to be a subscription.
func (c *conn) converse() error {
	for {
		message, err := c.receive()
		if err == nil {
			err = screen(c, message)
		}
		switch {
		case err != nil:
			return err
		case message.Subscribes && c.received == 1:
			return subscribe(c, message)
		case message.Subscribes:
			return refusal.New(refusal.BadFrame, "a hello follows a request")
		case message.Envelope != nil:
			if err := answer(c, message); err != nil {
				return err
			}
		}
		c.reserved.release()
		c.answered = true
	}
}

func answer(c *conn, request wire.Message) error {
	defer c.serving.Store(false)
	c.tenant.Activity.CountRequest()
	reply, err := dispatch(c, request.Envelope)
	if err != nil || reply == nil {
		return err
	}
	if box, ok := reply.([]byte); ok {
		defer spare.Return(box)
	}
	isLast := c.done && request.MarkReport() && c.carrier != nil // dispatch sets done after a report
	if err := sendReply(c, request, reply); err != nil || !isLast {
		return err
	}
	c.muxStream().Release()
	return errQuiet
}

func sendReply(c *conn, request wire.Message, reply any) error {
	if c.reserved == (reservations{}) {
		return c.peer.Reply(request, reply)
	}
	c.reserved.releaseFrame()
	c.reserved.shrinkToReply(reply)
	c.leaving = watchForStall(c)
	err := c.peer.Reply(request, reply)
	stalled := c.leaving.stop()
	c.leaving = nil
	if stalled {
		return refusal.New(refusal.NotReading, "the peer stopped reading a large reply while others waited for its memory")
	}
	return err
}

// receive waits long for a message to begin, since minions open connections well before they use them, and then only
// briefly for the rest.
func (c *conn) receive() (wire.Message, error) {
	if err := c.await(c.peer.Await); errors.Is(err, errParked) {
		return wire.Message{}, err
	} else if err != nil {
		return wire.Message{}, errQuiet
	}
	c.idle.Stop()
	c.received++
	c.begun = time.Now()
	c.serving.Store(true)
	c.readWithin(time.Duration(c.limits.FrameTimeout))
	message, err := c.peer.Receive()
	stalled := c.arriving.stop()
	c.arriving = nil
	if stalled {
		return message, refusal.New(refusal.TooSlow, "a large frame stalled while others waited for its memory")
	}
	if err == nil || refusal.Of(err) != nil {
		return message, err
	}
	switch {
	case errors.Is(err, errQuiet), errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed):
		return message, errQuiet
	case errors.Is(err, os.ErrDeadlineExceeded):
		return message, refusal.New(refusal.TooSlow, "a frame did not arrive within frame_timeout, %v", c.limits.FrameTimeout)
	case errors.Is(err, wire.ErrTooLarge):
		return message, refusal.New(refusal.TooLarge, "%w", err)
	}
	return message, refusal.New(refusal.BadFrame, "%w", err)
}

// admitBox is asked before a large box is read. The time that it waits does not count against the peer.
func (c *conn) admitBox(size int, start []byte) error {
	if err := reserveFrame(c, int64(size), start); err != nil {
		return err
	}
	if stream := c.muxStream(); stream != nil {
		stream.Expect(size)
	}
	c.readWithin(time.Duration(c.limits.FrameTimeout))
	c.arriving = watchForStall(c)
	return nil
}

// readWithin sets the deadline for reads. That fails only on a closed connection, which the read will report.
func (c *conn) readWithin(d time.Duration) { _ = c.raw.SetReadDeadline(time.Now().Add(d)) }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if c.arriving != nil && c.arriving.advance(n) {
		c.readWithin(time.Duration(c.limits.FrameTimeout))
	}
	return n, err
}

// Write gives up on a peer that does not read.
func (c *conn) Write(p []byte) (written int, err error) {
	if c.leaving == nil {
		return c.writeInTime(p)
	}
	for part := range slices.Chunk(p, progressStep) {
		n, err := c.writeInTime(part)
		if written += n; err != nil {
			return written, err
		}
		c.leaving.advance(n)
	}
	return written, nil
}

func (c *conn) writeInTime(p []byte) (int, error) {
	timeout := time.Duration(c.limits.FrameTimeout) + time.Duration(len(p)/slowestLink)*time.Second
	_ = c.raw.SetWriteDeadline(time.Now().Add(timeout))
	n, err := c.stream.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = refusal.New(refusal.NotReading, "the peer has stopped reading")
	}
	return n, err
}

// joinSession notes that the connection has carried a valid box of a minion's.
func (c *conn) joinSession(t *tenant.Handle, m *roster.Member) {
	if c.member == m {
		return
	}
	c.gateway.conns.markProven(c)
	c.leaveSession()
	c.member = m
	c.carrier.note(m)
	t.Fleet.Sessions.AddConn(c, m, t.Config.MaxStreamsPerMinion)
}

func (c *conn) leaveSession() {
	if c.member != nil {
		c.active.Handle().Fleet.Sessions.RemoveConn(c, c.member.ID)
	}
}

func (c *conn) attempt() attempts.Attempt {
	return attempts.Attempt{Source: c.source.String(), Name: c.name[:min(len(c.name), 255)], TLS: c.secure}
}

// Report tells of a refusal on this connection. Other errors are the ordinary ends of connections.
func (c *conn) Report(err error) {
	a := c.attempt()
	if c.member != nil {
		a.Minion = c.member.ID
	}
	c.log().Refused(a, err)
}

func (c *conn) log() *attempts.Log {
	if c.tenant == nil {
		return c.gateway.registry.Unrouted
	}
	return c.tenant.Log
}
