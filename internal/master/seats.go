package master

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"strait/internal/master/roster"
)

const (
	// maxStrangers bounds a minion's streams from sources that have sent no request of its. A hello can be replayed,
	// so these must never take the places of the minion's own.
	maxStrangers = 8
	// keepSources is how many of the sources of a minion's requests are remembered.
	keepSources = 4
)

// seats has a tenant's connected minions on this node.
type seats struct {
	mu      sync.Mutex
	byID    map[string]*seat
	streams int
	changed map[string]bool // ids whose trust needs another look
	stirred map[string]bool // ids to report to other nodes; nil if there are none
	closed  bool
}

// A seat is one minion's connections. It lasts as long as there are any.
type seat struct {
	minion   *roster.Member
	streams  []*stream // oldest first
	requests []*conn   // the same
	sources  []netip.Addr
	trust    *string // a digest of its trusted grains when they were last looked at
}

// seatOf returns a minion's seat, or nil if its key is gone. The caller holds the lock, so a deletion either came
// before, or will find the seat.
func (s *seats) seatOf(m *roster.Member) *seat {
	if s.closed || !m.Accepted() {
		return nil
	}
	if s.byID == nil {
		s.byID, s.changed = map[string]*seat{}, map[string]bool{}
	}
	if old := s.byID[m.ID]; old == nil || old.minion != m {
		s.evict(old)
		s.byID[m.ID] = &seat{minion: m}
	}
	s.stir(m.ID)
	return s.byID[m.ID]
}

// requested notes that a connection has carried a valid box of a minion's.
func (s *seats) requested(c *conn, m *roster.Member, limit int) {
	if c.member == m {
		return
	}
	c.server.conns.markProven(c)
	s.leave(c)
	c.member = m
	s.mu.Lock()
	defer s.mu.Unlock()
	seat, source := s.seatOf(m), c.source.Addr()
	if seat == nil {
		return
	}
	// Old releases leave their used connections open. The first is the daemon's own, so the next idle one goes.
	if seat.requests = append(seat.requests, c); len(seat.requests) > max(limit, 2) {
		i := 1 + max(0, slices.IndexFunc(seat.requests[1:], func(other *conn) bool { return !other.serving.Load() }))
		seat.requests[i].close()
		seat.requests = slices.Delete(seat.requests, i, i+1)
	}
	if !slices.Contains(seat.sources, source) {
		seat.sources = append(seat.sources[max(0, len(seat.sources)+1-keepSources):], source)
	}
}

// leave undoes requested.
func (s *seats) leave(c *conn) {
	if c.member == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat := s.byID[c.member.ID]; seat != nil {
		seat.requests = slices.DeleteFunc(seat.requests, func(other *conn) bool { return other == c })
		s.tidy(seat)
	}
}

// add gives a stream its place. Where a minion has too many, one from the middle goes: its daemon's is the oldest or,
// after a reconnect, the newest.
func (s *seats) add(st *stream, limits *TenantLimits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams >= limits.MaxStreams {
		return refuse(tooManyStreams, "the tenant has max_streams, %d", limits.MaxStreams)
	}
	seat := s.seatOf(st.minion)
	if seat == nil {
		return errQuiet
	}
	known := func(st *stream) bool { return slices.Contains(seat.sources, st.conn.source.Addr()) }
	limit := limits.MaxStreamsPerMinion
	if !known(st) {
		limit = min(limit, maxStrangers)
	}
	peers := slices.DeleteFunc(slices.Clone(seat.streams), func(other *stream) bool { return known(other) != known(st) })
	if len(peers) >= limit {
		victim := peers[len(peers)/2]
		victim.drop(refuse(tooManyStreams, "the minion has %d streams from such sources, and a newer one takes this place", limit))
		s.unseat(seat, victim)
	}
	seat.streams = append(seat.streams, st)
	s.streams++
	return nil
}

func (s *seats) remove(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat := s.byID[st.minion.ID]; seat != nil {
		s.unseat(seat, st)
		s.tidy(seat)
	}
}

func (s *seats) unseat(seat *seat, st *stream) {
	if i := slices.Index(seat.streams, st); i >= 0 {
		seat.streams = slices.Delete(seat.streams, i, i+1)
		s.streams--
	}
}

func (s *seats) tidy(seat *seat) {
	s.stir(seat.minion.ID)
	if len(seat.streams)+len(seat.requests) == 0 {
		delete(s.byID, seat.minion.ID)
	}
}

// evict closes all of a seat's connections. It may be nil.
func (s *seats) evict(seat *seat) {
	if seat == nil {
		return
	}
	for _, st := range seat.streams {
		st.conn.close()
	}
	for _, c := range seat.requests {
		c.close()
	}
	s.streams -= len(seat.streams)
	s.stir(seat.minion.ID)
	delete(s.byID, seat.minion.ID)
}

// review follows a change of an id's key or grants.
func (s *seats) review(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat := s.byID[id]; seat != nil && seat.minion.Accepted() {
		s.changed[id] = true
	} else {
		s.evict(seat)
	}
}

func (s *seats) reviewAll() {
	for _, id := range s.ids() {
		s.review(id)
	}
}

func (s *seats) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, seat := range s.byID {
		s.evict(seat)
	}
}

func (s *seats) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.byID))
}

func (s *seats) anyChanged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.changed) > 0
}

// takeChanged returns the ids that review has been told of since the last call.
func (s *seats) takeChanged() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := slices.Collect(maps.Keys(s.changed))
	clear(s.changed)
	return ids
}

func (s *seats) knowsTrust(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id] != nil && s.byID[id].trust != nil
}

// swapTrust notes the digest of a minion's trusted grains, and reports whether one that has streams had another.
func (s *seats) swapTrust(id, digest string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	seat := s.byID[id]
	if seat == nil {
		return false
	}
	old := seat.trust
	seat.trust = &digest
	return old != nil && *old != digest && len(seat.streams) > 0
}

func (s *seats) streamsOf(id string) []*stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat := s.byID[id]; seat != nil {
		return slices.Clone(seat.streams)
	}
	return nil
}

func (s *seats) allStreams() []*stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	streams := make([]*stream, 0, s.streams)
	for _, seat := range s.byID {
		streams = append(streams, seat.streams...)
	}
	return streams
}

func (s *seats) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams
}

func (s *seats) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID) == 0
}
