package router

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"net"

	"github.com/pires/go-proxyproto"

	"strait/router/internal/relay"
)

// From the PROXY protocol's specification, sections 2.1 and 2.2.
const (
	maxHeaderV1   = 107
	fixedHeaderV2 = 16 // signature(12) command(1) family(1) length(2)
)

var signatureV1 = []byte("PROXY ")

type headerKind uint8

const (
	noHeader headerKind = iota
	maybeHeader
	headerV1
	headerV2
)

// sniffHeader tells whether data starts with a PROXY header.
func sniffHeader(data []byte) headerKind {
	switch {
	case bytes.HasPrefix(data, signatureV1):
		return headerV1
	case bytes.HasPrefix(data, proxyproto.SIGV2):
		return headerV2
	case bytes.HasPrefix(signatureV1, data), bytes.HasPrefix(proxyproto.SIGV2, data):
		return maybeHeader
	}
	return noHeader
}

var (
	errNoHeader   = errors.New("no PROXY header")
	errLongHeader = errors.New("it is too long")
)

// parseHeader returns the header that data starts with, and its length, which
// is 0 while there is more to come. The library is shown only a whole header,
// since it refuses one that arrives in parts.
func parseHeader(data []byte, limit int) (*proxyproto.Header, int, error) {
	var size int
	switch sniffHeader(data) {
	case noHeader:
		return nil, 0, errNoHeader
	case headerV1:
		size = bytes.IndexByte(data[:min(len(data), maxHeaderV1)], '\n') + 1
		if size == 0 && len(data) >= maxHeaderV1 {
			return nil, 0, errLongHeader
		}
	case headerV2:
		if len(data) >= fixedHeaderV2 {
			size = fixedHeaderV2 + int(binary.BigEndian.Uint16(data[fixedHeaderV2-2:]))
		}
	case maybeHeader:
	}
	if size > limit {
		return nil, 0, errLongHeader
	}
	if size == 0 || size > len(data) {
		return nil, 0, nil
	}
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(data[:size]), size))
	return header, size, err
}

// readHeader learns from a balancer whose stream this is. Until it is done,
// the step says what to do instead.
func (s *session) readHeader(t *table, p *port, received []byte) (step relay.Step, done bool) {
	s.spoke = len(received) > 0
	header, size, err := parseHeader(received, t.maxHello)
	switch {
	case errors.Is(err, errNoHeader):
		return s.refuse(proxyMissing, nil), false
	case err != nil:
		return s.refuse(proxyBad, err), false
	case size == 0:
		return relay.Step{Action: relay.Wait}, false
	}
	s.wantHeader, s.skip = false, int32(size)
	// Anything else, such as the balancer's own health check, is the socket's.
	if from, to, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		s.client, s.local = relay.Unmap(from), relay.Unmap(to)
	}
	if !t.forwards(p, s.client.Addr()) {
		if why := s.edgePass.identify(s.client.Addr()); why != admitted {
			return s.refuse(why, nil), false
		}
	}
	return step, true
}

// header returns what the backend is sent before the client's own bytes.
func (s *session) header() []byte {
	if !s.route.ProxyProtocol {
		return nil
	}
	header := proxyproto.Header{
		Version:           2,
		Command:           proxyproto.PROXY,
		TransportProtocol: proxyproto.TCPv6,
		SourceAddr:        net.TCPAddrFromAddrPort(s.client),
		DestinationAddr:   net.TCPAddrFromAddrPort(s.local),
	}
	if s.client.Addr().Is4() && s.local.Addr().Is4() {
		header.TransportProtocol = proxyproto.TCPv4
	}
	// Neither call can fail: a name is short, and the addresses fit the family.
	if s.name != "" {
		_ = header.SetTLVs([]proxyproto.TLV{{Type: proxyproto.PP2_TYPE_AUTHORITY, Value: []byte(s.name)}})
	}
	formatted, _ := header.Format()
	return formatted
}
