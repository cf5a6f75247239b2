package relay

import (
	"crypto/tls"
	"net"
	"syscall"

	"strait/internal/parking"
)

// ErrIdle is what the Read of a [Parker] returns instead of waiting. It is a
// temporary [net.Error], so crypto/tls can read on after it, even amid a record.
var ErrIdle error = syscall.EAGAIN

// A Parker is a connection that needs no goroutine to wait for its peer.
type Parker interface {
	// Park follows [ErrIdle]. It has wake called once, when a Read may find
	// something or the connection is closed; that may be before Park returns.
	// Wake must not block. If Park reports false, reads wait from now on.
	Park(wake func()) bool
}

// A parkable is a socket whose reads wait until it is told otherwise.
type parkable interface {
	Parker
	stopWaiting()
}

// Parking returns secure, whose handshake must be complete, as a [Parker], if
// the socket under it came from an event loop.
func Parking(secure *tls.Conn, under net.Conn) net.Conn {
	socket, ok := under.(parkable)
	if !ok {
		return secure
	}
	socket.stopWaiting()
	return &parkedTLS{secure, socket}
}

type parkedTLS struct {
	*tls.Conn
	socket Parker
}

func (c *parkedTLS) Read(b []byte) (int, error) {
	parking.LendBuffer(c.Conn)
	return c.Conn.Read(b)
}

func (c *parkedTLS) Park(wake func()) bool {
	parking.ReleaseBuffers(c.Conn)
	return c.socket.Park(wake)
}
