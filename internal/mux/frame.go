package mux

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A frame is a type (1 byte), a stream's number (4), a length (2), and a payload of that length. All are big-endian.
const headerSize = 7

type frameType byte

const (
	frameOpen   frameType = iota + 1 // from a client: the kind (1 byte), and any ticket
	frameData                        // the stream's next bytes
	frameWindow                      // how many more bytes the sender will take (4)
	frameEnd                         // no data follows
	frameClose                       // no frame follows
	frameTicket                      // from a server: a ticket

	// These are about the whole connection, and have stream 0.
	framePing
	framePong
	frameGoAway // from a server: milliseconds to wait before the next connection (4)
	frameHello  // from a server, first: its role (1), and what later versions may add
)

// The limits of the protocol. A peer that passes one loses its connection.
const (
	// MaxStreams is how many streams a connection may have. One counts until both ends have closed it.
	MaxStreams = 256
	// MaxTicket is the most bytes that a ticket may have.
	MaxTicket = 512

	maxData = 16<<10 - headerSize // so that a frame fits a TLS record

	// A new stream may carry this much before a window frame. What a client sends costs the server memory, whereas a
	// server must be able to send Salt's 256 KiB of a file in one round trip.
	uploadWindow   = 64 << 10
	downloadWindow = maxWindow
	maxWindow      = 1 << 20
)

// ErrProtocol is wrapped by the error for a peer that breaks the rules.
var ErrProtocol = errors.New("strait-mux protocol error")

func violation(format string, a ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, a...))
}

// payloadSizes has the least and the most for each type.
var payloadSizes = map[frameType][2]int{
	frameOpen: {1, 1 + MaxTicket}, frameData: {1, maxData}, frameWindow: {4, 4}, frameEnd: {}, frameClose: {},
	frameTicket: {1, MaxTicket}, framePing: {}, framePong: {}, frameGoAway: {4, 4}, frameHello: {1, 64},
}

type header [headerSize]byte

func (h *header) kind() frameType { return frameType(h[0]) }
func (h *header) stream() uint32  { return binary.BigEndian.Uint32(h[1:]) }
func (h *header) length() int     { return int(binary.BigEndian.Uint16(h[5:])) }

func (h *header) check() error {
	switch sizes, known := payloadSizes[h.kind()]; {
	case !known:
		return violation("there is no frame type %d", h.kind())
	case h.length() < sizes[0] || h.length() > sizes[1]:
		return violation("a frame of type %d has %d bytes", h.kind(), h.length())
	case (h.stream() == 0) != (h.kind() >= framePing):
		return violation("a frame of type %d is for stream %d", h.kind(), h.stream())
	}
	return nil
}

func appendFrame(b []byte, kind frameType, stream uint32, payload []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(kind)), stream)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(payload))), payload...)
}

func appendNumberFrame(b []byte, kind frameType, stream, number uint32) []byte {
	var payload [4]byte
	binary.BigEndian.PutUint32(payload[:], number)
	return appendFrame(b, kind, stream, payload[:])
}
