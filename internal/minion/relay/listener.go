package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

// pauseDuration is shorter than the second that a stock minion waits after a refused connection.
const pauseDuration = 750 * time.Millisecond

// A pausableListener is a listener that can refuse connections for a moment.
//
// When its publish stream ends, a stock minion redials at once, and at the same time starts to throw that channel away.
// A master that has died refuses the redial. If instead it succeeds, 3007.17 may spin for ever. So the relay pauses its
// publish listener before it passes on the end of a stream.
type pausableListener struct {
	addr netip.AddrPort

	mu       sync.Mutex
	listener *net.TCPListener // closed while it is paused
	closed   bool             // for good
}

func newPausableListener(address string) (*pausableListener, error) {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &pausableListener{addr: ln.Addr().(*net.TCPAddr).AddrPort(), listener: ln.(*net.TCPListener)}, nil
}

// accept is for one goroutine. It returns net.ErrClosed only after close.
func (l *pausableListener) accept(ctx context.Context) (*net.TCPConn, error) {
	for {
		conn, err := l.listener.AcceptTCP()
		if !errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pauseDuration):
		}
		if err := l.reopen(); err != nil {
			return nil, err
		}
	}
}

func (l *pausableListener) reopen() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	ln, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(l.addr))
	if err == nil {
		l.listener = ln
	}
	return err
}

func (l *pausableListener) pause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.listener.Close() // it may be paused already
}

func (l *pausableListener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_ = l.listener.Close()
}
