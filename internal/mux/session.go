// Package mux carries many streams in one connection, each with its own flow control. It is the protocol that the ALPN
// value strait-mux names, which docs/multiplexing.md describes.
//
//	client := mux.Client(conn, 30*time.Second)
//	stream, err := client.Open(mux.Request, nil) // a net.Conn
//
//	server := mux.Server(conn, mux.Edge, func(stream *mux.Stream) { go serve(stream) })
//	err := server.Run()
//
// A server's session has no goroutine or buffer while it is idle, if its owner reads the connection itself and calls
// [Session.Feed] in place of Run. Only clients open streams. The package knows nothing of what they carry.
package mux

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

// A Kind says which of a master's two ports a stream is for.
type Kind byte

// The kinds of stream.
const (
	Request Kind = iota
	Publish
)

// A Role says what a server does with its streams.
type Role byte

// The roles of a server.
const (
	Edge   Role = iota // passes each on, in a connection of its own, to a master that may be Salt's
	Master             // serves them itself, and gives tickets
)

var (
	// ErrLost is wrapped, beside the cause, by the errors of a stream whose session has ended.
	ErrLost = errors.New("the connection was lost")
	// ErrSilent ends a client's session when a ping has no answer.
	ErrSilent = errors.New("the server does not answer pings: the flow was dropped on the way")
	// ErrFull means that a further stream needs another connection.
	ErrFull = errors.New("the connection has as many streams as it may")
	// ErrGoingAway means that the server takes no further stream on this connection.
	ErrGoingAway = errors.New("the server is going away")
)

// A Conn is what a session needs of its connection. Close must end a Read or a Write that waits.
type Conn interface {
	Read(p []byte) (int, error)
	Write(p []byte) (int, error)
	Close() error
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

// A Session is one end of a connection. It is safe for concurrent use, except that only one goroutine may feed it.
type Session struct {
	conn   Conn
	accept func(*Stream) // nil in a client
	input  parser        // belongs to Feed

	mu      sync.Mutex // guards the streams' fields too
	streams []*Stream
	lastID  uint32
	err     error

	// What is to be written.
	due                                   []*Stream // in the order of their turns
	helloDue, pingDue, pongDue, goAwayDue bool
	delay                                 *time.Timer // starts flush for close frames that can wait
	writing                               bool        // a goroutine runs flush or writeNow
	wanted                                bool        // startWriting was called meanwhile

	role        Role // the server's
	redialAfter time.Duration
	*client
}

// client is the part of a session that a server lacks.
type client struct {
	greeting, done, goingAway chan struct{}
	greeted, goneAway         bool

	pingAfter time.Duration
	watch     *time.Timer
	heard     time.Time
	pinged    bool // since then
}

// Client starts a client's session, which reads conn until it ends. It sends a ping when the server has been silent for
// pingAfter, and ends with [ErrSilent] after as long again.
func Client(conn Conn, pingAfter time.Duration) *Session {
	s := &Session{conn: conn, client: &client{
		greeting: make(chan struct{}), done: make(chan struct{}), goingAway: make(chan struct{}),
		pingAfter: pingAfter, heard: time.Now(),
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watch = time.AfterFunc(pingAfter, s.checkSilence)
	go s.Run() //nolint:errcheck // Err has it
	return s
}

// Server returns a server's session, which needs [Session.Run] or [Session.Feed]. Those call accept for each new stream,
// so it must not wait. Each stream must be closed.
func Server(conn Conn, role Role, accept func(*Stream)) *Session {
	s := &Session{conn: conn, accept: accept, role: role, helloDue: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startWriting()
	return s
}

// Role waits for the first frame of a client's server, and returns what that says it is.
func (s *Session) Role(ctx context.Context) (Role, error) {
	select {
	case <-s.greeting:
		return s.role, nil
	case <-s.done:
		return 0, s.Err()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *Session) isClient() bool { return s.client != nil }

// Open starts a client's stream, which must be closed. It does not wait for the server. The ticket is nil, or what
// [Stream.Ticket] gave for a stream that this one continues.
func (s *Session) Open(kind Kind, ticket []byte) (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(ticket) > MaxTicket:
		return nil, fmt.Errorf("a ticket has %d bytes, and the limit is %d", len(ticket), MaxTicket)
	case s.err != nil:
		return nil, s.err
	case s.goneAway:
		return nil, ErrGoingAway
	case len(s.streams) == MaxStreams, s.lastID == math.MaxUint32:
		return nil, ErrFull
	}
	st := s.addStream(s.lastID+1, kind, ticket)
	st.openDue = true
	s.schedule(st)
	return st, nil
}

func (s *Session) addStream(id uint32, kind Kind, ticket []byte) *Stream {
	st := &Stream{session: s, id: id, kind: kind, credit: downloadWindow, peerCredit: uploadWindow}
	if s.isClient() {
		st.credit, st.peerCredit = uploadWindow, downloadWindow
	}
	if len(ticket) > 0 {
		st.ticket = slices.Clone(ticket)
	}
	st.changed.L = &s.mu
	s.streams, s.lastID = append(s.streams, st), id
	return st
}

// forgetIfClosed frees a stream's place once both ends have said that it is closed.
func (s *Session) forgetIfClosed(st *Stream) {
	if st.closeSent && st.peerClosed {
		s.streams = slices.DeleteFunc(s.streams, func(other *Stream) bool { return other == st })
	}
}

// Beat sends a pong that nobody asked for. It keeps the way open and the client from pinging, and has no answer.
func (s *Session) Beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pongDue = true
	s.startWriting()
}

func (s *Session) checkSilence() {
	s.mu.Lock()
	dead := s.pinged
	switch left := s.pingAfter - time.Since(s.heard); {
	case dead, s.err != nil:
	case left > 0:
		s.watch.Reset(left)
	default:
		s.pinged, s.pingDue = true, true
		s.startWriting()
		s.watch.Reset(s.pingAfter)
	}
	s.mu.Unlock()
	if dead {
		s.fail(ErrSilent)
	}
}

// Done returns a channel that is closed when a client's session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err returns why the session has ended, which wraps [ErrLost], or nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends the session and its connection at once. It is safe to call twice.
func (s *Session) Close() error {
	s.fail(net.ErrClosed)
	return nil
}

// fail ends the session, unless it has ended.
func (s *Session) fail(cause error) {
	s.mu.Lock()
	if s.err != nil {
		s.mu.Unlock()
		return
	}
	s.err = &lostError{cause}
	for _, st := range s.streams {
		st.notify()
	}
	s.streams, s.due = nil, nil
	if s.isClient() {
		s.watch.Stop()
		close(s.done)
	}
	s.mu.Unlock()
	_ = s.conn.Close() // the cause says more
}

// A lostError never passes for io.EOF, which is the orderly end of a stream.
type lostError struct{ cause error }

func (e *lostError) Error() string   { return ErrLost.Error() + ": " + e.cause.Error() }
func (e *lostError) Unwrap() []error { return []error{ErrLost, e.cause} }
