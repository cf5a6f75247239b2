package router

import (
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

// Reported of other proxies: letter case (openshift/origin#14157) and a final dot (traefik/traefik#9157).
func TestNames(t *testing.T) {
	eachRelay(t, func(t lab) {
		exact, long, short, rest := t.server(), t.server(), t.server(), t.server()
		e := t.start(Config{Routes: []Route{
			named("*.example.com", short), named("*.Salt.Example.com.", long), named("ACME.salt.example.com", exact), fallback(rest),
		}})
		for name, want := range map[string]*server{
			"acme.salt.example.com":     exact,
			"Acme.SALT.example.COM":     exact,
			"acme.salt.example.com.":    exact,
			"globex.salt.example.com":   long,
			"a.acme.salt.example.com":   long,
			"salt.example.com":          short,
			"acme.notsalt.example.com":  short,
			"_under-score1.example.com": short,
			"":                          rest,
		} {
			talk(e.reach(want, helloFor(name)))
		}
		unknown := []string{
			"example.com", "notexample.com", "example.com.evil.test", "192.0.2.1", ".", ".example.com", "a..example.com",
			"acme.salt.example.com..", "*.example.com", "a\n.example.com", "a\x00.example.com", strings.Repeat("a", 242) + ".example.com",
		}
		for _, name := range unknown {
			e.open(helloFor(name)).expectAlert(alertUnrecognizedName)
		}
		e.refused(unknownName, uint64(len(unknown)))
		rest.expectNothing()
	})
}

func TestClientUnderstandsTheAlert(t *testing.T) {
	eachRelay(t, func(t lab) {
		e := t.start(Config{Routes: []Route{named("a.test", t.server())}})
		err := tls.Client(e.open(), &tls.Config{ServerName: "b.test"}).Handshake()
		if err == nil || !strings.Contains(err.Error(), "unrecognized name") {
			t.Fatalf("the handshake gave %v", err)
		}
	})
}

func TestStreamsThatNameNothing(t *testing.T) {
	zeroMQ := []byte{0xff, 0, 0, 0, 0, 0, 0, 0, 1, 0x7f}
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Routes: []Route{fallback(b)}})
		for _, first := range [][]byte{msgpack, zeroMQ, []byte("POST / HTTP/1.1\r\n"), helloFor("")} {
			talk(e.reach(b, first))
		}

		closed := t.start(Config{Routes: []Route{named("a.test", b)}})
		closed.open(msgpack).expectEnd()
		closed.refused(notTLS, 1)
		closed.open(helloFor("")).expectAlert(alertUnrecognizedName)
		closed.refused(noName, 1)
		b.expectNothing()
	})
}

func inRecordsOf(size int, flight []byte) (out []byte) {
	for part := range slices.Chunk(flight[5:], size) {
		out = append(append(out, 22, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return out
}

// Reported of other proxies: segments (kubernetes/ingress-nginx#11424) and records (traefik/traefik#12787).
func TestHelloInPiecesNeverReachesTheDefault(t *testing.T) {
	eachRelay(t, func(t lab) {
		b, rest := t.server(), t.server()
		e := t.start(Config{Routes: []Route{named("a.test", b), fallback(rest)}})
		whole := helloFor("a.test")
		for _, flight := range [][]byte{whole, inRecordsOf(100, whole), inRecordsOf(1, whole)} {
			client := e.open()
			for i, piece := range slices.Collect(slices.Chunk(flight, 1+len(flight)/2000)) {
				if client.send(piece); i < 20 {
					time.Sleep(time.Millisecond) // so that the edge reads it alone
				}
			}
			client.send([]byte("early data"))
			b.next().expect(slices.Concat(flight, []byte("early data")))
		}
		rest.expectNothing()
	})
}

// Reported of other proxies: dlundquist/sniproxy#11.
func TestLargeHello(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		flight := helloFor("a.test", slices.Repeat([]string{strings.Repeat("p", 255)}, 235)...) // 60 KiB
		talk(t.start(Config{Routes: []Route{named("a.test", b)}}).reach(b, flight))

		strict := t.start(Config{MaxHello: Size(len(flight) - 1), Routes: []Route{named("a.test", b)}})
		_, _ = strict.open().Write(flight)
		strict.refused(helloTooLarge, 1)
	})
}

// Reported of other proxies: haproxy/haproxy#1924.
func TestEncryptedHelloGoesByItsOuterName(t *testing.T) {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	// An ECHConfigList (RFC 9849, section 4) whose public name is outer.test.
	contents := slices.Concat([]byte{1, 0, 0x20, 0, 32}, key.PublicKey().Bytes(), []byte("\x00\x04\x00\x01\x00\x01\x00\x0aouter.test\x00\x00"))
	list := slices.Concat([]byte{0, byte(len(contents) + 4), 0xfe, 0x0d, 0, byte(len(contents))}, contents)
	var conn recorder
	_ = tls.Client(&conn, &tls.Config{ServerName: "inner.test", EncryptedClientHelloConfigList: list}).Handshake()
	eachRelay(t, func(t lab) {
		outer := t.server()
		talk(t.start(Config{Routes: []Route{named("outer.test", outer), named("inner.test", t.server())}}).reach(outer, conn.Bytes()))
	})
}

func TestBadHellosEndOnlyTheirOwnConnection(t *testing.T) {
	eachRelay(t, func(t lab) {
		b, rest := t.server(), t.server()
		e := t.start(Config{Routes: []Route{named("a.test", b), fallback(rest)}})
		client, backend := e.reach(b, helloFor("a.test"))

		e.open([]byte{22, 3, 1, 0, 4, 1, 0, 0, 0}).expectAlert(alertDecodeError)
		e.refused(badHello, 1)
		e.open([]byte{22, 3, 1, 0, 4, 1, 1, 0, 0}).expectAlert(alertDecodeError)
		e.refused(helloTooLarge, 1)
		t.must(e.open(helloFor("a.test")[:700]).Close())
		e.refused(helloCut, 1)

		talk(client, backend)
		rest.expectNothing()
		e.holds(1)
	})
}

// Reported of other proxies: pires/go-proxyproto#65.
func TestOneDeadlineForTheHello(t *testing.T) {
	eachRelay(t, func(t lab) {
		rest := t.server()
		e := t.start(Config{HelloTimeout: Duration(300 * time.Millisecond), Routes: []Route{fallback(rest)}})
		slow := e.open()
		for piece := range slices.Chunk(helloFor(""), 1) { // would take 30 s
			if _, err := slow.Write(piece); err != nil {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
		e.refused(helloTimeout, 1)
		rest.expectNothing()
	})
}

func TestProbesAndSilenceAreNotFaults(t *testing.T) {
	eachRelay(t, func(t lab) {
		e := t.start(Config{HelloTimeout: Duration(100 * time.Millisecond), Routes: []Route{fallback(t.server())}})
		t.must(e.open().Close())
		e.open().reset()
		e.open().expectEnd()
		t.eventually("the count of silent connections", func() bool { return e.counters.silent.Load() >= 2 })
		e.holds(0)
		if w := e.warnings(); len(w) > 0 {
			t.Errorf("logged %v", w)
		}
	})
}

func TestRefusalsAreLoggedSparingly(t *testing.T) {
	eachRelay(t, func(t lab) {
		e := t.start(Config{Routes: []Route{named("a.test", t.server())}})
		for range 200 {
			e.open(msgpack).expectEnd()
		}
		e.refused(notTLS, 200)
		if n := len(e.warnings()); n > 50 {
			t.Errorf("%d lines for 200 refusals", n)
		}
	})
}

func TestOwnPortWaitsForNothing(t *testing.T) {
	eachRelay(t, func(t lab) {
		own, other := t.server(), t.server()
		e := t.start(Config{Routes: []Route{{Names: []string{"own.test"}, Listen: anyPort, Backends: own.addrs}, named("other.test", other)}})
		client, backend := t.dial(e.port("own.test")), own.next()
		backend.send([]byte("the server speaks first"))
		client.expect([]byte("the server speaks first"))

		flight := helloFor("other.test")
		t.dial(e.port("own.test"), flight)
		own.next().expect(flight)
		talk(e.reach(own, helloFor("own.test")))
		other.expectNothing()
	})
}

func TestPublishBackends(t *testing.T) {
	eachRelay(t, func(t lab) {
		requests, publishes := t.server(), t.server()
		e := t.start(Config{Routes: []Route{
			{Names: []string{"two.test"}, Backends: requests.addrs, PublishBackends: publishes.addrs}, named("one.test", requests),
		}})
		e.reach(publishes, helloFor("two.test", PublishALPN, "strait"))
		e.reach(requests, helloFor("two.test", "salt-request", "strait"))
		e.reach(requests, helloFor("two.test"))
		e.reach(requests, helloFor("one.test", PublishALPN))
	})
}

// Reported of other proxies: openshift/router#429.
func TestReload(t *testing.T) {
	eachRelay(t, func(t lab) {
		before, after := t.server(), t.server()
		own := Route{Names: []string{"gone.test"}, Listen: anyPort, Backends: before.addrs}
		e := t.start(Config{Routes: []Route{named("a.test", before), own}})
		client, backend := e.reach(before, helloFor("a.test"))
		ownPort := e.port("gone.test")
		orphan, orphanBackend := t.dial(ownPort), before.next()

		moved := named("a.test", after)
		for name, bad := range map[string]*Config{
			"duplicate":   {Listen: anyPort, Routes: []Route{moved, moved}},
			"port in use": {Listen: []string{anyPort[0], after.addrs[0]}, Routes: []Route{moved}},
		} {
			if e.Reload(bad) == nil {
				t.Fatalf("%s: the reload succeeded", name)
			}
			e.reach(before, helloFor("a.test"))
		}

		moved.Listen = anyPort
		t.must(e.Reload(&Config{Listen: anyPort, Routes: []Route{moved}}))
		e.reach(after, helloFor("a.test"))
		talk(t.dial(e.port("a.test")), after.next())
		e.open(helloFor("gone.test")).expectAlert(alertUnrecognizedName)
		if slices.ContainsFunc(e.Status().Listeners, func(l ListenerStatus) bool { return l.Address == ownPort }) {
			t.Error("the removed route still has its port")
		}
		talk(client, backend)
		talk(orphan, orphanBackend)
		if got := e.Status().Routes[0].Streams; got != 5 {
			t.Errorf("the route counts %d streams, want the 3 from before the reload and 2 more", got)
		}
	})
}

func TestCloseEndsEverything(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Routes: []Route{fallback(b)}})
		client, backend := e.reach(b, msgpack)
		pending := e.open([]byte{22})
		e.holds(2)
		t.must(e.Close())
		for _, p := range []peer{client, backend, pending} {
			p.expectEnd()
		}
		if err := e.Reload(&Config{Listen: anyPort, Routes: []Route{fallback(b)}}); err == nil {
			t.Error("a closed router reloaded")
		}
	})
}

func TestIPv6(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.serverAt("[::1]:0")
		e := t.start(Config{Listen: []string{"[::1]:0"}, Routes: []Route{{Default: true, Backends: b.addrs, ProxyProtocol: true}}})
		client := e.open(msgpack)
		if h := b.next().header(); h.SourceAddr.(*net.TCPAddr).AddrPort() != client.LocalAddr().(*net.TCPAddr).AddrPort() {
			t.Errorf("the header names %v, want %v", h.SourceAddr, client.LocalAddr())
		}
	})
}
