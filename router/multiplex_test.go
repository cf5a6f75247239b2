package router

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"testing"
	"time"

	"strait/internal/alpn"
	"strait/internal/mux"
)

// A machine is a relay's one connection.
type machine struct {
	*mux.Session
	t lab
}

// offerMux starts TLS as a relay does, and reports whether the edge takes strait-mux.
func offerMux(p peer, roots *x509.CertPool) (peer, bool) {
	p = p.secure(&tls.Config{ServerName: "old.test", RootCAs: roots, NextProtos: []string{alpn.Request, alpn.Heartbeat, alpn.Mux}})
	return p, p.Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol == alpn.Mux
}

func (t lab) machine(p peer, roots *x509.CertPool) machine {
	t.Helper()
	p, taken := offerMux(p, roots)
	if !taken {
		t.Fatal("the edge does not take strait-mux")
	}
	s := mux.Client(p.Conn, time.Hour)
	t.Cleanup(func() { _ = s.Close() })
	return machine{s, t}
}

func (m machine) open(kind mux.Kind) peer {
	m.t.Helper()
	stream, err := m.Open(kind, nil)
	m.t.must(err)
	return m.t.peer(stream)
}

// stockMaster returns a route to two ports.
func (t lab) stockMaster() (route Route, roots *x509.CertPool, requests, publishes *server) {
	requests, publishes = t.server(), t.server()
	route, roots = t.terminating("old.test", requests)
	route.PublishBackends = publishes.addrs
	return route, roots, requests, publishes
}

func TestMultiplexedStreamsGetConnectionsOfTheirOwn(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, publishes := t.stockMaster()
		route.ProxyProtocol = true
		e := t.start(Config{Routes: []Route{route}})
		m := t.machine(e.open(), roots)
		if role, err := m.Role(t.Context()); role != mux.Edge || err != nil {
			t.Errorf("the edge's role is %d, %v", role, err)
		}
		for kind, want := range map[mux.Kind]*server{mux.Request: requests, mux.Publish: publishes} {
			client, backend := m.open(kind), want.next()
			backend.expectHeader(client.LocalAddr().String(), e.port("all routes"), "old.test")
			talk(client, backend)

			go func() { _, _ = client.Write(flood()[:2<<20]); _ = client.Conn.(*mux.Stream).CloseWrite() }()
			backend.expect(flood()[:2<<20])
			backend.expectEnd()
			go func() { _, _ = backend.Write(flood()[:2<<20]); _ = backend.Close() }()
			client.expect(flood()[:2<<20])
			client.expectEnd()
		}
		t.must(m.Close())
		e.holds(0)
	})
}

func TestMultiplexedInTunnel(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, publishes := t.stockMaster()
		e := t.start(Config{Tunnel: &Tunnel{Listen: anyPort}, Routes: []Route{route}})
		m := t.machine(t.dial(e.port("tunnel")).tunnel(nil), roots)
		talk(m.open(mux.Request), requests.next())
		talk(m.open(mux.Publish), publishes.next())
	})
}

func TestUnreadMultiplexedStreamHoldsUpNoOther(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, publishes := t.stockMaster()
		m := t.machine(t.start(Config{Routes: []Route{route}}).open(), roots)
		unread := m.open(mux.Request)
		download := requests.next()
		go func() { _, _ = download.Write(flood()) }()
		unread.expect(flood()[:1])
		talk(m.open(mux.Publish), publishes.next())
	})
}

func TestOnlySaltRoutesMultiplex(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, c := range []struct {
			publishes bool
			multiplex *bool
			want      bool
		}{{false, nil, false}, {true, nil, true}, {true, new(false), false}, {false, new(true), true}} {
			route, roots, requests, _ := t.stockMaster()
			if route.Multiplex = c.multiplex; !c.publishes {
				route.PublishBackends = nil
			}
			client, taken := offerMux(t.start(Config{Routes: []Route{route}}).open(), roots)
			if taken != c.want {
				t.Errorf("with %+v, strait-mux is taken: %t", c, taken)
			} else if !taken {
				talk(client, requests.next())
			}
		}
		passed := named("a.test", t.server())
		passed.Multiplex = new(true)
		if err := (&Config{Listen: anyPort, Routes: []Route{passed}}).Check(); err == nil {
			t.Error("a route that passes TLS through may multiplex")
		}
	})
}

func TestMultiplexedStreamsCountInLimits(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, ofEdge := range []bool{true, false} {
			route, roots, requests, _ := t.stockMaster()
			cfg := Config{Routes: []Route{route}}
			if limits := (Limits{MaxStreamsPerSource: 2}); ofEdge {
				cfg.Limits = limits
			} else {
				cfg.Routes[0].Limits = limits
			}
			e := t.start(cfg)
			m := t.machine(e.open(), roots)
			var backends []peer
			for range 2 {
				client, backend := m.open(mux.Request), requests.next()
				talk(client, backend)
				backends = append(backends, backend, client)
			}
			m.open(mux.Request).expectEnd()
			e.refused(overSourceStreams, 1)
			requests.expectNothing()

			for _, end := range backends {
				t.must(end.Close())
			}
			e.holds(1) // the connection itself
			talk(m.open(mux.Request), requests.next())
		}
	})
}

func TestReloadAppliesToNewMultiplexedStreams(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, _ := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		m := t.machine(e.open(), roots)
		old, oldBackend := m.open(mux.Request), requests.next()
		reload := func(routes ...Route) { t.must(e.Reload(&Config{Listen: anyPort, Routes: routes, plain: t.plain})) }

		moved := t.server()
		route.Backends = moved.addrs
		reload(route)
		talk(m.open(mux.Request), moved.next())

		route.Deny = ranges("127.0.0.0/8")
		reload(route)
		m.open(mux.Request).expectEnd()
		e.refused(denied, 1)

		other := t.server()
		reload(named("*.test", other))
		m.open(mux.Request).expectEnd()
		e.refused(routeChanged, 1)
		<-m.GoingAway()
		other.expectNothing()
		talk(old, oldBackend)
	})
}

func TestDrainEndsMultiplexedConnectionBeforeItsStreams(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, _, publishes := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		client, backend := t.machine(e.open(), roots).open(mux.Publish), publishes.next()
		talk(client, backend)
		e.held.end(e.held.list()[0])
		if _, err := io.ReadAll(client); !errors.Is(err, mux.ErrLost) {
			t.Errorf("the stream ended with %v", err)
		}
		backend.expectEnd()
		e.holds(0)
	})
}

func TestDrainSendsNewStreamsAwayFirst(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, _, publishes := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		m := t.machine(e.open(), roots)
		client, backend := m.open(mux.Publish), publishes.next()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		e.Drain(ended)
		<-m.GoingAway()
		talk(client, backend)
	})
}

func TestStopSpreadsTheReturnOfRelays(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, _ := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		var machines [3]machine
		for i := range machines {
			machines[i] = t.machine(e.open(), roots)
			talk(machines[i].open(mux.Request), requests.next())
		}
		t.must(e.Close())
		waits := map[time.Duration]bool{}
		for _, m := range machines {
			<-m.Done()
			waits[m.RedialAfter()] = true
		}
		if len(waits) != len(machines) {
			t.Errorf("the relays are told to wait %v", waits)
		}
	})
}

func TestOpeningStreamsInALoopIsPaced(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, _ := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		began := time.Now()
		m := t.machine(e.open(), roots)
		const beyondBurst = 60
		for range mux.MaxStreams + beyondBurst {
			t.must(m.open(mux.Request).Close())
			t.must(requests.next().Close())
		}
		if took := time.Since(began); took < beyondBurst*time.Second/openRate {
			t.Errorf("the backend got them all in %v", took)
		}
	})
}

func TestBrokenFramingIsRefused(t *testing.T) {
	eachRelay(t, func(t lab) {
		route, roots, requests, _ := t.stockMaster()
		e := t.start(Config{Routes: []Route{route}})
		client, _ := offerMux(e.open(), roots)
		client.send([]byte("GET / HTTP/1.1\r\n"))
		e.refused(badFrame, 1)
		requests.expectNothing()
		e.holds(0)
	})
}
