package mux

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
)

func open(id uint32) []byte { return appendFrame(nil, frameOpen, id, []byte{byte(Request)}) }

func frame(kind frameType, id uint32, payload string) []byte {
	return appendFrame(nil, kind, id, []byte(payload))
}

func openAndClose(count int) (frames []byte) {
	for id := range uint32(count) {
		frames = slices.Concat(frames, open(id+1), frame(frameClose, id+1, ""))
	}
	return frames
}

// feedServer gives a server some bytes in pieces of a size. Its client reads nothing.
func feedServer(input []byte, piece int) (streams []*Stream, err error) {
	_, far := net.Pipe()
	s := Server(far, Master, func(st *Stream) { streams = append(streams, st) })
	defer s.Close()
	for part := range slices.Chunk(input, piece) {
		if err := s.Feed(part); err != nil {
			return streams, err
		}
	}
	return streams, nil
}

var (
	fullWindow = slices.Concat(open(1), bytes.Repeat(appendFrame(nil, frameData, 1, make([]byte, 1024)), uploadWindow/1024))

	// Each has what a client may send, and the frame that it may not send next.
	violations = map[string][2][]byte{
		"unknown type":         {nil, frame(frameHello+1, 0, "")},
		"data for stream 0":    {nil, frame(frameData, 0, "x")},
		"ping for a stream":    {open(1), frame(framePing, 1, "")},
		"unopened stream":      {open(1), frame(frameData, 2, "x")},
		"number used again":    {openAndClose(1), open(1)},
		"unknown kind":         {nil, frame(frameOpen, 1, "\x02")},
		"long ticket":          {appendFrame(nil, frameOpen, 1, make([]byte, 1+MaxTicket)), appendFrame(nil, frameOpen, 2, make([]byte, 2+MaxTicket))},
		"empty data":           {open(1), frame(frameData, 1, "")},
		"long data":            {appendFrame(open(1), frameData, 1, make([]byte, maxData)), appendFrame(nil, frameData, 1, make([]byte, maxData+1))},
		"data beyond window":   {fullWindow, frame(frameData, 1, "x")},
		"data after end":       {appendFrame(open(1), frameEnd, 1, nil), frame(frameData, 1, "x")},
		"frame after close":    {openAndClose(1), frame(frameClose, 1, "")},
		"window too large":     {open(1), appendNumberFrame(nil, frameWindow, 1, 1)},
		"window overflows":     {open(1), appendNumberFrame(nil, frameWindow, 1, 1<<32-1)},
		"client's ticket":      {open(1), frame(frameTicket, 1, "x")},
		"client's hello":       {nil, frame(frameHello, 0, "\x01")},
		"client's go-away":     {nil, appendNumberFrame(nil, frameGoAway, 0, 0)},
		"open and close, many": {openAndClose(MaxStreams), open(MaxStreams + 1)},
		"pings that fill up":   {bytes.Repeat(frame(framePing, 0, ""), 1000), frame(framePing, 0, "x")},
	}
)

func TestViolationEndsSession(t *testing.T) {
	for name, frames := range violations {
		if _, err := feedServer(frames[0], 100); err != nil {
			t.Errorf("%s: what is allowed gave %v", name, err)
		}
		if _, err := feedServer(slices.Concat(frames[:]...), 100); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzServer asks that the bounds hold, and that it makes no difference how the bytes are cut up.
func FuzzServer(f *testing.F) {
	for _, frames := range violations {
		if seed := slices.Concat(frames[:]...); len(seed) < 5000 {
			f.Add(seed, uint8(3))
		}
	}
	f.Add(slices.Concat(open(1), frame(frameOpen, 5, "\x01ticket"), frame(frameData, 5, "abc"), frame(frameData, 1, "d"), frame(frameEnd, 5, "")), uint8(0))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		describe := func(piece int) string {
			streams, err := feedServer(input, piece)
			if len(streams) > MaxStreams || err != nil && !errors.Is(err, ErrProtocol) {
				t.Fatalf("%d streams, and the error %v", len(streams), err)
			}
			text := fmt.Sprintln(err)
			for _, st := range streams {
				data, err := io.ReadAll(st)
				if len(data) > uploadWindow {
					t.Fatalf("a stream holds %d bytes", len(data))
				}
				text += fmt.Sprintf("%d %d %q %q %t\n", st.id, st.Kind(), st.Ticket(), data, err == nil)
			}
			return text
		}
		if whole, cut := describe(len(input)+1), describe(int(piece)+1); whole != cut {
			t.Errorf("whole:\n%s\nin pieces:\n%s", whole, cut)
		}
	})
}

// FuzzClient asks that whatever a server sends, a client's streams end, and hold no more than was sent.
func FuzzClient(f *testing.F) {
	f.Add(slices.Concat(frame(frameTicket, 1, "t"), frame(frameData, 1, "abc"), frame(framePing, 0, ""), frame(frameClose, 1, "")))
	f.Add(slices.Concat(appendNumberFrame(nil, frameGoAway, 0, 1<<32-1), appendNumberFrame(nil, frameGoAway, 0, 1), open(2)))
	f.Add(appendNumberFrame(nil, frameWindow, 1, maxWindow))
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		s := Client(near, pingAfter)
		st, _ := s.Open(Publish, nil)
		_, _ = far.Write(input)
		far.Close()
		<-s.Done()
		if data, _ := io.ReadAll(st); len(data) > len(input) || s.RedialAfter() > maxRedialAfter {
			t.Errorf("read %d bytes of %d, and is to wait %v", len(data), len(input), s.RedialAfter())
		}
	})
}
