package router

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"strait/router/internal/relay"
)

var errUnresolved = errors.New("no backend's name has an address")

// Dial implements [relay.Session].
func (s *session) Dial(failed error) (relay.Target, bool) {
	if failed != nil {
		if s.noteFailedDial(failed) {
			s.retries++
			return s.target(), true
		}
		failed = fmt.Errorf("%s: %w", s.endpoint.addr, failed)
		s.tried = append(s.tried, s.endpoint)
		s.release()
	}
	e, full := s.pick()
	for e != nil && !e.claim(s.route.MaxStreamsPerBackend) {
		e, full = s.pick() // another stream took its last place
	}
	switch {
	case e != nil:
		s.endpoint, s.turn, s.retries = e, e.turn.Add(1), 0
		e.picked.Store(s.router.backends.picks.Add(1))
		return s.target(), true
	case failed != nil:
		s.refuse(noBackend, failed)
	case full:
		s.refuse(overBackend, nil)
	default:
		s.refuse(noBackend, errUnresolved)
	}
	return relay.Target{}, false
}

// noteFailedDial notes a failed dial, and reports whether the same endpoint is worth
// trying from another source address.
func (s *session) noteFailedDial(failed error) bool {
	s.endpoint.failures.Add(1)
	if !outOfPorts(failed) {
		s.router.backends.report(s.endpoint, failed)
		return false
	}
	s.router.counters.noPorts.Add(1)
	s.router.throttle.Warn("no_source_port", "no free port to call a backend from; add to source_addresses, or check that they are this host's",
		zap.Stringer("backend", s.endpoint.addr), zap.Error(failed))
	return int(s.retries)+1 < len(s.route.sources)
}

func outOfPorts(err error) bool {
	return errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EADDRINUSE)
}

// pick returns the best endpoint not yet tried. One that is thought to be down
// is a last resort and not ruled out, since it may have just come back.
func (s *session) pick() (best *endpoint, full bool) {
	limit := int64(s.route.MaxStreamsPerBackend)
	for _, b := range s.pool() {
		for _, e := range b.endpoints() {
			switch {
			case slices.Contains(s.tried, e):
			case limit > 0 && e.streams.Load() >= limit:
				full = true
			case best == nil || e.before(best):
				best = e
			}
		}
	}
	return best, full
}

// claim counts a stream to e, unless that would be one over limit.
func (e *endpoint) claim(limit int) bool {
	if n := e.streams.Add(1); limit == 0 || n <= int64(limit) {
		return true
	}
	e.streams.Add(-1)
	return false
}

func (s *session) pool() []*backend {
	if s.publish && len(s.route.publishes) > 0 {
		return s.route.publishes
	}
	return s.route.requests
}

// before orders endpoints: up, then fewest streams, then longest unused.
func (e *endpoint) before(other *endpoint) bool {
	if down := other.down.Load(); e.down.Load() != down {
		return down
	}
	if mine, theirs := e.streams.Load(), other.streams.Load(); mine != theirs {
		return mine < theirs
	}
	return e.picked.Load() < other.picked.Load()
}

func (s *session) target() relay.Target {
	to := s.endpoint.addr
	return relay.Target{Addr: to, Source: pickSource(s.route.sources, to.Addr(), s.turn+uint32(s.retries))}
}

// pickSource takes turns among the sources that are of the IP version of to.
// Without any it returns the zero address, which leaves the choice to the system.
func pickSource(sources []netip.Addr, to netip.Addr, turn uint32) netip.Addr {
	fitting := make([]netip.Addr, 0, 16) // on the stack, unless there are more
	for _, source := range sources {
		if source.Is4() == to.Is4() {
			fitting = append(fitting, source)
		}
	}
	if len(fitting) == 0 {
		return netip.Addr{}
	}
	return fitting[turn%uint32(len(fitting))]
}

// Connected implements [relay.Session].
func (s *session) Connected() *relay.Meter {
	s.connected, s.route, s.tried = true, nil, nil
	s.routePass.settle()
	return &s.account.meter
}

// release gives up the stream's place at its endpoint.
func (s *session) release() {
	if s.endpoint != nil {
		s.endpoint.streams.Add(-1)
		s.endpoint = nil
	}
}
