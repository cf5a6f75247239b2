package fleet

import (
	"errors"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"strait/internal/fleet/roster"
	"strait/internal/refusal"
)

const (
	// MaxUnknownStreams bounds a minion's streams from sources that have sent no request of its. A hello can be replayed,
	// so these must never take the places of the minion's own.
	MaxUnknownStreams = 8
	// keepSources is how many of the sources of a minion's requests are remembered.
	keepSources = 4
	// walkAtOnce is how many sessions a walk over all of them looks at before it lets others have the lock.
	walkAtOnce = 256
	// manyStreams is the most that routine checks walk over at their usual pace.
	manyStreams = 50_000
)

// A Conn is a connection that has carried a request of a minion's.
type Conn interface {
	Source() netip.Addr
	Serving() bool // a request is under way
	Close()
}

// A Stream is a connection that carries jobs to a minion.
type Stream interface {
	Source() netip.Addr
	Info() StreamInfo
	Close()
	// Drop is Close, with a reason to report.
	Drop(why error)
	// DropIfLackingTLS drops the stream if the tenant's settings no longer allow it.
	DropIfLackingTLS()
	// BeatIfIdle has a heartbeat sent, unless something was written since a time.
	BeatIfIdle(since time.Time)
	// Ping has a challenge sent, which the minion must answer. Again is true if it has ignored an earlier one.
	Ping(jid string, again bool)
	// Listening says that the minion has raised its start event.
	Listening()
	// ReportReconnects says why the minion most likely keeps losing its subscription.
	ReportReconnects(id string, timedOut bool)
	// Flush writes what is due, for [Writers].
	Flush()
}

// ErrGone means that a minion's key is no longer accepted, or its tenant no longer served.
var ErrGone = errors.New("the minion can have no session")

// Sessions has a tenant's connected minions on this node.
type Sessions struct {
	mu              sync.Mutex
	byID            map[string]*session
	streams         int
	trustChanged    map[string]bool      // ids whose trust needs another look
	presenceChanged map[string]bool      // ids to report to other nodes; nil if there are none
	seen            map[string]time.Time // to be stored
	answered        map[string]bool      // ids of which the other nodes are to hear
	closed          bool

	lastWalk livenessWalk // belongs to CheckLiveness
}

// A session is one minion's connections. It lasts as long as there are any.
type session struct {
	minion   *roster.Member
	streams  []Stream // oldest first
	requests []Conn   // the same
	sources  []netip.Addr
	trust    *string // a digest of its trusted grains when they were last looked at
	liveness
}

// sessionOf returns a minion's session, or nil if its key is gone. The caller holds the lock, so a deletion either came
// before, or will find the session.
func (s *Sessions) sessionOf(m *roster.Member) *session {
	if s.closed || !m.Accepted() {
		return nil
	}
	if s.byID == nil {
		s.byID, s.trustChanged = map[string]*session{}, map[string]bool{}
	}
	if old := s.byID[m.ID]; old == nil || old.minion != m {
		s.closeSession(old)
		s.byID[m.ID] = &session{minion: m}
	}
	s.markPresenceChanged(m.ID)
	return s.byID[m.ID]
}

// AddConn notes that a connection has carried a valid box of a minion's.
func (s *Sessions) AddConn(c Conn, m *roster.Member, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	one, source := s.sessionOf(m), c.Source()
	if one == nil {
		return
	}
	// Minions with envelope version 2 (Salt 3005.1, 3006.4, 3007.0) leave their used connections open.
	// The first is the daemon's own, so the next idle one goes.
	if one.requests = append(one.requests, c); len(one.requests) > max(limit, 2) {
		i := 1 + max(0, slices.IndexFunc(one.requests[1:], func(other Conn) bool { return !other.Serving() }))
		one.requests[i].Close()
		one.requests = slices.Delete(one.requests, i, i+1)
	}
	if !slices.Contains(one.sources, source) {
		one.sources = append(one.sources[max(0, len(one.sources)+1-keepSources):], source)
	}
}

// RemoveConn undoes AddConn.
func (s *Sessions) RemoveConn(c Conn, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one := s.byID[id]; one != nil {
		one.requests = slices.DeleteFunc(one.requests, func(other Conn) bool { return other == c })
		s.dropIfEmpty(one)
	}
}

// AddStream adds a stream to a minion's session. Where a minion has too many, one from the middle goes, since its daemon's
// is the oldest or, after a reconnect, the newest.
func (s *Sessions) AddStream(st Stream, m *roster.Member, limits *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams >= limits.MaxStreams {
		return refusal.New(refusal.TooManyStreams, "the tenant has max_streams, %d", limits.MaxStreams)
	}
	one := s.sessionOf(m)
	if one == nil {
		return ErrGone
	}
	known := func(st Stream) bool { return slices.Contains(one.sources, st.Source()) }
	limit := limits.MaxStreamsPerMinion
	if !known(st) {
		limit = min(limit, MaxUnknownStreams)
	}
	peers := slices.DeleteFunc(slices.Clone(one.streams), func(other Stream) bool { return known(other) != known(st) })
	if len(peers) >= limit {
		extra := peers[len(peers)/2]
		extra.Drop(refusal.New(refusal.TooManyStreams, "the minion has %d streams from such sources, and a newer one takes this place", limit))
		s.removeStream(one, extra)
	}
	m.Contact.Hear()
	one.streams = append(one.streams, st)
	s.streams++
	return nil
}

// RemoveStream undoes AddStream.
func (s *Sessions) RemoveStream(st Stream, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one := s.byID[id]; one != nil {
		s.removeStream(one, st)
		s.dropIfEmpty(one)
	}
}

func (s *Sessions) removeStream(one *session, st Stream) {
	if i := slices.Index(one.streams, st); i >= 0 {
		one.streams = slices.Delete(one.streams, i, i+1)
		s.streams--
		if len(one.streams) == 0 {
			one.minion.Contact.Leave()
			s.noteSeen(one)
		}
	}
}

func (s *Sessions) dropIfEmpty(one *session) {
	s.markPresenceChanged(one.minion.ID)
	if len(one.streams)+len(one.requests) == 0 {
		delete(s.byID, one.minion.ID)
	}
}

// closeSession closes all of a session's connections. It may be nil.
func (s *Sessions) closeSession(one *session) {
	if one == nil {
		return
	}
	for _, st := range one.streams {
		st.Close()
	}
	for _, c := range one.requests {
		c.Close()
	}
	s.streams -= len(one.streams)
	s.markPresenceChanged(one.minion.ID)
	delete(s.byID, one.minion.ID)
}

// Review follows a change of an id's key or grants.
func (s *Sessions) Review(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one := s.byID[id]; one != nil && one.minion.Accepted() {
		s.trustChanged[id] = true
	} else {
		s.closeSession(one)
	}
}

// ReviewAll is Review for every connected minion.
func (s *Sessions) ReviewAll() {
	for _, id := range s.IDs() {
		s.Review(id)
	}
}

// CloseAll closes every connection, and admits no more.
func (s *Sessions) CloseAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, one := range s.byID {
		s.closeSession(one)
	}
}

// walk calls visit for each session, under the lock. It lets go of that often, so that no request or revocation waits for a
// whole fleet. A session that begins meanwhile may be left out.
func (s *Sessions) walk(visit func(*session)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	visited := 0
	for _, one := range s.byID {
		visit(one)
		if visited++; visited%walkAtOnce == 0 {
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
	}
}

// Pace stretches the period of a routine check of all sessions, so that it takes no larger share of a core in a larger fleet.
func (s *Sessions) Pace(period time.Duration) time.Duration {
	return period * time.Duration(1+s.CountStreams()/manyStreams)
}

// IDs returns the connected minions.
func (s *Sessions) IDs() []string {
	ids := make([]string, 0, s.CountStreams())
	s.walk(func(one *session) { ids = append(ids, one.minion.ID) })
	return ids
}

// AnyChanged reports whether TakeChanged would return any id.
func (s *Sessions) AnyChanged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.trustChanged) > 0
}

// TakeChanged returns the ids that Review has been told of since the last call.
func (s *Sessions) TakeChanged() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := slices.Collect(maps.Keys(s.trustChanged))
	clear(s.trustChanged)
	return ids
}

// KnowsTrust reports whether SwapTrust has been called for a minion's session.
func (s *Sessions) KnowsTrust(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id] != nil && s.byID[id].trust != nil
}

// SwapTrust notes the digest of a minion's trusted grains, and reports whether one that has streams had another.
func (s *Sessions) SwapTrust(id, digest string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	one := s.byID[id]
	if one == nil {
		return false
	}
	old := one.trust
	one.trust = &digest
	return old != nil && *old != digest && len(one.streams) > 0
}

// StreamsOf returns a minion's streams, oldest first.
func (s *Sessions) StreamsOf(id string) []Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one := s.byID[id]; one != nil {
		return slices.Clone(one.streams)
	}
	return nil
}

// EachStream calls visit for the streams of all minions. It must be quick, and not call Sessions.
func (s *Sessions) EachStream(visit func(Stream)) {
	s.walk(func(one *session) {
		for _, st := range one.streams {
			visit(st)
		}
	})
}

// CountStreams returns the number of streams.
func (s *Sessions) CountStreams() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams
}

// Empty reports whether no minion is connected.
func (s *Sessions) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID) == 0
}
