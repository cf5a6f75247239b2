package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

// shutFor is shorter than the second that a stock minion waits after a refused connection.
const shutFor = 750 * time.Millisecond

// A door is a listener that can refuse connections for a moment.
//
// When its publish stream ends, a stock minion redials at once, and at the same time starts to throw that channel away.
// A master that has died refuses the redial. If instead it succeeds, 3007.17 may spin for ever. So the relay shuts its
// publish door before it passes on the end of a stream.
type door struct {
	addr netip.AddrPort

	mu       sync.Mutex
	listener *net.TCPListener // closed while the door is shut
	closed   bool             // for good
}

func openDoor(address string) (*door, error) {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &door{addr: ln.Addr().(*net.TCPAddr).AddrPort(), listener: ln.(*net.TCPListener)}, nil
}

// accept is for one goroutine. It returns net.ErrClosed only after close.
func (d *door) accept(ctx context.Context) (*net.TCPConn, error) {
	for {
		conn, err := d.listener.AcceptTCP()
		if !errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(shutFor):
		}
		if err := d.reopen(); err != nil {
			return nil, err
		}
	}
}

func (d *door) reopen() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return net.ErrClosed
	}
	ln, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(d.addr))
	if err == nil {
		d.listener = ln
	}
	return err
}

func (d *door) shut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.listener.Close() // it may be shut already
}

func (d *door) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	_ = d.listener.Close()
}
