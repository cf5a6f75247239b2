package relay

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	// copyBuffer is the size of a loop's one buffer, and so the most that a
	// direction keeps in memory for a peer that does not read.
	copyBuffer = 64 << 10
	// bulkRead is the size from which splicing is cheaper than copying.
	bulkRead = 16 << 10
	// turn is how many reads a direction gets before others have theirs.
	turn = 8
	// A loop keeps up to maxSpares buffers of spareSize, which fits any usual
	// hello, so that opening a stream leaves no garbage.
	maxSpares = 32
	spareSize = 2560
)

// relay moves what can be moved in both directions, and ends s once both are
// finished.
func (l *loop) relay(s *stream) {
	l.flow(&s.client, &s.backend)
	l.flow(&s.backend, &s.client)
	switch {
	case s.client.shut && s.backend.shut:
		l.close(s, nil)
	case s.halfClosed():
		l.setDeadline(s, l.engine.options.Timeouts().HalfClose)
	}
}

// flow reads only when all that was read before has been written, which is
// how a slow reader slows its writer.
func (l *loop) flow(from, to *end) {
	for reads := 0; !to.shut && l.flush(to); reads++ {
		switch {
		case from.eof:
			if to.shut = true; !from.shut { // or else close is about to say it
				shutdown(to.fd)
			}
		case !from.readable:
			return
		case reads == turn:
			l.rearm(from)
			return
		case !from.bulk || !l.spliceIn(from, to):
			l.copy(from, to)
		}
	}
}

// copy passes one read through the loop's buffer.
func (l *loop) copy(from, to *end) {
	data, err := l.receive(from)
	if err != nil {
		l.fail(from, err)
		from.eof = true
	}
	if len(data) == 0 {
		return
	}
	from.count(len(data))
	n, err := send(to.fd, data)
	if n < len(data) {
		l.hold(to, data[n:])
		l.stall(to, err)
	}
}

// receive reads into the loop's buffer. Finding nothing is not an error.
func (l *loop) receive(e *end) ([]byte, error) {
	n, err := receive(e.fd, l.buffer[:])
	if errors.Is(err, unix.EAGAIN) {
		e.readable, e.drain = false, false
		return nil, nil
	}
	e.eof = n == 0 && err == nil
	e.bulk = n >= bulkRead
	e.readable = n == len(l.buffer) || e.drain
	return l.buffer[:n], err
}

// spliceIn moves a burst into a borrowed pipe. If it reports false, the read
// is still to be done.
func (l *loop) spliceIn(from, to *end) bool {
	p := l.engine.pipes.get()
	if p == nil {
		return false
	}
	n, err := splice(from.fd, p.in, pipeSize)
	if n > 0 {
		// The tail of a burst is small, and so is the message after one.
		from.bulk = n >= bulkRead
		from.count(n)
		p.held, to.pipe = n, p
		return true
	}
	l.engine.pipes.put(p)
	switch {
	case err == nil, from.drain && errors.Is(err, unix.EAGAIN):
		return false // splice stops at an urgent mark as it does at the end
	case errors.Is(err, unix.EAGAIN):
		from.readable = false
	default:
		l.fail(from, err)
		from.eof = true
	}
	return true
}

// flush writes what is waiting for e, and reports whether that was all of it.
func (l *loop) flush(e *end) bool {
	for !e.blocked && !e.shut {
		var n int
		var err error
		switch {
		case e.pipe != nil:
			n, err = splice(e.pipe.out, e.fd, e.pipe.held)
			if e.pipe.held -= n; e.pipe.held == 0 {
				l.drop(e)
			}
		case len(e.pending) > 0:
			n, err = send(e.fd, e.pending)
			l.sent(e, n)
		default:
			return true
		}
		l.stall(e, err)
	}
	return false
}

// stall acts on the error of a write, if there is one.
func (l *loop) stall(e *end, err error) {
	switch {
	case err == nil:
	case !errors.Is(err, unix.EAGAIN):
		l.fail(e, err)
	case e.wantRoom:
		e.blocked = true
	default:
		e.blocked, e.wantRoom = true, true
		l.rearm(e)
	}
}

// fail gives up writing to a dead socket. What it had sent before it died is
// still read and delivered, and then the stream ends.
func (l *loop) fail(e *end, err error) {
	if e.stream.err == nil {
		e.stream.err = err
	}
	e.shut = true
	l.drop(e)
}

// count notes that n bytes were read from e.
func (e *end) count(n int) {
	e.read += uint64(n)
	if s := e.stream; e == &s.client {
		s.meter.In.Add(uint64(n))
	} else {
		s.meter.Out.Add(uint64(n))
	}
}

// hold keeps a copy of data until it can be written to e.
func (l *loop) hold(e *end, data []byte) {
	if e.pending == nil && len(data) <= spareSize {
		if last := len(l.spare) - 1; last >= 0 {
			e.pending, l.spare = l.spare[last], l.spare[:last]
		} else {
			e.pending = make([]byte, 0, spareSize)
		}
	}
	e.pending = append(e.pending, data...)
}

// sent forgets the first n pending bytes of e.
func (l *loop) sent(e *end, n int) {
	if n == len(e.pending) {
		l.drop(e)
	} else if n > 0 {
		e.pending = e.pending[:copy(e.pending, e.pending[n:])]
	}
}

// drop gives back the buffer or pipe of e, with whatever is in it.
func (l *loop) drop(e *end) {
	if cap(e.pending) == spareSize && len(l.spare) < maxSpares {
		l.spare = append(l.spare, e.pending[:0])
	}
	if e.pipe != nil {
		l.engine.pipes.put(e.pipe)
	}
	e.pending, e.pipe = nil, nil
}
