package router

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/coder/websocket"
)

// tunnel opens a WebSocket over outer, which is connected already.
func (p peer) tunnel(header http.Header) peer {
	p.t.Helper()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return p.Conn, nil }}
	socket, _, err := websocket.Dial(p.t.Context(), "ws://gate.test/tunnel", //nolint:bodyclose // the library owns it
		&websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}, HTTPHeader: header})
	p.t.must(err)
	p.t.Cleanup(func() { _ = socket.CloseNow() })
	return peer{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), p.t}
}

func TestTunnelCarriesStreamsRoutedAsUsual(t *testing.T) {
	eachRelay(t, func(t lab) {
		b, old := t.server(), t.server()
		gate, gateRoots := t.terminating("gate.test", b)
		terminated, oldRoots := t.terminating("old.test", old)
		e := t.start(Config{
			Tunnel: &Tunnel{Names: gate.Names, Cert: gate.Cert, Key: gate.Key, Listen: anyPort},
			Routes: []Route{{Names: []string{"a.test"}, Backends: b.addrs, ProxyProtocol: true}, terminated},
		})
		for _, open := range []func() peer{
			func() peer { return t.dial(e.port("tunnel")) },
			func() peer {
				return e.open().secure(&tls.Config{ServerName: "gate.test", RootCAs: gateRoots, NextProtos: []string{"h2", "http/1.1"}})
			},
		} {
			outer, flight := open(), helloFor("a.test")
			client := outer.tunnel(http.Header{"X-Forwarded-For": {"10.0.0.1"}})
			client.send(flight[:9])
			client.send(flight[9:])
			backend := b.next()
			backend.expectHeader(outer.LocalAddr().String(), outer.RemoteAddr().String(), "a.test")
			backend.expect(flight)
			go func() { _, _ = client.Write(flood()[:1<<20]) }() // one message, far above the library's default limit
			backend.expect(flood()[:1<<20])
			talk(client, backend)
			t.must(backend.Close())
			client.expectEnd()

			client = open().tunnel(nil)
			talk(client.secure(&tls.Config{ServerName: "old.test", RootCAs: oldRoots}), old.next())

			client = open().tunnel(nil)
			client.send(helloFor("unknown.test"))
			client.expectAlert(alertUnrecognizedName)
			client = open().tunnel(nil)
			client.send(helloFor("gate.test"))
			client.expectEnd()
			client = open().tunnel(nil)
			client.send(headerFrom(2, "10.0.0.1:1"))
			client.expectEnd()
		}
		e.refused(unknownName, 2)
		e.refused(badTunnel, 2)
		e.refused(proxyForbidden, 2)
	})
}

func TestTunnelRefusesOtherRequests(t *testing.T) {
	eachRelay(t, func(t lab) {
		e := t.start(Config{Tunnel: &Tunnel{Listen: anyPort}, Routes: []Route{fallback(t.server())}})
		for request, status := range map[string]string{
			"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n": "404",
			"GET /tunnel HTTP/1.1\r\nHost: a\r\n\r\n":  "426",
			"nonsense\r\n\r\n":                         "400",
		} {
			client := t.dial(e.port("tunnel"), []byte(request))
			client.expect([]byte("HTTP/1.1 " + status))
			_, _ = io.ReadAll(client)
		}
		e.refused(badTunnel, 3)
		e.holds(0)
	})
}

func TestTunnelBelievesItsBalancer(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{
			Limits: Limits{Allow: ranges("192.0.2.0/24")},
			Tunnel: &Tunnel{Listen: anyPort, ForwardedFrom: loopback},
			Routes: []Route{{Default: true, Backends: b.addrs, ProxyProtocol: true}},
		})
		t.dial(e.port("tunnel")).tunnel(http.Header{"X-Forwarded-For": {"192.0.2.7"}}).send(msgpack)
		b.next().expectHeader("192.0.2.7:0", e.port("tunnel"), "")
		forged := "GET /tunnel HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.7, 203.0.113.9\r\n\r\n"
		t.dial(e.port("tunnel"), []byte(forged)).expect([]byte("HTTP/1.1 403"))
		e.refused(denied, 1)
	})
}

func TestForwardedClient(t *testing.T) {
	for want, lines := range map[string][]string{
		"10.0.0.1:9":      nil,
		"192.0.2.7:0":     {"203.0.113.9, 192.0.2.7"},
		"192.0.2.8:0":     {"203.0.113.9", "192.0.2.8 , 10.0.0.2"},
		"192.0.2.9:4000":  {"192.0.2.9:4000"},
		"[2001:db8::1]:0": {"2001:db8::1%eth0\n"},
		"10.0.0.2:0":      {"192.0.2.7, unknown, 10.0.0.2"},
	} {
		got := forwardedClient(http.Header{"X-Forwarded-For": lines}, netip.MustParseAddrPort("10.0.0.1:9"), ranges("10.0.0.0/8"))
		if got.String() != want {
			t.Errorf("%q gives %v, want %s", lines, got, want)
		}
	}
}
