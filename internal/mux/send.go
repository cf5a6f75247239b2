package mux

import (
	"time"

	"strait/internal/spare"
)

// A write to the connection becomes one TLS record. crypto/tls keeps a buffer as large as the largest record that it has
// read, which an edge has for as long as the connection lasts. So a client's are small.
const (
	clientWrite = 1400
	serverWrite = headerSize + maxData

	// turnOverhead is the most that a stream's turn can take apart from its data.
	turnOverhead = 5*headerSize + 1 + MaxTicket + 4
)

// A close frame that nobody waits for goes with the next write, or after closeDelay, if the session has fewStreams. A
// state run opens a stream for each request, and would otherwise wake both ends twice as often.
const (
	closeDelay = time.Second
	fewStreams = 16
)

// schedule gives a stream a turn, if it has something to send. The caller holds the lock, as for all of this file but flush.
func (s *Session) schedule(st *Stream) {
	if !st.hasFrames() || s.err != nil {
		return
	}
	if !st.queued {
		st.queued, s.due = true, append(s.due, st)
	}
	switch {
	case !st.closeCanWait() || len(s.streams) > fewStreams:
		s.startWriting()
	case st.released:
	case s.delay == nil:
		s.delay = time.AfterFunc(closeDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.startWriting()
		})
	}
}

// closeCanWait reports whether a closed stream's peer has closed it too, knows of its end, or has answered its last request.
func (st *Stream) closeCanWait() bool {
	return st.closed && (st.peerClosed || st.released || st.session.isClient() && st.kind == Request && st.answered)
}

func (s *Session) startWriting() {
	if s.wanted = s.writing; !s.writing && s.err == nil {
		s.writing = true
		go s.flush()
	}
}

// canWriteNow reports whether a master's short message needs no other goroutine. Its writer then waits for the connection
// and not for the stream, so a master's connection must limit how long a write takes.
func (st *Stream) canWriteNow() bool {
	s := st.session
	return !s.isClient() && s.role == Master && !s.writing && s.err == nil && len(st.unsent) <= chunkSize && st.sendable() > 0
}

// writeNow makes one write for a stream, and leaves any more to flush. It gives up the lock meanwhile.
func (s *Session) writeNow(st *Stream) {
	buffer := spare.Take(2 * chunkSize)
	defer spare.Return(buffer)
	s.writing = true
	s.schedule(st)
	s.wanted = false
	frames := s.appendDue(buffer, 2*chunkSize)
	s.mu.Unlock()
	if _, err := s.conn.Write(frames); err != nil {
		s.fail(err)
	}
	s.mu.Lock()
	if s.writing = false; s.wanted || len(s.due) > 0 {
		s.startWriting()
	}
}

// flush writes what is due, and ends when there is no more.
func (s *Session) flush() {
	size := serverWrite
	if s.isClient() {
		size = clientWrite
	}
	buffer := spare.Take(size)
	defer spare.Return(buffer)
	for {
		s.mu.Lock()
		frames := s.appendDue(buffer, size)
		s.writing = len(frames) > 0
		s.mu.Unlock()
		if len(frames) == 0 {
			return
		}
		if _, err := s.conn.Write(frames); err != nil {
			s.fail(err)
		}
	}
}

// appendDue fills b up to a size. Streams take turns, so a small message waits for one frame of each large one.
func (s *Session) appendDue(b []byte, size int) []byte {
	if s.err != nil {
		return b
	}
	if s.helloDue {
		b = appendFrame(b, frameHello, 0, []byte{byte(s.role)})
	}
	if s.pingDue {
		b = appendFrame(b, framePing, 0, nil)
	}
	if s.pongDue {
		b = appendFrame(b, framePong, 0, nil)
	}
	if s.goAwayDue {
		b = appendNumberFrame(b, frameGoAway, 0, uint32(s.redialAfter.Milliseconds()))
	}
	s.helloDue, s.pingDue, s.pongDue, s.goAwayDue = false, false, false, false
	for len(s.due) > 0 && size-len(b) > turnOverhead {
		st := s.due[0]
		s.due[0], s.due, st.queued = nil, s.due[1:], false
		b = st.appendTurn(b, size)
		s.schedule(st)
	}
	if len(s.due) == 0 {
		s.due = nil
		if s.delay != nil {
			s.delay.Stop()
			s.delay = nil
		}
	}
	return b
}

func (st *Stream) hasFrames() bool {
	if st.closed {
		return !st.closeSent
	}
	return st.openDue || st.ticketDue || st.endDue && len(st.unsent) == 0 || st.sendable() > 0 || st.grant() > 0
}

func (st *Stream) sendable() int {
	if st.closed || st.peerClosed {
		return 0
	}
	return min(len(st.unsent), st.credit)
}

// grant returns how much more the peer is to be allowed. It waits for half a window, so that few frames are needed.
func (st *Stream) grant() int {
	window := downloadWindow
	if !st.session.isClient() {
		window = min(max(uploadWindow, st.expected), maxWindow)
	}
	if room := window - st.peerCredit - st.unread.size; room >= window/2 && !st.peerEnded && !st.closed {
		return room
	}
	return 0
}

func (st *Stream) appendTurn(b []byte, size int) []byte {
	if st.openDue {
		b = appendFrame(b, frameOpen, st.id, append([]byte{byte(st.kind)}, st.ticket...))
	}
	if st.ticketDue {
		b, st.ticket = appendFrame(b, frameTicket, st.id, st.ticket), nil
	}
	st.openDue, st.ticketDue = false, false
	if more := st.grant(); more > 0 {
		b = appendNumberFrame(b, frameWindow, st.id, uint32(more))
		st.peerCredit += more
	}
	if n := min(st.sendable(), size-len(b)-headerSize); n > 0 {
		b = appendFrame(b, frameData, st.id, st.unsent[:n])
		if st.unsent, st.credit = st.unsent[n:], st.credit-n; len(st.unsent) == 0 {
			st.changed.Broadcast()
		}
		return b
	}
	if st.closed {
		b, st.closeSent = appendFrame(b, frameClose, st.id, nil), true
		st.session.forgetIfClosed(st)
	} else if st.endDue && len(st.unsent) == 0 {
		b, st.endDue = appendFrame(b, frameEnd, st.id, nil), false
	}
	return b
}
