package master

import (
	"context"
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
		this := sighting{subscribed: len(seat.streams) > 0}
		if i := slices.IndexFunc(seat.streams, func(st *stream) bool { return st.proven || st.vouched.Load() }); i >= 0 {
			this.address = seat.streams[i].conn.source.Addr()
		} else if len(seat.requests) > 0 {
			this.address = seat.requests[0].source.Addr()
		}
		seen[id] = this
	}
	return seen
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

// changedSightings returns the rows that turn one report of a node's into the next.
func changedSightings(node string, old, next map[string]sighting) (rows []store.Sighting) {
	for id, s := range next {
		if s == old[id] {
			continue
		}
		row := store.Sighting{Minion: id, Node: node, Subscribed: s.subscribed}
		if s.address.IsValid() {
			row.Address = s.address.String()
		}
		rows = append(rows, row)
	}
	for id := range old {
		if _, stays := next[id]; !stays {
			rows = append(rows, store.Sighting{Minion: id, Node: node})
		}
	}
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
