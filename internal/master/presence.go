package master

import (
	"context"
	"maps"
	"net/netip"
	"time"

	"strait/internal/store"
)

// A sighting is what one node, or all together, have of a minion.
type sighting struct {
	subscribed bool
	address    netip.Addr // of its oldest stream
}

// Present returns the minions that have a stream to any node, each with the address that it comes from. What other nodes
// have is known within a second or two.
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
		if len(seat.streams) > 0 {
			seen[id] = seat.sighting()
		}
	}
	return seen
}

// sighting is zero for a nil seat.
func (s *seat) sighting() (seen sighting) {
	if s == nil {
		return seen
	}
	if seen.subscribed = len(s.streams) > 0; seen.subscribed {
		seen.address = s.streams[0].conn.source.Addr()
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

// addOthers adds what the other nodes that are alive have reported.
func (t *live) addOthers(ctx context.Context, seen map[string]sighting) error {
	others, err := aliveNodes(ctx, t.server.store)
	delete(others, t.server.node.id)
	if err != nil || len(others) == 0 {
		return err
	}
	for row, err := range t.rows.Presence(ctx) {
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
func (s *seats) update(node string, reported map[string]sighting) (rows []store.Presence) {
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
		row := store.Presence{Minion: id, Node: node, Subscribed: seen.subscribed}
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
	Proven bool      `json:"proven"` // false until a ZeroMQ minion has answered its challenge
	Since  time.Time `json:"since"`
}

// streamsAbout returns the subscriptions of an id, or from an address.
func (t *live) streamsAbout(who string) (found []StreamInfo) {
	address, _ := netip.ParseAddr(who)
	add := func(st *stream, id string, proven bool) {
		if c := st.conn; id == who || c.source.Addr() == address.Unmap() {
			found = append(found, StreamInfo{id, c.source.String(), c.secure, proven, st.since})
		}
	}
	for _, st := range t.seats.allStreams() {
		add(st, st.minion.ID, true)
	}
	for s, m := range t.challenges.Unproven() {
		add(s.(*zeroMQSubscriber).stream, m.ID, false)
	}
	return found
}
