package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"strait/internal/minion/dial"
)

const (
	// maxHeld bounds what a client may send while no master answers. A sign-in is 1 KiB, and comes every 5 s.
	maxHeld = 1 << 20
	// maxHoldPause is the longest wait between two dials for a client that is held.
	maxHoldPause = 8 * time.Second
)

// openOrHold returns a stream to a master, or nil if the client is to be hung up on.
//
// Without a relay, a stock minion finds a master that is away by a refused connection, and keeps trying. It does not
// expect a connection that is accepted and then closed, which in the middle of its reconnect can leave it deaf for
// good. So once a master has been reached, the relay holds its clients through an outage, and looks merely slow.
func (r *Relay) openOrHold(ctx context.Context, client *heldConn, stream dial.Stream) (net.Conn, *term) {
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	for wait := retryPause; ; wait = min(2*wait, maxHoldPause) {
		if remote, t := r.open(ctx, stream); remote != nil {
			r.reached.Store(true)
			return remote, t
		}
		if !r.reached.Load() {
			pause(ctx)
			return nil, nil
		}
		if !client.hold(wait/2 + rand.N(wait/2)) {
			return nil, nil
		}
	}
}

// A heldConn is a client's connection, with what it has sent while it was held.
type heldConn struct {
	*net.TCPConn
	held bytes.Buffer
}

// hold waits, and reports whether the client is still there.
func (c *heldConn) hold(d time.Duration) bool {
	if c.SetReadDeadline(time.Now().Add(d)) != nil {
		return false
	}
	_, err := c.held.ReadFrom(io.LimitReader(c.TCPConn, int64(maxHeld-c.held.Len())))
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}

func (c *heldConn) Read(p []byte) (int, error) {
	if c.held.Len() > 0 {
		return c.held.Read(p)
	}
	return c.TCPConn.Read(p)
}
