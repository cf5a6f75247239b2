package master

import (
	"container/list"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"strait/internal/master/roster"
	"strait/internal/wire"
)

// slowestLink is the rate, in bytes a second, that a large frame must keep up beyond its frame_timeout.
const slowestLink = 16 << 10

// A conn is one connection from a minion, or from anyone.
type conn struct {
	server *Server
	raw    net.Conn
	port   string // the listener's key
	limits *Limits

	// These are set by greet.
	source, dialled netip.AddrPort // by the PROXY header, if there is one
	name            string         // from SNI, or else from the PROXY header
	tenant          *Tenant
	stream          net.Conn // raw, or TLS over it
	peer            wire.Peer
	secure          bool

	// These belong to serve.
	certificates []*x509.Certificate // the client's, until they have been looked at
	member       *roster.Member      // the last minion proven here
	hold         *hold               // of the request under way

	// These are the census's.
	place      *list.Element
	holdings   *holdings
	unverified int
}

func newConn(s *Server, raw net.Conn, port string) *conn {
	return &conn{
		server: s, raw: raw, stream: raw, port: port, limits: &s.Config().Limits,
		source: addrPort(raw.RemoteAddr()), dialled: addrPort(raw.LocalAddr()),
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// close ends the connection at once. TLS's parting message is left out, since writing it could block.
func (c *conn) close() { _ = c.raw.Close() }

// serve is the life of a connection. Whatever ends it ends this one alone.
func (c *conn) serve() {
	defer c.server.census.leave(c)
	defer c.close()
	defer func() {
		if cause := recover(); cause != nil {
			c.server.logPanic(cause)
		}
	}()
	err := c.greet()
	if err == nil {
		err = c.converse()
	}
	c.report(err)
}

// converse answers requests, one at a time, until the connection ends or turns out to be a subscription.
func (c *conn) converse() error {
	c.tenant.activity.connections.Add(1)
	defer c.tenant.activity.connections.Add(-1)
	t, err := c.tenant.wake(c.server.ctx)
	if err != nil {
		return refuse(unavailable, "%w", err)
	}
	defer func() { t.seats.leave(c) }()
	defer c.vacate()
	defer context.AfterFunc(t.ctx, c.close)()
	for first := true; ; first = false {
		message, err := c.receive()
		switch {
		case err != nil:
			return err
		case message.Subscribes && first:
			return t.subscribe(c, message)
		case message.Subscribes:
			return refuse(badFrame, "a hello follows a request")
		case message.Envelope == nil:
			continue
		}
		t.touch()
		t.meter.requests.Add(1)
		reply, err := t.dispatch(c, message.Envelope)
		if err != nil {
			return err
		}
		if reply != nil {
			c.hold.keepFor(reply)
			if err := c.peer.Reply(message, reply); err != nil {
				return err
			}
		}
	}
}

// receive waits long for a message to begin, since minions open connections well before they use them, and then only
// briefly for the rest.
func (c *conn) receive() (wire.Message, error) {
	c.server.census.settle(c)
	c.vacate()
	c.readWithin(time.Duration(c.limits.IdleTimeout))
	if err := c.peer.Await(); err != nil {
		return wire.Message{}, errQuiet
	}
	c.readWithin(time.Duration(c.limits.FrameTimeout))
	message, err := c.peer.Receive()
	if _, named := errors.AsType[*refusal](err); err == nil || named {
		return message, err
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed):
		return message, errQuiet
	case errors.Is(err, os.ErrDeadlineExceeded):
		return message, refuse(tooSlow, "a frame did not arrive within frame_timeout, %v", c.limits.FrameTimeout)
	case errors.Is(err, wire.ErrTooLarge):
		return message, refuse(tooLarge, "%w", err)
	}
	return message, refuse(badFrame, "%w", err)
}

// grow is asked as a large frame arrives.
func (c *conn) grow(bytes int) error {
	c.readWithin(c.timeFor(bytes))
	return c.server.census.grow(c, bytes)
}

func (c *conn) timeFor(bytes int) time.Duration {
	return time.Duration(c.limits.FrameTimeout) + time.Duration(bytes/slowestLink)*time.Second
}

// readWithin sets the deadline for reads. That fails only on a closed connection, which the read will report.
func (c *conn) readWithin(d time.Duration) { _ = c.raw.SetReadDeadline(time.Now().Add(d)) }

func (c *conn) Read(p []byte) (int, error) { return c.stream.Read(p) }

// Write gives up on a peer that does not read.
func (c *conn) Write(p []byte) (int, error) {
	_ = c.raw.SetWriteDeadline(time.Now().Add(c.timeFor(len(p))))
	n, err := c.stream.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = refuse(notReading, "the peer has stopped reading")
	}
	return n, err
}
