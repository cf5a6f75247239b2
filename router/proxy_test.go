package router

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
)

var loopback = ranges("127.0.0.0/8")

func headerFrom(version byte, client string) []byte {
	from, to := netip.MustParseAddrPort(client), netip.MustParseAddrPort("198.51.100.1:443")
	if from.Addr().Is6() {
		to = netip.MustParseAddrPort("[2001:db8:ffff::1]:443")
	}
	data, err := proxyproto.HeaderProxyFromAddrs(version, net.TCPAddrFromAddrPort(from), net.TCPAddrFromAddrPort(to)).Format()
	if err != nil {
		panic(err)
	}
	return data
}

// header reads a version 2 header, and not a byte more.
func (p peer) header() *proxyproto.Header {
	p.t.Helper()
	data := make([]byte, fixedHeaderV2)
	_, err := io.ReadFull(p, data)
	p.t.must(err)
	rest := io.LimitReader(p, int64(data[14])<<8|int64(data[15]))
	h, err := proxyproto.Read(bufio.NewReader(io.MultiReader(bytes.NewReader(data), rest)))
	p.t.must(err)
	return h
}

func (p peer) expectHeader(client, dialled, authority string) {
	p.t.Helper()
	h := p.header()
	tlvs, err := h.TLVs()
	p.t.must(err)
	var name string
	for _, tlv := range tlvs {
		if tlv.Type == proxyproto.PP2_TYPE_AUTHORITY {
			name = string(tlv.Value)
		}
	}
	if h.SourceAddr.String() != client || h.DestinationAddr.String() != dialled || name != authority {
		p.t.Fatalf("the header says %v to %v for %q, want %s to %s for %q", h.SourceAddr, h.DestinationAddr, name, client, dialled, authority)
	}
}

func TestProxyOut(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Routes: []Route{
			{Names: []string{"*.salt.test", "own.test"}, Default: true, Listen: anyPort, Backends: b.addrs, ProxyProtocol: true},
		}})
		for _, c := range []struct {
			port      string
			first     []byte
			authority string
		}{
			{"all routes", helloFor("ACME.salt.test."), "acme.salt.test"},
			{"all routes", msgpack, ""},
			{"*.salt.test", nil, "own.test"},
		} {
			client := t.dial(e.port(c.port), c.first)
			backend := b.next()
			backend.expectHeader(client.LocalAddr().String(), e.port(c.port), c.authority)
			backend.expect(c.first)
			talk(client, backend)
		}
	})
}

func TestProxyIn(t *testing.T) {
	eachRelay(t, func(t lab) {
		b, bare := t.server(), t.server()
		e := t.start(Config{ProxyFrom: loopback, Routes: []Route{
			{Names: []string{"a.test"}, Backends: b.addrs, ProxyProtocol: true},
			{Names: []string{"bare.test"}, Listen: anyPort, Backends: bare.addrs},
		}})
		flight := helloFor("a.test")
		for _, version := range []byte{1, 2} {
			for client, dialled := range map[string]string{"192.0.2.7:1234": "198.51.100.1:443", "[2001:db8::7]:1234": "[2001:db8:ffff::1]:443"} {
				header := headerFrom(version, client)
				for _, cut := range []int{0, 3, 14, len(header) - 1, len(header)} {
					conn := e.open(header[:cut])
					time.Sleep(time.Millisecond)
					conn.send(slices.Concat(header[cut:], flight))
					backend := b.next()
					backend.expectHeader(client, dialled, "a.test")
					backend.expect(flight)
				}
			}
			talk(t.dial(e.port("bare.test"), headerFrom(version, "192.0.2.7:1")), bare.next())
		}

		for _, local := range [][]byte{[]byte("PROXY UNKNOWN\r\n"), slices.Concat(proxyproto.SIGV2, []byte{0x20, 0, 0, 0})} {
			client := e.open(local, flight)
			b.next().expectHeader(client.LocalAddr().String(), e.port("all routes"), "a.test")
			t.must(e.open(local).Close()) // a balancer's health check
		}
		t.eventually("the health checks to end", func() bool { return e.counters.silent.Load() == 2 })
		if w := e.warnings(); len(w) > 0 {
			t.Errorf("logged %v", w)
		}
	})
}

func TestProxyHeadersAtTheLimitsOfTheLibrary(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{ProxyFrom: loopback, Routes: []Route{{Default: true, Backends: b.addrs, ProxyProtocol: true}}})
		padded := func(size int) []byte {
			header := slices.Concat(headerFrom(2, "192.0.2.7:1"), make([]byte, size-12))
			binary.BigEndian.PutUint16(header[fixedHeaderV2-2:], uint16(size))
			return header
		}
		e.open(padded(4096), msgpack)
		b.next().expectHeader("192.0.2.7:1", "198.51.100.1:443", "")
		e.open([]byte("PROXY TCP6 ::ffff:192.0.2.7 2001:db8::1 1 443\r\n"), msgpack)
		b.next().expectHeader("192.0.2.7:1", "[2001:db8::1]:443", "")

		e.open(padded(4097)).expectEnd()
		e.open([]byte("PROXY TCP6 192.0.2.7 2001:db8::1 1 443\r\n")).expectEnd()
		e.refused(proxyBad, 2)
	})
}

// Reported of other proxies: haproxy/haproxy#2450.
func TestProxyHeaderIsRequiredFromListedPeers(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{ProxyFrom: loopback, Routes: []Route{fallback(b)}})
		e.open(helloFor("")).expectEnd()
		e.open(msgpack).expectEnd()
		e.refused(proxyMissing, 2)
		e.open([]byte("PROXY TCP4 nonsense\r\n")).expectEnd()
		e.open([]byte("PROXY " + strings.Repeat("x", 120))).expectEnd()
		e.open(slices.Concat(proxyproto.SIGV2, []byte{0x21, 0x11, 0xff, 0xff})).expectEnd()
		e.refused(proxyBad, 3)
		e.open(slices.Concat(headerFrom(2, "192.0.2.7:1"), headerFrom(1, "10.0.0.1:1"))).expectEnd()
		e.refused(proxyForbidden, 1)
		b.expectNothing()
	})
}

// Reported of other proxies: gravitational/teleport#65089.
func TestProxyHeaderIsRefusedFromOthers(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, listed := range []Ranges{nil, ranges("127.0.0.2/32")} {
			b := t.server()
			e := t.start(Config{ProxyFrom: listed, Routes: []Route{fallback(b)}})
			for _, version := range []byte{1, 2} {
				header := headerFrom(version, "10.0.0.1:1")
				client := e.open(header[:1])
				time.Sleep(time.Millisecond)
				client.send(header[1:])
				client.expectEnd()
			}
			e.refused(proxyForbidden, 2)
			talk(e.reach(b, msgpack))
		}
	})
}

// Reported of other proxies: cloudfoundry/gorouter#141.
func TestSilentBalancerHoldsNobodyUp(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{ProxyFrom: loopback, HelloTimeout: Duration(time.Second), Routes: []Route{fallback(b)}})
		silent, stuck := e.open(), e.open([]byte("PROXY TCP4"))
		e.open(headerFrom(1, "192.0.2.7:1"), msgpack)
		b.next().expect(msgpack)
		silent.expectEnd()
		stuck.expectEnd()
		e.refused(helloTimeout, 1)
	})
}

// FuzzParseHeader checks that a header's verdict, once given, does not depend
// on what follows it or on how it was split.
func FuzzParseHeader(f *testing.F) {
	f.Add(headerFrom(1, "192.0.2.7:1"), uint8(9))
	f.Add(append(headerFrom(2, "[2001:db8::7]:1"), 22, 3, 1), uint8(52))
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		part, partSize, partErr := parseHeader(data[:min(int(cut), len(data))], defaultMaxHello)
		whole, size, err := parseHeader(data, defaultMaxHello)
		if partSize == 0 && partErr == nil {
			return
		}
		if size != partSize || size > len(data) || (err == nil) != (partErr == nil) || err == nil && !whole.EqualsTo(part) {
			t.Fatalf("part: %v, %d, %v; whole: %v, %d, %v", part, partSize, partErr, whole, size, err)
		}
	})
}
