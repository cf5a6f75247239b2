package relay

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const noSocket = -1

// youth is how long a stream goes without keep-alive towards its backend. A
// request and its answer are over by then, and save four system calls.
const youth = 500 * time.Millisecond

type phase uint8

// A [Record] carries these numbers to the next release.
const (
	greeting phase = iota
	dialing
	relaying
	closed
)

// A stream is all that a loop keeps for a client and its backend.
type stream struct {
	client, backend end
	session         Session
	meter           *Meter
	err             error         // the first failure
	deadline        time.Duration // on the loop's clock; 0 for none
	timer           int32         // place in loop.timed
	phase           phase
}

// An end is one socket of a stream, and the bytes on their way out of it.
type end struct {
	stream  *stream
	pending []byte // while greeting, the backend's holds what the client has sent
	pipe    *pipe  // borrowed while it holds bytes; never together with pending
	read    uint64
	fd      int32
	serial  int32

	readable bool // a read may find something
	drain    bool // a FIN or an urgent mark is queued, so a short read proves nothing
	bulk     bool // the last read was large
	eof      bool // nothing more will be read
	blocked  bool // a write found no room, and none has been reported since
	wantRoom bool // epoll reports room; off until first needed, as most never block
	shut     bool // nothing more will be written
}

func (e *end) interest() uint32 {
	const always = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLET
	if e.wantRoom {
		return always | unix.EPOLLOUT
	}
	return always
}

func newStream(session Session) *stream {
	s := &stream{session: session}
	s.client = end{stream: s, fd: noSocket}
	s.backend = end{stream: s, fd: noSocket}
	return s
}

// open starts a stream for a client that has just been accepted.
func (l *loop) open(fd int32, session Session) {
	s := newStream(session)
	if err := l.watch(&s.client, fd); err != nil {
		l.close(s, err)
		return
	}
	l.setDeadline(s, l.engine.options.Timeouts().Greet)
	l.follow(s, session.Greet(nil))
}

// ready notes what epoll says of e, and moves its stream on.
func (l *loop) ready(e *end, events uint32) {
	const ending = unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLHUP | unix.EPOLLERR
	s := e.stream
	e.drain = e.drain || events&ending != 0
	e.readable = e.readable || events&(unix.EPOLLIN|ending) != 0
	e.blocked = e.blocked && events&unix.EPOLLOUT == 0
	var failed error
	if events&unix.EPOLLERR != 0 {
		failed = socketError(e.fd)
	}
	switch {
	case s.phase == relaying:
		if failed != nil {
			l.fail(e, failed)
		}
		l.relay(s)
	case s.phase == greeting:
		l.greet(s)
	case e == &s.client:
		if failed != nil {
			l.close(s, failed)
		}
	case failed != nil:
		l.dial(s, os.NewSyscallError("connect", failed))
	default:
		l.connected(s)
	}
}

// greet reads from the client until its session knows what to do with it.
func (l *loop) greet(s *stream) {
	for s.phase == greeting && s.client.readable {
		data, err := l.receive(&s.client)
		switch {
		case err != nil:
			l.close(s, err)
		case s.client.eof:
			l.close(s, io.EOF)
		case len(data) > 0:
			l.hold(&s.backend, data)
			l.follow(s, s.session.Greet(s.backend.pending))
		}
	}
}

func (l *loop) follow(s *stream, step Step) {
	switch step.Action {
	case Wait:
	case Refuse:
		if len(step.Send) > 0 {
			_, _ = send(s.client.fd, step.Send) // a courtesy: it is refused either way
		}
		l.close(s, nil)
	case Take:
		l.give(s, bytes.Clone(s.backend.pending[step.Skip:]))
	case Forward:
		s.client.read = uint64(len(s.backend.pending) - step.Skip)
		s.backend.pending = slices.Replace(s.backend.pending, 0, step.Skip, step.Send...)
		s.phase = dialing
		l.dial(s, nil)
	}
}

// give turns the client's socket into a net.Conn for its session.
func (l *loop) give(s *stream, received []byte) {
	fd := s.client.fd
	l.forget(fd) // closing it would not do, as the socket lives on
	l.ends[fd], s.client.fd = nil, noSocket
	l.discard(s)
	s.session.Take(newConn(fd, l.engine.options.Lot), received)
}

// dial tries the session's backends until one answers or has to be waited for.
func (l *loop) dial(s *stream, failed error) {
	timeouts := l.engine.options.Timeouts()
	for {
		l.release(&s.backend)
		s.backend = end{stream: s, fd: noSocket, pending: s.backend.pending}
		target, ok := s.session.Dial(failed)
		if !ok {
			l.close(s, failed)
			return
		}
		var done bool
		switch done, failed = l.connect(&s.backend, target); {
		case done:
			l.connected(s)
			return
		case failed == nil:
			l.setDeadline(s, timeouts.Dial)
			return
		}
	}
}

// connect starts a connection and reports whether it is already up, as one to
// this machine is. Sending what is pending finds that out at no extra cost.
func (l *loop) connect(e *end, target Target) (done bool, err error) {
	fd, err := connect(target, len(e.pending) > 0)
	if err != nil {
		return false, err
	}
	if len(e.pending) > 0 {
		n, err := send(fd, e.pending)
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			closeFD(fd)
			return false, os.NewSyscallError("connect", err)
		}
		if done = n > 0; done {
			l.sent(e, n)
		}
	}
	e.wantRoom = !done
	if err := l.watch(e, fd); err != nil {
		if done { // another backend would get only part of the stream
			l.fail(e, err)
			e.eof = true
			return true, nil
		}
		return false, err
	}
	return done, nil
}

func (l *loop) connected(s *stream) {
	s.phase, s.meter = relaying, s.session.Connected()
	s.meter.In.Add(s.client.read)
	l.setDeadline(s, youth)
	l.relay(s)
}

func (l *loop) timeOut(s *stream) {
	switch {
	case s.phase == greeting:
		l.close(s, ErrGreetTimeout)
	case s.phase == dialing:
		l.dial(s, os.NewSyscallError("connect", unix.ETIMEDOUT))
	case s.halfClosed():
		l.close(s, ErrHalfClosed)
	default:
		l.mature(s)
	}
}

// mature ends the youth of a stream that is open both ways.
func (l *loop) mature(s *stream) {
	l.clearDeadline(s)
	_ = keepAlive(s.backend.fd, l.engine.options.Timeouts()) // the configuration allows only what Linux takes
}

func (s *stream) halfClosed() bool { return s.client.shut || s.backend.shut }

// close ends s. The session hears of it first, so that a client who sees the
// stream end finds its place free.
func (l *loop) close(s *stream, err error) {
	if s.err == nil {
		s.err = err
	}
	s.session.End(s.client.read, s.backend.read, s.err)
	l.discard(s)
}

// discard lets go of all that s holds, without a word to anyone.
func (l *loop) discard(s *stream) {
	s.phase = closed
	l.clearDeadline(s)
	for _, e := range [...]*end{&s.client, &s.backend} {
		l.release(e)
		l.drop(e)
	}
}
