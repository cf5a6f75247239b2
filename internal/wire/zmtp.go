package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"strait/internal/spare"
)

const (
	zmtpBeat = "\x04\x05\x04BEAT" // a command that libzmq drops

	// A frame is flags, a length of one byte (eight if long), and data.
	flagMore, flagLong, flagCommand = 1, 2, 4

	maxName = 255 // of a socket's identity or topic
)

// zmtpPeer is a master's end of the ZeroMQ transport.
type zmtpPeer struct {
	input
	w       io.Writer
	limits  Limits
	greeted bool
	topic   []byte // with zmq_filtering, what a publish must lead with
}

// IsZeroMQ reports whether a peer speaks the ZeroMQ transport.
func IsZeroMQ(p Peer) bool {
	_, ok := p.(*zmtpPeer)
	return ok
}

func (p *zmtpPeer) Receive() (Message, error) {
	if !p.greeted {
		return p.greet()
	}
	// A request is an empty frame, then the packed envelope.
	if _, err := p.readName(flagMore); err != nil {
		return Message{}, err
	}
	length, err := p.readHeader(0)
	if err != nil {
		return Message{}, err
	}
	if length > uint64(p.limits.Boxed)+uint64(p.limits.Clear) {
		return Message{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, length, p.limits.Boxed)
	}
	frame := newInput(&io.LimitedReader{R: p.r, N: int64(length)})
	defer frame.Rest()
	packed, err := scan(frame.r, p.limits)
	if err != nil {
		return Message{}, cutShort(err, true)
	}
	if uint64(len(packed)) != length {
		return Message{}, errors.New("a ZeroMQ frame holds more than its envelope")
	}
	envelope, err := UnmarshalMap(packed)
	return Message{Envelope: envelope}, err
}

// greet ends in a subscription for a SUB socket, and in an empty Message for a REQ socket.
func (p *zmtpPeer) greet() (Message, error) {
	p.greeted = true
	hello, err := p.handshake()
	if err != nil || !hello.Subscribes {
		return Message{}, err
	}
	subscription, err := p.readName(0)
	p.topic = bytes.TrimPrefix(subscription, []byte{1})
	return hello, err
}

// readHeader reads a frame's flags, which apart from flagLong must be those given, and returns its length.
func (p *zmtpPeer) readHeader(flags byte) (uint64, error) {
	var header [9]byte
	size := 2
	_, err := io.ReadFull(p.r, header[:size])
	if err == nil && header[0]&flagLong != 0 {
		size = len(header)
		_, err = io.ReadFull(p.r, header[2:])
	}
	if err != nil {
		return 0, cutShort(err, true)
	}
	if header[0]&^flagLong != flags {
		return 0, fmt.Errorf("a ZeroMQ frame has flags %#x where %#x belongs", header[0], flags)
	}
	return bigEndian(header[1:size]), nil
}

func (p *zmtpPeer) readName(flags byte) ([]byte, error) {
	length, err := p.readHeader(flags)
	if err != nil {
		return nil, err
	}
	if length > maxName {
		return nil, fmt.Errorf("%w: a ZeroMQ name of %d bytes", ErrTooLarge, length)
	}
	return readOn(p.r, nil, int(length), p.limits)
}

func (p *zmtpPeer) Reply(_ Message, body any) error {
	packed := appendValue(spare.Take(usualSize+sizeHint(body)), body)
	defer spare.Return(packed)
	return p.write([]byte{flagMore, 0}, packed)
}

func (p *zmtpPeer) Publish(payload []byte) error {
	if len(p.topic) == 0 {
		return p.write(nil, payload)
	}
	return p.write(append([]byte{flagMore, byte(len(p.topic))}, p.topic...), payload)
}

// write sends the frames in lead and then data, as the last frame of their message.
func (p *zmtpPeer) write(lead, data []byte) error {
	b := append(spare.Take(len(lead)+9+min(len(data), maxJoined)), lead...)
	if len(data) > math.MaxUint8 {
		b = binary.BigEndian.AppendUint64(append(b, flagLong), uint64(len(data)))
	} else {
		b = append(b, 0, byte(len(data)))
	}
	return send(p.w, b, data)
}

func (p *zmtpPeer) Beat() error {
	_, err := io.WriteString(p.w, zmtpBeat)
	return err
}
