package mux

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

var errPeerClosed = errors.New("the peer has closed the stream")

// A Stream is a [net.Conn] inside a session. What has arrived can be read even after the stream or the session has ended.
// Then Read returns [io.EOF] if the peer ended the stream, and otherwise an error that wraps [ErrLost].
type Stream struct {
	session *Session
	id      uint32
	kind    Kind
	writeMu sync.Mutex // held through a Write

	// The session's lock guards the rest.
	changed                     sync.Cond
	wake                        func() // while it is parked
	readDeadline, writeDeadline time.Time
	ticket                      []byte

	unread     queue
	peerCredit int // how much more the peer may send
	expected   int // see Expect

	unsent []byte // of the Write under way
	credit int    // how much more the peer will take

	queued, openDue, ticketDue, endDue bool
	ended, closed, released, closeSent bool
	peerEnded, peerClosed              bool
	answered                           bool // data has come since the last Write
}

// Kind returns what the client opened the stream for.
func (st *Stream) Kind() Kind { return st.kind }

// Ticket returns the last ticket that the server has sent on a client's stream, or else the one that the stream was
// opened with, or nil.
func (st *Stream) Ticket() []byte {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	return st.ticket
}

// SendTicket gives a server's client something to present when it opens a stream that continues this one. The ticket has
// from one to [MaxTicket] bytes, and the stream keeps it.
func (st *Stream) SendTicket(ticket []byte) {
	st.update(func() { st.ticket, st.ticketDue = ticket, true })
}

// Expect widens a server's window for the next n bytes, for which the caller answers. So a large upload is quick on a
// long link, and yet a client that is not expected can make the server hold little.
func (st *Stream) Expect(n int) { st.update(func() { st.expected = n }) }

// update makes a change, and tells the writer and whoever waits.
func (st *Stream) update(change func()) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	change()
	st.session.schedule(st)
	st.notify()
}

func (st *Stream) notify() {
	st.changed.Broadcast()
	if wake := st.wake; wake != nil && (st.unread.size > 0 || st.readError() != nil) {
		st.wake = nil
		wake()
	}
}

// Park has wake called once, when a Read would not wait; that may be before Park returns. Wake must neither wait nor
// call the session.
func (st *Stream) Park(wake func()) { st.update(func() { st.wake = wake }) }

// HungUp reports whether either end has ended the stream, even if what the peer sent before is still unread.
func (st *Stream) HungUp() bool {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	return st.readError() != nil
}

func (st *Stream) readError() error {
	switch {
	case st.closed:
		return net.ErrClosed
	case st.peerEnded:
		return io.EOF
	}
	return st.session.err
}

func (st *Stream) writeError() error {
	switch {
	case st.closed:
		return net.ErrClosed
	case st.peerClosed:
		return errPeerClosed
	}
	return st.session.err
}

func (st *Stream) Read(p []byte) (int, error) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	for st.unread.size == 0 {
		if err := st.readError(); err != nil {
			return 0, err
		}
		if err := st.waitUntil(st.readDeadline); err != nil {
			return 0, err
		}
	}
	n := st.unread.read(p)
	st.expected = max(0, st.expected-n)
	st.session.schedule(st)
	return n, nil
}

// Write returns when all of p is on its way.
func (st *Stream) Write(p []byte) (n int, err error) {
	st.writeMu.Lock()
	defer st.writeMu.Unlock()
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.ended {
		return 0, net.ErrClosed
	}
	st.unsent, st.answered = p, false
	if st.canWriteNow() {
		st.session.writeNow(st)
	} else {
		st.session.schedule(st)
	}
	for len(st.unsent) > 0 && err == nil {
		if err = st.writeError(); err == nil {
			err = st.waitUntil(st.writeDeadline)
		}
	}
	n, st.unsent = len(p)-len(st.unsent), nil
	st.session.schedule(st) // an end may have waited for it
	return n, err
}

// waitUntil waits for a change, or for a deadline unless that is zero.
func (st *Stream) waitUntil(deadline time.Time) error {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return os.ErrDeadlineExceeded
		}
		defer time.AfterFunc(left, func() { st.update(func() {}) }).Stop()
	}
	st.changed.Wait()
	return nil
}

// CloseWrite tells the peer that no more data follows. The stream can still be read.
func (st *Stream) CloseWrite() error {
	st.update(func() { st.endDue, st.ended = st.endDue || !st.ended, true })
	return nil
}

// Close ends the stream, and drops what is unread. It does not wait, and is safe to call twice.
func (st *Stream) Close() error {
	st.update(func() { st.closed, st.unread = true, queue{} })
	return nil
}

// Release is Close for a stream that the peer knows to be finished. The close frame waits for the session's next write.
func (st *Stream) Release() {
	st.update(func() { st.closed, st.released, st.unread = true, true, queue{} })
}

// SetDeadline implements [net.Conn]. A deadline ends only waiting: what has arrived can still be read.
func (st *Stream) SetDeadline(t time.Time) error {
	st.update(func() { st.readDeadline, st.writeDeadline = t, t })
	return nil
}

// SetReadDeadline implements [net.Conn].
func (st *Stream) SetReadDeadline(t time.Time) error {
	st.update(func() { st.readDeadline = t })
	return nil
}

// SetWriteDeadline implements [net.Conn].
func (st *Stream) SetWriteDeadline(t time.Time) error {
	st.update(func() { st.writeDeadline = t })
	return nil
}

// LocalAddr returns the connection's.
func (st *Stream) LocalAddr() net.Addr { return st.session.conn.LocalAddr() }

// RemoteAddr returns the connection's.
func (st *Stream) RemoteAddr() net.Addr { return st.session.conn.RemoteAddr() }
