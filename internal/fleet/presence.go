package fleet

import (
	"context"
	"maps"
	"net/netip"
	"time"

	"strait/internal/store"
)

// A Presence is what one node, or all together, have of a minion.
type Presence struct {
	responds bool
	address  netip.Addr // of its oldest stream; invalid if it has none
}

// Present returns the minions that have a stream to any node and respond, each with the address that it comes from. What
// other nodes have is known within a second or two.
func (f *Fleet) Present(ctx context.Context) (map[string]netip.Addr, error) {
	seen := f.Sessions.presences()
	if f.Store.Shared() {
		if err := f.addOthers(ctx, seen); err != nil {
			return nil, err
		}
	}
	present := make(map[string]netip.Addr, len(seen))
	for id, s := range seen {
		if s.responds && s.address.IsValid() {
			present[id] = s.address
		}
	}
	return present, nil
}

func (s *Sessions) presences() map[string]Presence {
	seen := make(map[string]Presence, s.CountStreams())
	s.walk(func(one *session) {
		if len(one.streams) > 0 {
			seen[one.minion.ID] = one.presence()
		}
	})
	return seen
}

// presence is zero for a nil session.
func (s *session) presence() (seen Presence) {
	if s == nil {
		return seen
	}
	if len(s.streams) > 0 {
		seen = Presence{responds: s.responds(), address: s.streams[0].Source()}
	}
	return seen
}

// Subscribers counts the minions that have a stream, and respond.
func (s *Sessions) Subscribers() (n int64) {
	s.walk(func(one *session) {
		if len(one.streams) > 0 && one.responds() {
			n++
		}
	})
	return n
}

// addOthers adds what the other nodes that are alive have reported.
func (f *Fleet) addOthers(ctx context.Context, seen map[string]Presence) error {
	others, err := f.Store.AliveNodes(ctx)
	delete(others, f.NodeID)
	if err != nil || len(others) == 0 {
		return err
	}
	for row, err := range f.Rows.Presence(ctx) {
		if err != nil {
			return err
		}
		if _, alive := others[row.Node]; !alive || !f.Roster.Lookup(row.Minion).Accepted() {
			continue
		}
		seen[row.Minion] = seen[row.Minion].with(row)
	}
	return nil
}

// with adds what another node has reported.
func (p Presence) with(row store.Presence) Presence {
	if p.responds = p.responds || row.Subscribed; !p.address.IsValid() {
		p.address, _ = netip.ParseAddr(row.Address) // invalid if it is empty
	}
	return p
}

// presenceOf returns what all nodes have of one minion, and whether this node has a stream.
func (f *Fleet) presenceOf(ctx context.Context, id string) (seen Presence, here bool, err error) {
	f.Sessions.mu.Lock()
	seen = f.Sessions.byID[id].presence()
	f.Sessions.mu.Unlock()
	if here = seen.address.IsValid(); seen.responds || !f.Store.Shared() {
		return seen, here, nil
	}
	rows, err := f.Rows.PresenceOf(ctx, id)
	for _, row := range rows {
		if row.Node != f.NodeID {
			seen, here = seen.with(row), here && !row.Subscribed
		}
	}
	return seen, here, err
}

// markPresenceChanged notes that a minion's presence may have changed. The caller holds the lock.
func (s *Sessions) markPresenceChanged(id string) {
	if s.presenceChanged != nil {
		s.presenceChanged[id] = true
	}
}

// Report brings what a node has reported up to date, and returns the rows that say so. It looks only at the minions whose
// sessions have changed since the last call, unless nothing is reported.
func (s *Sessions) Report(node string, reported map[string]Presence) (rows []store.Presence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := maps.Keys(s.presenceChanged)
	if len(reported) == 0 {
		ids = maps.Keys(s.byID)
	}
	for id := range ids {
		seen := s.byID[id].presence()
		if seen == reported[id] {
			continue
		}
		if reported[id] = seen; seen == (Presence{}) {
			delete(reported, id)
		}
		row := store.Presence{Minion: id, Node: node, Subscribed: seen.responds}
		if seen.address.IsValid() {
			row.Address = seen.address.String()
		}
		rows = append(rows, row)
	}
	s.presenceChanged = map[string]bool{}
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

// StreamsAbout returns the subscriptions of an id, or from an address.
func (f *State) StreamsAbout(who string) (found []StreamInfo) {
	address, _ := netip.ParseAddr(who)
	add := func(st Stream, id string, proven bool) {
		if id == who || st.Source() == address.Unmap() {
			info := st.Info()
			info.Minion, info.Proven = id, proven
			found = append(found, info)
		}
	}
	ids := []string{who}
	if address.IsValid() {
		ids = f.Sessions.IDs()
	}
	for _, id := range ids {
		for _, st := range f.Sessions.StreamsOf(id) {
			add(st, id, true)
		}
	}
	for s, m := range f.Challenges.Unproven() {
		add(s.(Stream), m.ID, false)
	}
	return found
}
