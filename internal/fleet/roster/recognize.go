package roster

import (
	"iter"
	"net/netip"
	"slices"

	"strait/internal/wire"
)

// Recognize returns the member whose box seems to begin with these bytes, or nil. It tries the likely one, which may be
// nil, and then up to freeTries others, the newest at the source first. The answer proves nothing, since the start of a
// box can be copied.
func (r *Roster) Recognize(start []byte, likely *Member, source netip.Addr, c Clock) *Member {
	probe := wire.NewProbe(start)
	if probe == nil {
		return nil
	}
	if likely.fitsRequest(probe, c) {
		return likely
	}
	tries := 0
	for _, list := range r.candidates(&Search{Source: source}) {
		for m := range list.members() {
			if m.fitsRequest(probe, c) {
				return m
			}
			if tries++; tries == freeTries {
				return nil
			}
		}
	}
	return nil
}

// fitsRequest tries the keys that the member's requests may come under.
func (m *Member) fitsRequest(probe *wire.Probe, c Clock) bool {
	if !m.Accepted() {
		return false
	}
	for _, keys := range [...]*Keys{m.Keys(c), m.Previous(c)} {
		if keys != nil && (probe.Fits(keys.Session) || m.Old() && probe.Fits(keys.AES)) {
			return true
		}
	}
	return false
}

// members yields the list, newest first.
func (l recent) members() iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		for i := len(l.pages); i >= 0; i-- {
			some := l.rest
			if i < len(l.pages) {
				some = l.pages[i].members
			}
			for _, m := range slices.Backward(some) {
				if !yield(m) {
					return
				}
			}
		}
	}
}
