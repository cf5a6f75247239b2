package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"strait/internal/parking"
)

// linger is how long a socket waits for more of a large transfer before it is
// idle. Parking at each gap would drop and remake the buffers of crypto/tls.
const linger = 20 * time.Millisecond

// A conn is a socket outside the event loops, as a [net.Conn] and a [Parker].
// Package net would copy the descriptor and set its options again, and has no
// read that does not wait.
type conn struct {
	*os.File
	raw  syscall.RawConn
	spot *parking.Spot

	// These belong to the reader.
	wake    func()
	burst   int  // bytes read since it last parked
	parks   bool // reads do not wait
	drained bool // a read would most likely find nothing
}

// newConn takes fd, which must be non-blocking.
func newConn(fd int32, lot *parking.Lot) *conn {
	c := &conn{File: os.NewFile(uintptr(fd), "socket")}
	c.raw, _ = c.File.SyscallConn() // fails only for a nil file
	c.spot = lot.Reserve(c, func() { c.wake() })
	return c
}

// SyscallConn implements [syscall.Conn].
func (c *conn) SyscallConn() (syscall.RawConn, error) { return c.raw, nil }

func (c *conn) stopWaiting() { c.parks = true }

// Park implements [Parker]. The lot reports bytes that are there already, so
// nothing is lost where drained was wrong.
func (c *conn) Park(wake func()) bool {
	c.wake, c.burst, c.parks, c.drained = wake, 0, true, false
	if c.spot.Park() {
		return true
	}
	c.parks = false
	return false
}

func (c *conn) Read(b []byte) (int, error) {
	switch {
	case len(b) == 0:
		return 0, nil
	case !c.parks:
		return c.read(b, true)
	case c.burst >= busyRead:
		return c.readLingering(b)
	case c.drained:
		return 0, ErrIdle
	}
	n, err := c.read(b, false)
	c.burst, c.drained = c.burst+n, n < len(b)
	return n, err
}

func (c *conn) readLingering(b []byte) (int, error) {
	n, err := c.read(b, false)
	if errors.Is(err, ErrIdle) {
		_ = c.SetReadDeadline(time.Now().Add(linger))
		n, err = c.read(b, true)
		_ = c.SetReadDeadline(time.Time{})
		c.burst = n // small messages must not keep it lingering
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, ErrIdle
	}
	return n, err
}

func (c *conn) read(b []byte, wait bool) (n int, err error) {
	waitErr := c.raw.Read(func(fd uintptr) (done bool) {
		n, err = receive(int32(fd), b)
		return !wait || !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitError(waitErr)
	case errors.Is(err, unix.EAGAIN):
		return 0, ErrIdle
	case err == nil && n == 0:
		return 0, io.EOF
	}
	return n, os.NewSyscallError("read", err)
}

func (c *conn) Write(b []byte) (sent int, err error) {
	waitErr := c.raw.Write(func(fd uintptr) (done bool) {
		for err = nil; sent < len(b) && err == nil; {
			var n int
			n, err = send(int32(fd), b[sent:])
			sent += n
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return sent, waitError(waitErr)
	}
	return sent, os.NewSyscallError("write", err)
}

// waitError says why a wait has ended, as package net would.
func waitError(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return os.ErrDeadlineExceeded
	}
	return net.ErrClosed
}

// CloseWrite sends a FIN.
func (c *conn) CloseWrite() error {
	return c.raw.Control(func(fd uintptr) { shutdown(int32(fd)) })
}

// Close wakes the connection, if it is parked.
func (c *conn) Close() error {
	defer c.spot.Wake()
	return c.File.Close()
}

func (c *conn) LocalAddr() net.Addr  { return c.address(unix.SYS_GETSOCKNAME) }
func (c *conn) RemoteAddr() net.Addr { return c.address(unix.SYS_GETPEERNAME) }

// address returns the zero address once the socket is dead.
func (c *conn) address(trap uintptr) net.Addr {
	var addr sockaddr
	_ = c.raw.Control(func(fd uintptr) { _ = addr.ask(trap, int32(fd)) })
	return net.TCPAddrFromAddrPort(addr.get())
}

// dialParker is [Dial] for a connection that parks in lot, if there is one.
func dialParker(ctx context.Context, target Target, t *Timeouts, lot *parking.Lot) (net.Conn, error) {
	if lot == nil {
		return Dial(ctx, target, t)
	}
	fd, err := connect(target, false)
	if err != nil {
		return nil, err
	}
	c := newConn(fd, lot)
	if err = keepAlive(fd, t); err == nil && !isConnected(fd) {
		err = c.awaitConnected(ctx, t.Dial)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) awaitConnected(ctx context.Context, timeout time.Duration) (err error) {
	_ = c.SetWriteDeadline(time.Now().Add(timeout))
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	waitErr := c.raw.Write(func(fd uintptr) (done bool) {
		err = socketError(int32(fd))
		return err != nil || isConnected(int32(fd))
	})
	if errors.Is(waitErr, os.ErrDeadlineExceeded) {
		err = unix.ETIMEDOUT
	} else if waitErr != nil {
		return ErrStopped
	}
	_ = c.SetWriteDeadline(time.Time{})
	return os.NewSyscallError("connect", err)
}
