package roster

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"strait/internal/wire"
)

// Trying a key costs 35 to 115 ns. A source may try freeTries for each box, which is less work than the sign-in that
// anyone can ask for, and beyond that triesPerSecond. When those run out, the minion is told to sign in, which puts it
// among the first to be tried.
const (
	freeTries      = 4096
	triesPerSecond = 1 << 20
	// Sources share this many allowances, by a hash that they cannot predict, so that their number does not matter.
	allowances = 64
)

var sourceSeed = maphash.MakeSeed()

// search has the orders in which keys are tried. It is under the roster's lock.
type search struct {
	all       recent
	bySource  map[netip.Addr]*recent
	allowance [allowances]*rate.Limiter
}

// recent lists members, newest last. What it has listed is never overwritten, so a copy of the slice can be read
// without the lock.
type recent struct {
	members []*Member
	tidied  int // the length after the last tidy
}

func (l *recent) add(m *Member, belongs func(*Member) bool) {
	if n := len(l.members); n > 0 && l.members[n-1] == m {
		return
	}
	if l.members = append(l.members, m); len(l.members) > 2*l.tidied+8 {
		l.tidy(belongs)
	}
}

// tidy keeps the newest mention of each member that still belongs.
func (l *recent) tidy(belongs func(*Member) bool) {
	var kept []*Member
	seen := map[*Member]bool{}
	for _, m := range slices.Backward(l.members) {
		if !seen[m] && belongs(m) {
			kept, seen[m] = append(kept, m), true
		}
	}
	slices.Reverse(kept)
	l.members, l.tidied = kept, len(kept)
}

// SignedIn notes where a member's key was just sent. That is only a hint for Identify, and proves nothing.
func (r *Roster) SignedIn(m *Member, source netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.search
	if s.bySource == nil {
		s.bySource = map[netip.Addr]*recent{}
	}
	if s.bySource[source] == nil {
		if len(s.bySource) > 2*len(r.members)+8 {
			s.dropEmptySources()
		}
		s.bySource[source] = &recent{}
	}
	m.signedInFrom = source
	s.bySource[source].add(m, signedInFrom(source))
}

func signedInFrom(source netip.Addr) func(*Member) bool {
	return func(m *Member) bool { return m.Accepted() && m.signedInFrom == source }
}

func (s *search) dropEmptySources() {
	for source, list := range s.bySource {
		if list.tidy(signedInFrom(source)); len(list.members) == 0 {
			delete(s.bySource, source)
		}
	}
}

// Identify finds the member under whose AES key a box is sealed, and opens it. Hellos, and requests in envelope
// version 2, do not name their sender. It tries likely, which may be nil, then those that signed in from the source,
// newest first, then everyone. With no match, the member is nil.
func (r *Roster) Identify(source netip.Addr, box []byte, c Clock, likely *Member) (*Member, []byte, *wire.Key) {
	probe := wire.NewProbe(box)
	if probe == nil {
		return nil, nil, nil
	}
	tries := 0
	for _, list := range r.candidates(source, likely) {
		for _, m := range slices.Backward(list) {
			if tries++; tries%freeTries == 0 && !r.allow(source, c.Now) {
				return nil, nil, nil
			}
			if !m.Accepted() {
				continue
			}
			for _, keys := range [...]*Keys{m.Keys(c), m.Previous(c)} {
				if keys == nil || !probe.Fits(keys.AES) {
					continue
				}
				// Only the holder of a key, or of a box under it, can make one that fits; and only that key.
				packed, err := keys.AES.Open("", box)
				if err != nil {
					return nil, nil, nil
				}
				return m, packed, keys.AES
			}
		}
	}
	return nil, nil, nil
}

func (r *Roster) candidates(source netip.Addr, likely *Member) [3][]*Member {
	r.mu.RLock()
	defer r.mu.RUnlock()
	lists := [3][]*Member{{likely}, nil, r.search.all.members}
	if near := r.search.bySource[source]; near != nil {
		lists[1] = near.members
	}
	return lists
}

// allow reports whether a source may try freeTries more keys.
func (r *Roster) allow(source netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	allowance := &r.search.allowance[maphash.Comparable(sourceSeed, source)%allowances]
	if *allowance == nil {
		*allowance = rate.NewLimiter(triesPerSecond, triesPerSecond)
	}
	return (*allowance).AllowN(now, freeTries)
}
