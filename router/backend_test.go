package router

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

const often = Duration(10 * time.Millisecond)

func (e *edge) backend(i int) BackendStatus { return e.Status().Routes[0].Backends[i] }

func TestFewestStreamsFirst(t *testing.T) {
	eachRelay(t, func(t lab) {
		a, b := t.server(), t.server()
		e := t.start(Config{Routes: []Route{{Default: true, Backends: slices.Concat(a.addrs, b.addrs), MaxStreamsPerBackend: 3}}})
		open := func(want *server) peer {
			client := e.open(msgpack)
			want.nextSpeaking(msgpack)
			return client
		}
		var onA []peer
		for range 3 {
			onA = append(onA, open(a))
			open(b)
		}
		e.open(msgpack).expectEnd()
		e.refused(overBackend, 1)

		onA[0].reset()
		onA[1].reset()
		e.holds(4)
		open(a)
		open(a)
	})
}

func TestNextBackendAfterAFailedDial(t *testing.T) {
	eachRelay(t, func(t lab) {
		dying, alive := t.server(), t.server()
		e := t.start(Config{HealthInterval: Duration(time.Hour), Routes: []Route{
			{Names: []string{"a.test"}, Backends: slices.Concat(dying.addrs, alive.addrs)},
			{Names: []string{"dead.test"}, Backends: []string{t.deadAddr(), t.deadAddr()}},
		}})
		dying.next().expectEnd() // its one health check
		t.must(dying.Close())
		flight := helloFor("a.test")
		for range 3 {
			talk(e.open(flight), alive.nextSpeaking(flight))
		}
		if got := e.backend(0); got.Up || got.Failures != 1 {
			t.Errorf("the dead backend is %+v, want it down and dialled once", got)
		}
		e.open(helloFor("dead.test")).expectEnd()
		e.refused(noBackend, 1)
	})
}

func TestHealthChecks(t *testing.T) {
	eachRelay(t, func(t lab) {
		a, b := t.serverAt("127.0.0.3:0"), t.server()
		e := t.start(Config{HealthInterval: often, Routes: []Route{{Default: true, Backends: slices.Concat(a.addrs, b.addrs)}}})
		t.must(a.Close())
		t.eventually("the backend to be down", func() bool { return !e.backend(0).Up })
		e.open(msgpack)
		b.nextSpeaking(msgpack)
		if n := e.backend(0).Failures; n > 0 {
			t.Errorf("a backend known to be down was dialled %d times", n)
		}
		a = t.serverAt(a.addrs[0])
		t.eventually("the backend to be up", func() bool { return e.backend(0).Up })
		e.open(msgpack)
		a.nextSpeaking(msgpack)
	})
}

func TestBackendThoughtDownIsStillTried(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.serverAt("127.0.0.4:0")
		e := t.start(Config{HealthInterval: Duration(time.Hour), Routes: []Route{fallback(b)}})
		t.must(b.Close())
		e.open(msgpack).expectEnd()
		b = t.serverAt(b.addrs[0])
		talk(e.open(msgpack), b.nextSpeaking(msgpack))
	})
}

func TestNamesAreResolvedAgain(t *testing.T) {
	eachRelay(t, func(t lab) {
		old := t.serverAt("127.0.0.5:0")
		port := netip.MustParseAddrPort(old.addrs[0]).Port()
		moved := t.serverAt(joinAddress("127.0.0.6", port))
		var answer atomic.Value
		var asked atomic.Int32
		answer.Store("")
		e := t.start(Config{
			ResolveInterval: often,
			Routes:          []Route{{Default: true, Backends: []string{joinAddress("master.test", port)}}},
			lookup: func(_ context.Context, _, host string) ([]netip.Addr, error) {
				asked.Add(1)
				addr, err := netip.ParseAddr(answer.Load().(string))
				if err != nil || host != "master.test" {
					return nil, errors.New("no such host")
				}
				return []netip.Addr{addr}, nil
			},
		})
		e.open(msgpack).expectEnd()
		e.refused(noBackend, 1)
		resolveTo := func(addr string) {
			answer.Store(addr)
			before := asked.Load()
			t.eventually("a lookup", func() bool { return asked.Load() > before+1 })
		}

		resolveTo("127.0.0.5")
		client, backend := e.reach(old, msgpack)
		resolveTo("127.0.0.6")
		e.reach(moved, msgpack)
		resolveTo("") // the last good answer stands
		e.reach(moved, msgpack)
		talk(client, backend)
	})
}

// Reported of other proxies: haproxy/haproxy#579.
func TestSourceAddresses(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		// An address that is not this host's fails as one without a free port does.
		sources := []string{"127.0.0.2", "192.0.2.1", "::1", "127.0.0.3"}
		e := t.start(Config{Routes: []Route{
			{Default: true, Backends: b.addrs, SourceAddresses: sources},
			{Names: []string{"spent.test"}, Backends: b.addrs, SourceAddresses: sources[1:2]},
		}})
		seen := map[string]int{}
		for range 6 {
			_, backend := e.reach(b, msgpack)
			seen[netip.MustParseAddrPort(backend.RemoteAddr().String()).Addr().String()]++
		}
		if len(seen) != 2 || seen["127.0.0.2"] == 0 || seen["127.0.0.3"] == 0 {
			t.Errorf("streams came from %v", seen)
		}

		before := e.counters.noPorts.Load()
		e.open(helloFor("spent.test")).expectEnd()
		e.refused(noBackend, 1)
		if tries := e.counters.noPorts.Load() - before; tries != 1 || !e.backend(0).Up {
			t.Errorf("out of ports: %d tries, and the backend is %+v", tries, e.backend(0))
		}
	})
}
