package router

import (
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"strait/router/internal/relay"
)

// An account is what outlives reloads of a route.
type account struct {
	label           string
	gate            gate
	meter           relay.Meter
	opened, refused atomic.Uint64
}

// A gate holds streams to a set of [Limits].
type gate struct {
	mu      sync.Mutex
	limits  Limits
	total   tally
	bucket  bucket
	sources map[source]tally  // only those with a stream
	buckets map[source]bucket // only under a rate per source
	sweepAt int               // the size at which buckets is next cleared of full ones
}

type tally struct{ streams, pending int32 }

// A source is an IPv4 address or an IPv6 /64, since whoever has one address in
// such a network has them all.
type source [16]byte

func sourceOf(addr netip.Addr) source {
	s := addr.As16()
	if addr.Is6() {
		clear(s[8:])
	}
	return s
}

// A bucket of tokens is kept as the time at which it will be full again.
type bucket time.Duration

var epoch = time.Now()

// take spends a token of a bucket that gains, and holds, rate of them a second.
func (b *bucket) take(rate int, now time.Duration) bool {
	full := max(time.Duration(*b), now) + time.Second/time.Duration(rate)
	if full-now > time.Second {
		return false
	}
	*b = bucket(full)
	return true
}

func (g *gate) setLimits(l *Limits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limits = *l
}

func (g *gate) count() tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.total
}

func reached(count int32, limit int) bool { return limit > 0 && int(count) >= limit }

// admits judges a new stream by the limits on all of them.
func (g *gate) admits() reason {
	switch l := &g.limits; {
	case reached(g.total.streams, l.MaxStreams):
		return overStreams
	case reached(g.total.pending, l.MaxPending):
		return overPending
	case l.MaxRate > 0 && !g.bucket.take(l.MaxRate, time.Since(epoch)):
		return overRate
	}
	return admitted
}

// admitsFrom judges a new stream by where it comes from.
func (g *gate) admitsFrom(addr netip.Addr) reason {
	from := sourceOf(addr)
	switch l, has := &g.limits, g.sources[from]; {
	case l.Deny.Contains(addr), len(l.Allow) > 0 && !l.Allow.Contains(addr):
		return denied
	case reached(has.streams, l.MaxStreamsPerSource):
		return overSourceStreams
	case reached(has.pending, l.MaxPendingPerSource):
		return overSourcePending
	case l.MaxRatePerSource > 0 && !g.takeFrom(from, time.Since(epoch)):
		return overSourceRate
	}
	return admitted
}

func (g *gate) takeFrom(from source, now time.Duration) bool {
	if g.buckets == nil {
		g.buckets = map[source]bucket{}
	}
	if len(g.buckets) >= g.sweepAt {
		maps.DeleteFunc(g.buckets, func(_ source, b bucket) bool { return time.Duration(b) <= now })
		g.sweepAt = 2*len(g.buckets) + 1024
	}
	b := g.buckets[from]
	ok := b.take(g.limits.MaxRatePerSource, now)
	g.buckets[from] = b
	return ok
}

// A pass is one stream's place in a gate. The zero value holds none.
type pass struct {
	gate       *gate
	source     source
	identified bool
	pending    bool
}

// enter takes a pending place in g. If addr is not known yet, identify follows.
// The source is judged first, so that one which is refused uses up nothing of
// what all share.
func (p *pass) enter(g *gate, addr netip.Addr) reason {
	g.mu.Lock()
	defer g.mu.Unlock()
	if addr.IsValid() {
		if why := g.admitsFrom(addr); why != admitted {
			return why
		}
	}
	why := g.admits()
	if why == admitted {
		p.take(g, addr)
	}
	return why
}

// resume is enter for a stream that was admitted before, perhaps by an earlier process.
func (p *pass) resume(g *gate, addr netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p.take(g, addr)
}

func (p *pass) take(g *gate, addr netip.Addr) {
	*p = pass{gate: g, source: sourceOf(addr), identified: addr.IsValid(), pending: true}
	p.add(1, 1)
}

// identify names the source of a pending stream that entered without one.
func (p *pass) identify(addr netip.Addr) reason {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	why := g.admitsFrom(addr)
	if why == admitted {
		p.add(-1, -1)
		p.take(g, addr)
	}
	return why
}

// settle says that the stream is no longer pending.
func (p *pass) settle() {
	if !p.pending {
		return
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.add(0, -1)
	p.pending = false
}

func (p *pass) leave() {
	g := p.gate
	if g == nil {
		return
	}
	p.settle()
	g.mu.Lock()
	defer g.mu.Unlock()
	p.add(-1, 0)
	*p = pass{}
}

// add is called with the gate locked.
func (p *pass) add(streams, pending int32) {
	g := p.gate
	g.total = tally{g.total.streams + streams, g.total.pending + pending}
	if !p.identified {
		return
	}
	if g.sources == nil {
		g.sources = map[source]tally{}
	}
	if has := g.sources[p.source]; has.streams+streams == 0 {
		delete(g.sources, p.source)
	} else {
		g.sources[p.source] = tally{has.streams + streams, has.pending + pending}
	}
}
