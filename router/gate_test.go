package router

import (
	"net/netip"
	"slices"
	"testing"
	"time"
)

// from opens a stream as a balancer does for a client at addr.
func (e *edge) from(addr string, first []byte) peer {
	e.t.Helper()
	return e.open(slices.Concat(headerFrom(2, netip.AddrPortFrom(netip.MustParseAddr(addr), 1).String()), first))
}

// limited runs a test with the limits on the edge, and again on its route.
func (t lab) limited(limits Limits, test func(*edge, *server)) {
	for _, onRoute := range []bool{false, true} {
		b := t.server()
		cfg := Config{ProxyFrom: loopback, Limits: limits, Routes: []Route{fallback(b)}}
		if onRoute {
			cfg.Limits, cfg.Routes[0].Limits = Limits{}, limits
		}
		test(t.start(cfg), b)
	}
}

func TestAllowAndDeny(t *testing.T) {
	eachRelay(t, func(t lab) {
		t.limited(Limits{Allow: ranges("192.0.2.0/24"), Deny: ranges("192.0.2.66/32")}, func(e *edge, b *server) {
			e.from("192.0.2.66", msgpack).expectEnd()
			e.from("192.0.3.1", msgpack).expectEnd()
			e.refused(denied, 2)
			b.expectNothing()
			e.from("192.0.2.67", msgpack)
			b.next().expect(msgpack)
		})

		direct := t.start(Config{Limits: Limits{Deny: loopback}, Routes: []Route{fallback(t.server())}})
		direct.open().expectEnd()
		direct.refused(denied, 1)
	})
}

func TestStreamsPerSource(t *testing.T) {
	eachRelay(t, func(t lab) {
		t.limited(Limits{MaxStreamsPerSource: 1}, func(e *edge, b *server) {
			for _, addr := range []string{"192.0.2.1", "192.0.2.2", "2001:db8:0:1::1", "2001:db8:0:2::1"} {
				e.from(addr, msgpack)
				b.next().expect(msgpack)
			}
			e.from("192.0.2.1", msgpack).expectEnd()
			e.from("2001:db8:0:1::2", msgpack).expectEnd()
			e.refused(overSourceStreams, 2)
		})
	})
}

func TestMaxStreamsCountsAcrossReloadsAndSparesOtherRoutes(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		routes := []Route{{Names: []string{"a.test"}, Backends: b.addrs, Limits: Limits{MaxStreams: 1}}, named("b.test", b)}
		e := t.start(Config{Routes: routes})
		client, _ := e.reach(b, helloFor("a.test"))
		t.must(e.Reload(&Config{Listen: anyPort, Limits: Limits{MaxStreams: 2}, Routes: routes}))
		e.open(helloFor("a.test")).expectAlert(alertInternalError)
		e.refused(overStreams, 1)
		e.reach(b, helloFor("b.test"))
		e.open().expectEnd()
		e.refused(overStreams, 2)

		client.reset()
		e.holds(1)
		e.reach(b, helloFor("a.test"))
	})
}

func TestUnfinishedHellos(t *testing.T) {
	eachRelay(t, func(t lab) {
		for why, limits := range map[reason]Limits{overPending: {MaxPending: 2}, overSourcePending: {MaxPendingPerSource: 2}} {
			b := t.server()
			e := t.start(Config{Limits: limits, Routes: []Route{fallback(b)}})
			first := e.open()
			e.open()
			e.holds(2)
			e.open().expectEnd()
			e.refused(why, 1)
			first.send(msgpack)
			b.next().expect(msgpack)
			talk(e.reach(b, msgpack))
		}
	})
}

func TestRates(t *testing.T) {
	eachRelay(t, func(t lab) {
		for why, limits := range map[reason]Limits{overRate: {MaxRate: 1}, overSourceRate: {MaxRatePerSource: 1}} {
			t.limited(limits, func(e *edge, b *server) {
				e.from("192.0.2.1", msgpack)
				b.next().expect(msgpack)
				t.eventually("a refusal", func() bool {
					e.from("192.0.2.1", msgpack)
					return e.counters.refused[why].Load() > 0
				})
				if why == overSourceRate {
					e.from("192.0.2.2", []byte("other"))
					// On a slow machine, the first source has earned more streams meanwhile.
					for first := []byte{0}; first[0] != 'o'; {
						if _, err := b.next().Read(first); err != nil {
							t.Fatal(err)
						}
					}
				}
			})
		}
	})
}

func TestBucket(t *testing.T) {
	var b bucket
	taken := func(now time.Duration) (n int) {
		for b.take(10, now) {
			n++
		}
		return n
	}
	got := []int{taken(0), taken(50 * time.Millisecond), taken(350 * time.Millisecond), taken(time.Hour)}
	if want := []int{10, 0, 3, 10}; !slices.Equal(got, want) {
		t.Errorf("took %v, want %v", got, want)
	}
}

func TestBucketsOfQuietSourcesAreForgotten(t *testing.T) {
	g := gate{limits: Limits{MaxRatePerSource: 1}}
	for i := range 50_000 {
		g.takeFrom(source{byte(i), byte(i >> 8)}, time.Duration(i)*10*time.Millisecond)
	}
	if len(g.buckets) > 2000 {
		t.Errorf("%d buckets are kept, where 100 sources are active", len(g.buckets))
	}
}
