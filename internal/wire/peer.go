package wire

import (
	"errors"
	"fmt"
	"io"

	"strait/internal/value"
)

// A Peer is a master's end of a connection, in either transport. The connection either carries requests, each with
// its reply, or opens with a subscription and then carries publishes. One goroutine may read while another writes.
type Peer interface {
	// Await returns when a message has begun. Silence before it is normal; silence within it is not.
	Await() error
	// Rest frees the read buffer, and drops whatever is in it, until the next Await.
	Rest()
	// Receive reads a message.
	Receive() (Message, error)
	// Reply answers a request.
	Reply(to Message, body any) error
	// Publish sends a packed payload to a subscriber.
	Publish(payload []byte) error
	// Beat sends a subscriber a few bytes that it will ignore, to keep proxies and NAT from dropping the stream.
	Beat() error
}

// A Message is a request or a subscription. One that is neither, the greeting of a ZeroMQ client that will send
// requests, needs no answer.
type Message struct {
	// Envelope is {enc, load, version, ...}. It is nil for a ZeroMQ subscription, which has no hello.
	Envelope   *value.Map
	Subscribes bool
	// Claim is the name that a ZeroMQ subscriber gives itself, if it was asked. Nothing proves it. NameLength is known even
	// if it was not.
	Claim      string
	NameLength int

	head *value.Map
}

// ErrTransport is wrapped by the error for a connection that speaks neither transport.
var ErrTransport = errors.New("neither Salt's tcp transport nor ZeroMQ")

// Accept tells the transport by the connection's first byte, which it waits for.
func Accept(conn io.ReadWriter, limits Limits) (Peer, error) {
	f := NewFrames(conn, limits)
	first, err := f.r.Peek(1)
	if err != nil {
		return nil, err
	}
	switch first[0] {
	case 0x82:
		return &tcpPeer{Frames: f}, nil
	case 0xff:
		return &zmtpPeer{input: f.input, w: conn, limits: f.limits}, nil
	case 'G':
		return nil, fmt.Errorf("%w: this is HTTP or transport: ws, which is refused because its subscribers give no name", ErrTransport)
	}
	return nil, fmt.Errorf("%w: the first byte is %#02x", ErrTransport, first[0])
}
