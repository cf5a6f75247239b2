package master

import (
	"context"
	"net/netip"
	"slices"
	"time"
)

// Present returns the minions that are connected, each with the address that it comes from.
//
// A tcp subscription proves its minion. A ZeroMQ subscription proves nothing, so such a minion is present only while a
// connection that has carried one of its requests is open.
func (t *Tenant) Present(ctx context.Context) (map[string]netip.Addr, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	return l.seats.present(), nil
}

func (s *seats) present() map[string]netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	present := make(map[string]netip.Addr, len(s.byID))
	for id, seat := range s.byID {
		if i := slices.IndexFunc(seat.streams, func(st *stream) bool { return st.proven }); i >= 0 {
			present[id] = seat.streams[i].conn.source.Addr()
		} else if len(seat.streams) > 0 && len(seat.requests) > 0 {
			present[id] = seat.requests[0].source.Addr()
		}
	}
	return present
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
