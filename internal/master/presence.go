package master

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// A sighting is what one node, or all together, have of a minion.
type sighting struct {
	subscribed bool
	address    netip.Addr // of a connection that has proven the minion
}

// Present returns the minions that are connected to any node, each with the address that it comes from. What other
// nodes have is known within a second or two.
//
// A tcp subscription proves its minion. A ZeroMQ subscription proves nothing, so such a minion is present only while a
// connection that has carried one of its requests is open, to the same node or another, or once it has answered a job
// that only this subscription carried.
func (t *Tenant) Present(ctx context.Context) (map[string]netip.Addr, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	seen := l.seats.sightings()
	if t.server.store.Shared() {
		if err := l.addOthers(ctx, seen); err != nil {
			return nil, err
		}
	}
	present := make(map[string]netip.Addr, len(seen))
	for id, s := range seen {
		if s.subscribed && s.address.IsValid() {
			present[id] = s.address
		}
	}
	return present, nil
}

func (s *seats) sightings() map[string]sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := make(map[string]sighting, len(s.byID))
	for id, seat := range s.byID {
		seen[id] = seat.sighting()
	}
	return seen
}

// sighting is zero for a nil seat.
func (s *seat) sighting() (seen sighting) {
	if s == nil {
		return seen
	}
	seen.subscribed = len(s.streams) > 0
	if i := slices.IndexFunc(s.streams, func(st *stream) bool { return st.proven || st.vouched.Load() }); i >= 0 {
		seen.address = s.streams[i].conn.source.Addr()
	} else if len(s.requests) > 0 {
		seen.address = s.requests[0].source.Addr()
	}
	return seen
}

// subscribers counts the minions that have a stream.
func (s *seats) subscribers() (n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seat := range s.byID {
		n += int64(min(len(seat.streams), 1))
	}
	return n
}

func (st *stream) noteWitness(job *value.Map) {
	if !st.proven && !st.vouched.Load() && job.Has("serial") && len(st.tenant.seats.streamsOf(st.minion.ID)) == 1 {
		st.witness.Store(job.Int("serial"))
	}
}

// vouch takes a return as proof of the ZeroMQ subscription that alone carried its job, from the same address. Without
// that a minion would come and go, since some releases close each request connection after its use.
func (s *seats) vouch(r *request) {
	for _, st := range s.streamsOf(r.minion.ID) {
		if serial := st.witness.Load(); serial != 0 && jobs.JID(serial) == r.load.Text("jid") && st.conn.source.Addr() == r.conn.source.Addr() {
			st.vouched.Store(true)
			s.mu.Lock()
			s.stir(r.minion.ID)
			s.mu.Unlock()
		}
	}
}

// addOthers adds what the other nodes that are alive have reported.
func (t *live) addOthers(ctx context.Context, seen map[string]sighting) error {
	others, err := aliveNodes(ctx, t.server.store)
	delete(others, t.server.node.id)
	if err != nil || len(others) == 0 {
		return err
	}
	for row, err := range t.rows.Sightings(ctx) {
		if err != nil {
			return err
		}
		if _, alive := others[row.Node]; !alive || !t.roster.Lookup(row.Minion).Accepted() {
			continue
		}
		s := seen[row.Minion]
		if s.subscribed = s.subscribed || row.Subscribed; !s.address.IsValid() {
			s.address, _ = netip.ParseAddr(row.Address) // invalid if it is empty
		}
		seen[row.Minion] = s
	}
	return nil
}

// stir notes that a minion's sighting may have changed. The caller holds the lock.
func (s *seats) stir(id string) {
	if s.stirred != nil {
		s.stirred[id] = true
	}
}

// update brings what a node has reported up to date, and returns the rows that say so. It looks only at the minions that
// have stirred since the last call, unless nothing is reported.
func (s *seats) update(node string, reported map[string]sighting) (rows []store.Sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := maps.Keys(s.stirred)
	if len(reported) == 0 {
		ids = maps.Keys(s.byID)
	}
	for id := range ids {
		seen := s.byID[id].sighting()
		if seen == reported[id] {
			continue
		}
		if reported[id] = seen; seen == (sighting{}) {
			delete(reported, id)
		}
		row := store.Sighting{Minion: id, Node: node, Subscribed: seen.subscribed}
		if seen.address.IsValid() {
			row.Address = seen.address.String()
		}
		rows = append(rows, row)
	}
	s.stirred = map[string]bool{}
	return rows
}

// A StreamInfo describes an open publish stream.
type StreamInfo struct {
	Minion string    `json:"minion"`
	Source string    `json:"source"`
	TLS    bool      `json:"tls"`
	Proven bool      `json:"proven"` // false on ZeroMQ, where the name is only claimed
	Since  time.Time `json:"since"`
}

// about returns the streams of an id, or from an address.
func (s *seats) about(who string) (found []StreamInfo) {
	address, _ := netip.ParseAddr(who)
	for _, st := range s.allStreams() {
		if c := st.conn; st.minion.ID == who || c.source.Addr() == address.Unmap() {
			found = append(found, StreamInfo{st.minion.ID, c.source.String(), c.secure, st.proven, st.since})
		}
	}
	return found
}
