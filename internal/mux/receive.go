package mux

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"
)

// A parser is what a session remembers of a frame that has come in part. Data goes to its stream as it comes.
type parser struct {
	header  header
	have    int    // bytes of the header
	left    int    // bytes of the payload
	payload []byte // of any other frame
}

// Run feeds the session from its connection until it ends, and returns why it did.
func (s *Session) Run() error {
	buffer := make([]byte, chunkSize)
	for {
		n, err := s.conn.Read(buffer)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err := cmp.Or(s.Feed(buffer[:n]), err); err != nil {
			s.fail(err)
			return s.Err()
		}
	}
}

// Feed gives the session the next bytes of its connection. It waits for nothing: a peer may send only what there is
// room for, and every answer is a flag that the writer finds. An error ends the session.
func (s *Session) Feed(p []byte) (err error) {
	for len(p) > 0 && err == nil {
		p, err = s.feedFrame(p)
	}
	if err != nil {
		s.fail(err)
	}
	return err
}

// feedFrame takes as much of p as belongs to one frame, and returns the rest.
func (s *Session) feedFrame(p []byte) ([]byte, error) {
	in := &s.input
	if in.have < headerSize {
		n := copy(in.header[in.have:], p)
		if in.have, p = in.have+n, p[n:]; in.have < headerSize {
			return nil, nil
		}
		if err := in.header.check(); err != nil {
			return nil, err
		}
		in.left = in.header.length()
	}
	n := min(in.left, len(p))
	payload, rest := p[:n], p[n:]
	if in.left -= n; in.left == 0 {
		in.have = 0
	}
	if in.header.kind() != frameData {
		if in.payload = append(in.payload, payload...); in.left > 0 {
			return nil, nil
		}
		payload, in.payload = in.payload, nil
	}
	opened, err := s.receive(&in.header, payload)
	if opened != nil {
		s.accept(opened)
	}
	return rest, err
}

// receive acts on a frame, and returns the stream that it opens, if it does.
func (s *Session) receive(h *header, payload []byte) (opened *Stream, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	if s.isClient() {
		s.heard, s.pinged = time.Now(), false
	}
	switch kind := h.kind(); {
	case kind == frameOpen && s.isClient(), (kind == frameTicket || kind >= frameGoAway) && !s.isClient():
		return nil, violation("a frame of type %d came from the wrong end", kind)
	case kind == frameOpen:
		return s.receiveOpen(h.stream(), Kind(payload[0]), payload[1:])
	case kind == framePing:
		s.pongDue = true
		s.startWriting()
	case kind == frameHello && !s.greeted:
		s.greeted, s.role = true, Role(payload[0])
		close(s.greeting)
	case kind == frameGoAway && !s.goneAway:
		s.goneAway, s.redialAfter = true, min(time.Duration(binary.BigEndian.Uint32(payload))*time.Millisecond, maxRedialAfter)
		close(s.goingAway)
	case h.stream() != 0:
		i := slices.IndexFunc(s.streams, func(st *Stream) bool { return st.id == h.stream() })
		if i < 0 || s.streams[i].peerClosed {
			return nil, violation("stream %d is not open", h.stream())
		}
		return nil, s.streams[i].receive(kind, payload)
	}
	return nil, nil
}

// receiveOpen counts a stream until the server has closed it too. So a client that closes its streams at once has no
// more work under way than one that waits.
func (s *Session) receiveOpen(id uint32, kind Kind, ticket []byte) (*Stream, error) {
	switch {
	case id <= s.lastID:
		return nil, violation("stream %d is opened after stream %d", id, s.lastID)
	case kind > Publish:
		return nil, violation("there is no stream of kind %d", kind)
	case len(s.streams) == MaxStreams:
		return nil, violation("more than %d streams are open", MaxStreams)
	}
	return s.addStream(id, kind, ticket), nil
}

func (st *Stream) receive(kind frameType, payload []byte) error {
	switch kind {
	case frameData:
		if st.peerEnded || len(payload) > st.peerCredit {
			return violation("stream %d has data beyond its end or its window", st.id)
		}
		st.peerCredit -= len(payload)
		st.answered = true
		if !st.closed {
			st.unread.write(payload)
		}
	case frameWindow:
		more := binary.BigEndian.Uint32(payload)
		if more > uint32(maxWindow-st.credit) {
			return violation("the window of stream %d is larger than %d bytes", st.id, maxWindow)
		}
		st.credit += int(more)
		st.session.schedule(st)
	case frameEnd:
		st.peerEnded = true
	case frameClose:
		st.peerEnded, st.peerClosed = true, true
		st.session.forgetIfClosed(st)
	case frameTicket:
		st.ticket = payload
	default:
	}
	st.notify()
	return nil
}
