package roster

import (
	"hash/maphash"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"strait/internal/wire"
)

// A source may try freeTries keys for each box, which is less work than the sign-in that anyone can ask for, and beyond
// that triesPerSecond. When those run out, the minion is told to sign in, which puts it among the first to be tried.
const (
	freeTries      = 1 << 14
	triesPerSecond = 1 << 20
	// Sources share this many allowances, by a hash that they cannot predict, so that their number does not matter.
	allowances = 64
)

var sourceSeed = maphash.MakeSeed()

// A Search is for the sender of a box. Hellos, and requests in envelope version 2, do not name theirs.
type Search struct {
	Source netip.Addr
	Old    bool    // the envelope has version 2, so those that have spoken a later one are passed over
	Likely *Member // is tried first, and may be nil
	// Tries is set to the number of keys that were tried.
	Tries int
}

// Identify finds the member under whose AES key a box is sealed, and opens it. It tries the likely one, then those that
// come from the source, newest first, then everyone. With no match, the member is nil.
func (r *Roster) Identify(s *Search, box []byte, c Clock) (*Member, []byte, *wire.Key) {
	probe := wire.NewProbe(box)
	if probe == nil {
		return nil, nil, nil
	}
	m, key := r.search(s, probe, c)
	if m == nil {
		return nil, nil, nil
	}
	// Only the holder of a key, or of a box under it, can make one that fits; and only that key.
	packed, err := key.Open("", box)
	if err != nil {
		return nil, nil, nil
	}
	if m != s.Likely {
		r.Found(m, s.Source)
	}
	return m, packed, key
}

func (r *Roster) search(s *Search, probe *wire.Probe, c Clock) (*Member, *wire.Key) {
	for key := range s.Likely.inUse(c) {
		if s.Tries++; probe.Fits(key) {
			return s.Likely, key
		}
	}
	for _, list := range r.candidates(s) {
		for keys := range list.schedules(c, r.secrets.Load()) {
			if (s.Tries+len(keys))/freeTries > s.Tries/freeTries && !r.allow(s.Source, c.Now) {
				return nil, nil
			}
			for i, key := range keys {
				if probe.FitsSchedule(key.schedule) && key.member.Accepted() {
					s.Tries += i + 1
					return key.member, key.key
				}
			}
			s.Tries += len(keys)
		}
	}
	return nil, nil
}

func (r *Roster) candidates(s *Search) (lists [2]recent) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i, source := range [...]netip.Addr{s.Source, {}} {
		if list := r.origins.lists[origin{source, s.Old}]; list != nil {
			lists[i] = *list
		}
	}
	return lists
}

// allow reports whether a source may try freeTries more keys.
func (r *Roster) allow(source netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	allowance := &r.allowance[maphash.Comparable(sourceSeed, source)%allowances]
	if *allowance == nil {
		*allowance = rate.NewLimiter(triesPerSecond, triesPerSecond)
	}
	return (*allowance).AllowN(now, freeTries)
}
