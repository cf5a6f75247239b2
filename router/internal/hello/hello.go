// Package hello finds the server name and the ALPN values in a TLS
// ClientHello, however it is cut into records and segments.
//
//	var r hello.Reader
//	h, err := r.Read(received) // again with all of it, while err is ErrShort
//
// It changes no byte and checks only what routing rests on: ciphers, versions
// and every other extension are left to the server that ends the handshake.
package hello

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
)

// From RFC 8446, sections 4 and 5.1, RFC 6066 and RFC 7301.
const (
	recordHeader    = 5 // type(1) version(2) length(2)
	messageHeader   = 4 // type(1) length(3)
	maxRecord       = 1 << 14
	typeHandshake   = 22
	typeClientHello = 1
	extServerName   = 0
	extALPN         = 16
	nameTypeHost    = 0
)

// The errors of [Reader.Read].
var (
	ErrShort     = errors.New("the hello is not complete")
	ErrNotTLS    = errors.New("the stream is not TLS")
	ErrTooLarge  = errors.New("the hello is too large")
	ErrMalformed = errors.New("malformed hello")
)

// A Hello points into the bytes that it was read from.
type Hello struct {
	// ServerName is as the client sent it, so it may hold any byte. It is
	// empty only if the client sent none.
	ServerName []byte
	protocols  []byte
}

// Offers reports whether protocol is among the hello's ALPN values.
func (h Hello) Offers(protocol string) bool {
	list := cryptobyte.String(h.protocols)
	for offered := cryptobyte.String(nil); list.ReadUint8LengthPrefixed(&offered); {
		if string(offered) == protocol {
			return true
		}
	}
	return false
}

// A Reader remembers how far it has come, so that a hello sent a byte at a
// time costs no more than one sent whole. The zero value is ready.
type Reader struct {
	next   int32 // where the first record not yet counted starts
	have   int32 // handshake bytes in the records before next
	header [messageHeader]byte
}

// Read looks for a hello of at most limit bytes, records included, at the
// start of received, which must begin with what the last call was given.
func (r *Reader) Read(received []byte, limit int) (Hello, error) {
	if len(received) > 0 && received[0] != typeHandshake {
		return Hello{}, ErrNotTLS
	}
	for r.have < messageHeader || int(r.have) < r.size() {
		fragment, err := record(received[r.next:], limit-int(r.next))
		if err != nil {
			return Hello{}, err
		}
		copy(r.header[min(r.have, messageHeader):], fragment)
		r.next += int32(recordHeader + len(fragment))
		r.have += int32(len(fragment))
		if r.header[0] != typeClientHello {
			return Hello{}, fmt.Errorf("%w: it is a handshake message of type %d", ErrMalformed, r.header[0])
		}
		if r.size() > limit {
			return Hello{}, ErrTooLarge
		}
	}
	return parse(r.join(received)[messageHeader:r.size()])
}

// size is the declared length of the message, with its header.
func (r *Reader) size() int {
	return messageHeader + int(binary.BigEndian.Uint32(r.header[:])&0xffffff)
}

// record returns the content of the handshake record that b starts with.
func record(b []byte, limit int) ([]byte, error) {
	if len(b) < recordHeader {
		return nil, ErrShort
	}
	size := int(binary.BigEndian.Uint16(b[3:]))
	switch {
	case b[0] != typeHandshake || b[1] != 3:
		return nil, fmt.Errorf("%w: a record starts with % x", ErrMalformed, b[:3])
	case size == 0 || size > maxRecord:
		return nil, fmt.Errorf("%w: a record of %d bytes", ErrMalformed, size)
	case recordHeader+size > limit:
		return nil, ErrTooLarge
	case recordHeader+size > len(b):
		return nil, ErrShort
	}
	return b[recordHeader : recordHeader+size], nil
}

// join returns the content of the counted records, copying only if there are
// several.
func (r *Reader) join(received []byte) []byte {
	rest := received[:r.next]
	if r.next == r.have+recordHeader {
		return rest[recordHeader:]
	}
	message := make([]byte, 0, r.have)
	for len(rest) > 0 {
		end := recordHeader + int(binary.BigEndian.Uint16(rest[3:]))
		message, rest = append(message, rest[recordHeader:end]...), rest[end:]
	}
	return message
}

func parse(body cryptobyte.String) (Hello, error) {
	var skipped, extensions cryptobyte.String
	if !body.Skip(2+32) || // version and random
		!body.ReadUint8LengthPrefixed(&skipped) || // session id
		!body.ReadUint16LengthPrefixed(&skipped) || // cipher suites
		!body.ReadUint8LengthPrefixed(&skipped) { // compression methods
		return malformed("fixed fields")
	}
	var h Hello
	if body.Empty() {
		return h, nil
	}
	if !body.ReadUint16LengthPrefixed(&extensions) || !body.Empty() {
		return malformed("extensions")
	}
	for !extensions.Empty() {
		var kind uint16
		var data cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return malformed("extensions")
		}
		switch {
		case kind == extServerName && !h.readName(data):
			return malformed("server name")
		case kind == extALPN && !h.readProtocols(data):
			return malformed("ALPN values")
		}
	}
	return h, nil
}

// readName refuses a second name, since the edge and the backend might not
// believe the same one.
func (h *Hello) readName(data cryptobyte.String) bool {
	var list cryptobyte.String
	if !data.ReadUint16LengthPrefixed(&list) || list.Empty() || !data.Empty() {
		return false
	}
	for !list.Empty() {
		var kind uint8
		var name cryptobyte.String
		if !list.ReadUint8(&kind) || !list.ReadUint16LengthPrefixed(&name) || name.Empty() {
			return false
		}
		if kind != nameTypeHost {
			continue
		}
		if h.ServerName != nil {
			return false
		}
		h.ServerName = name
	}
	return true
}

func (h *Hello) readProtocols(data cryptobyte.String) bool {
	var list cryptobyte.String
	if h.protocols != nil || !data.ReadUint16LengthPrefixed(&list) || !data.Empty() {
		return false
	}
	h.protocols = list
	return true
}

func malformed(part string) (Hello, error) {
	return Hello{}, fmt.Errorf("%w: cannot read its %s", ErrMalformed, part)
}
