package api

import (
	"hash/maphash"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"
)

// A limit lets something happen burst times at once, and then once in each interval.
type limit struct {
	key      string
	burst    int
	interval time.Duration
}

// A pacer keeps limits for any number of keys in fixed memory. Keys that share a slot share its limit; which do so cannot
// be foreseen.
type pacer struct {
	seed  maphash.Seed
	start time.Time

	mu    sync.Mutex
	clear [1 << 15]time.Duration // for each slot, when after start it has its whole burst back
}

func newPacer() *pacer { return &pacer{seed: maphash.MakeSeed(), start: time.Now()} }

func (p *pacer) slot(l limit) *time.Duration {
	return &p.clear[maphash.String(p.seed, l.key)%uint64(len(p.clear))]
}

// wait returns how long it is until each of the limits has room.
func (p *pacer) wait(limits ...limit) (longest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range limits {
		longest = max(longest, p.waitLocked(l))
	}
	return longest
}

func (p *pacer) spend(limits ...limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range limits {
		p.spendLocked(l)
	}
}

// take spends from a limit that has room. Of one that has none, it returns how long that will last.
func (p *pacer) take(l limit) (wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wait = p.waitLocked(l); wait <= 0 {
		p.spendLocked(l)
	}
	return wait
}

func (p *pacer) waitLocked(l limit) time.Duration {
	return *p.slot(l) - time.Since(p.start) - time.Duration(l.burst-1)*l.interval
}

func (p *pacer) spendLocked(l limit) { *p.slot(l) = max(*p.slot(l), time.Since(p.start)) + l.interval }

// checkPace refuses a request for which some limit has no room.
func (r *request) checkPace(what string, limits ...limit) error {
	return r.tooMany(what, r.server.pace.wait(limits...))
}

// keepPace counts a request against a limit, or refuses it.
func (r *request) keepPace(what string, l limit) error { return r.tooMany(what, r.server.pace.take(l)) }

func (r *request) tooMany(what string, wait time.Duration) error {
	if wait <= 0 {
		return nil
	}
	seconds := int(wait/time.Second) + 1
	r.w.Header().Set("Retry-After", strconv.Itoa(seconds))
	return failure(http.StatusTooManyRequests, "too many %s; try again in %d s", what, seconds)
}

// source names where a request comes from. On IPv6, one machine has a whole /64.
func (r *request) source() string {
	peer, err := netip.ParseAddrPort(r.http.RemoteAddr)
	if err != nil {
		return "the socket"
	}
	if ip := peer.Addr().Unmap(); ip.Is4() {
		return ip.String()
	}
	return netip.PrefixFrom(peer.Addr(), 64).Masked().String()
}
