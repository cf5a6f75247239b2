package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// One port is REP for a REQ and PUB for a SUB, so the client must name its socket type before we name ours. It does in
// ZMTP 2.0 (https://rfc.zeromq.org/spec/15/), and under the NULL mechanism of 3.0 (https://rfc.zeromq.org/spec/23/),
// where libzmq sends READY without waiting for ours.
//
// Each version has a flaw. Only in 2.0 does a SUB socket send its identity; but in 2.0 libzmq 4.3.4 never stops its
// handshake timer, and hangs up after [HandshakeTimer]. So we offer 2.0 only to a client that has an identity which we
// must learn. The client's signature, which comes first, holds the length of its identity.
const (
	zmtpSignature = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f"
	zmtpReady     = "\x05READY"

	socketPUB, socketSUB, socketREQ, socketREP = 1, 2, 3, 4

	maxReady = 4096
)

// HandshakeTimer is when libzmq 4.3.4 ends a subscription that has told us its name.
const HandshakeTimer = 30 * time.Second

// A NameAsker is a connection that chooses whether a subscriber is asked for its name. On any other, all are.
type NameAsker interface {
	// ShouldAskName is given the length of that name.
	ShouldAskName(length int) bool
}

// zmtpNull ends a greeting of version 3: the minor version, the mechanism, as-server and filler.
var zmtpNull = "\x00NULL" + strings.Repeat("\x00", 16+1+31)

// handshake tells whether the client is a SUB socket rather than a REQ, and what it has shown of its identity.
func (p *zmtpPeer) handshake() (Message, error) {
	var greeting [12]byte // the signature, the major version, and the minor one or, in 2.0, the socket type
	if _, err := io.ReadFull(p.r, greeting[:10]); err != nil {
		return Message{}, err
	}
	if greeting[9]&1 == 0 {
		return Message{}, errors.New("ZMTP 1.0 is not supported")
	}
	length, version := int(min(bigEndian(greeting[1:9]), maxName+2))-1, "\x03"
	if asker, chooses := p.w.(NameAsker); length > 0 && (!chooses || length > maxName || asker.ShouldAskName(length)) {
		version = "\x01" // which is how 2.0 is written
	}
	if _, err := io.WriteString(p.w, zmtpSignature+version); err != nil {
		return Message{}, err
	}
	if _, err := io.ReadFull(p.r, greeting[10:]); err != nil {
		return Message{}, err
	}
	ours, known := map[byte]byte{socketREQ: socketREP, socketSUB: socketPUB}[greeting[11]]
	if !known && greeting[10] >= 3 && version == "\x03" {
		subscribes, err := p.handshake3()
		return Message{Subscribes: subscribes, NameLength: max(length, 0)}, err
	}
	if !known {
		return Message{}, fmt.Errorf("a ZeroMQ socket of type %d is neither REQ nor SUB", greeting[11])
	}
	if _, err := p.w.Write([]byte{ours, 0, 0}); err != nil { // and an empty identity
		return Message{}, err
	}
	identity, err := p.readName(0)
	return Message{Subscribes: ours == socketPUB, Claim: string(identity), NameLength: len(identity)}, err
}

func (p *zmtpPeer) handshake3() (subscribes bool, err error) {
	if _, err := io.WriteString(p.w, zmtpNull); err != nil {
		return false, err
	}
	rest := make([]byte, len(zmtpNull)-1)
	if _, err := io.ReadFull(p.r, rest); err != nil {
		return false, cutShort(err, true)
	}
	if mechanism := string(bytes.TrimRight(rest[:20], "\x00")); mechanism != "NULL" {
		return false, fmt.Errorf("the ZeroMQ mechanism %q is not supported", mechanism)
	}
	properties, err := p.readReady()
	if err != nil {
		return false, err
	}
	theirs := string(properties["socket-type"])
	ours, known := map[string]string{"REQ": "REP", "SUB": "PUB"}[theirs]
	if !known {
		return false, fmt.Errorf("a ZeroMQ socket of type %.16q is neither REQ nor SUB", theirs)
	}
	ready := zmtpReady + "\x0bSocket-Type\x00\x00\x00\x03" + ours
	_, err = p.w.Write(append([]byte{flagCommand, byte(len(ready))}, ready...))
	return ours == "PUB", err
}

// readReady returns the properties of a READY command, by their names in lower case. Each is a name with a length of
// one byte, and a value with a length of four.
func (p *zmtpPeer) readReady() (map[string][]byte, error) {
	length, err := p.readHeader(flagCommand)
	if err != nil {
		return nil, err
	}
	if length > maxReady {
		return nil, fmt.Errorf("%w: a ZeroMQ handshake of %d bytes", ErrTooLarge, length)
	}
	command, err := readOn(p.r, nil, int(length), p.limits)
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutPrefix(command, []byte(zmtpReady))
	properties := map[string][]byte{}
	for ok && len(rest) > 0 {
		end := 1 + int(rest[0])
		if ok = len(rest) >= end+4; !ok {
			break
		}
		name, size := strings.ToLower(string(rest[1:end])), binary.BigEndian.Uint32(rest[end:])
		if rest = rest[end+4:]; uint64(size) > uint64(len(rest)) {
			return nil, fmt.Errorf("the ZeroMQ property %q is cut short", name)
		}
		properties[name], rest = rest[:size], rest[size:]
	}
	if !ok {
		return nil, errors.New("a ZeroMQ handshake is no well-formed READY")
	}
	return properties, nil
}
