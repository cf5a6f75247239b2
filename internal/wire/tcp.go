package wire

import (
	"errors"
	"io"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/spare"
	"strait/internal/value"
)

// Frames is either end of a connection in Salt's tcp transport: msgpack maps {head, body}, back to back. One goroutine
// may read while another writes.
type Frames struct {
	input
	w      io.Writer
	limits Limits
}

// NewFrames starts to speak the tcp transport on conn.
func NewFrames(conn io.ReadWriter, limits Limits) *Frames {
	return &Frames{input: newInput(conn), w: conn, limits: limits.withDefaults()}
}

// Read returns the next frame. The error is io.EOF if the connection ended between frames.
func (f *Frames) Read() (head *value.Map, body any, err error) {
	packed, err := scan(f.r, f.limits)
	if err != nil {
		return nil, nil, err
	}
	frame, err := UnmarshalMap(packed)
	if err != nil {
		return nil, nil, err
	}
	body, ok := frame.Lookup("body")
	if !ok {
		return nil, nil, errors.New("a frame has no body")
	}
	return frame.Map("head"), body, nil
}

// Write sends one frame. A request's head is {mid}, a reply's is its request's, and a hello's is nil.
func (f *Frames) Write(head *value.Map, body any) error { return f.write([]byte{0x82}, head, body) }

func (f *Frames) write(opening []byte, head *value.Map, body any) error {
	b := append(spare.Take(len(opening)+usualSize+min(sizeHint(body), maxJoined)), opening...)
	b = appendValue(appendValue(appendValue(b, "head"), head), "body")
	if box, ok := body.([]byte); ok {
		return send(f.w, msgp.AppendBytesHeader(b, uint32(len(box))), box)
	}
	return send(f.w, appendValue(b, body), nil)
}

// A heartbeat is one more byte of a frame that is never hurried: {pad: <255 bytes>, head, body}. Every release waits
// for the rest in silence, whereas 3007.0 logs a traceback for each whole frame. A job finishes the frame.
const (
	padOpening = "\x83\xa3pad\xc4\xff"
	padSize    = 255
)

// noJob is the payload that ends a pad when no job came: minions skip what is not encrypted.
var noJob = Marshal(value.MapOf("enc", "none"))

// tcpPeer is a master's end of the tcp transport.
type tcpPeer struct {
	*Frames
	pad int // how much of an open pad is still to be written; 0 if none is open
}

func (p *tcpPeer) Receive() (Message, error) {
	head, body, err := p.Read()
	if err != nil {
		return Message{}, err
	}
	envelope, ok := body.(*value.Map)
	if !ok {
		return Message{}, errors.New("a frame's body is not a map")
	}
	return Message{Envelope: envelope, Subscribes: head.Len() == 0, head: head}, nil
}

func (p *tcpPeer) Reply(to Message, body any) error { return p.Write(to.head, body) }

func (p *tcpPeer) Publish(payload []byte) error {
	if p.pad == 0 {
		return p.Write(nil, payload)
	}
	rest := make([]byte, p.pad)
	p.pad = 0
	return p.write(rest, nil, payload)
}

func (p *tcpPeer) Beat() error {
	beat := "\x00"
	switch p.pad {
	case 0:
		beat, p.pad = padOpening, padSize
	case 1:
		return p.Publish(noJob)
	default:
		p.pad--
	}
	_, err := io.WriteString(p.w, beat)
	return err
}
