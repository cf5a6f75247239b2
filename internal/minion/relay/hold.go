package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"strait/internal/minion/dial"
)

// maxHeld bounds what a client may send while no master answers. A sign-in is 1 KiB, and comes every 5 s.
const maxHeld = 1 << 20

// openOrHold returns a stream to a master, or reports that the client has gone. It does neither if no master has ever
// answered and the first may be Strait's. The relay then reads the client's messages itself, and so can keep a return.
//
// Without a relay, a stock minion finds a master that is away by a refused connection, and keeps trying. It does not
// expect a connection that is accepted and then closed, which in the middle of its reconnect can leave it deaf for
// good. So the relay holds its clients through an outage, also one that it starts in, and looks merely slow.
func (r *Relay) openOrHold(ctx context.Context, c *client, stream dial.Stream) (remote net.Conn, t *masterSession, gone bool) {
	for retry := new(backoff); ; {
		if remote, t = r.open(ctx, stream, nil); remote != nil || r.multiplexes && !r.reached.Load() {
			return remote, t, false
		}
		if !c.hold(retry.next()) {
			return nil, nil, true
		}
	}
}

// A client is a local connection.
type client struct {
	*net.TCPConn
	held bytes.Buffer // what it sent while it was held
	left atomic.Bool  // it has ended the connection itself
	// beforeHangUp, if set, is called before the relay ends the connection.
	beforeHangUp func()
}

// hold waits, and reports whether the client is still there.
func (c *client) hold(d time.Duration) bool {
	if c.SetReadDeadline(time.Now().Add(d)) != nil {
		return false
	}
	_, err := c.held.ReadFrom(io.LimitReader(c.TCPConn, int64(maxHeld-c.held.Len())))
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}

func (c *client) Read(p []byte) (int, error) {
	if c.held.Len() > 0 {
		return c.held.Read(p)
	}
	n, err := c.TCPConn.Read(p)
	if err != nil {
		c.left.Store(true)
	}
	return n, err
}

// ShouldAskName implements wire.NameAsker. libzmq 4.3.4 would hang up 30 s after it has given its name.
func (*client) ShouldAskName(int) bool { return false }

func (c *client) CloseWrite() error {
	c.hangUp()
	return c.TCPConn.CloseWrite()
}

func (c *client) Close() error {
	c.hangUp()
	return c.TCPConn.Close()
}

func (c *client) hangUp() {
	if c.beforeHangUp != nil && !c.left.Load() {
		c.beforeHangUp()
	}
}
