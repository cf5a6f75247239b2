package roster

import (
	"hash/maphash"
	"net/netip"
	"slices"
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
	lists, one := r.candidates(s), &seeker{Search: s, probe: probe}
	if lists[0].len() < leastCrowd {
		r.scan(lists[0], c, one)
	} else {
		r.origins.crowdAt(origin{s.Source, s.Old}).search(one, func(all ...*seeker) {
			r.scan(r.candidates(s)[0], c, all...) // with those who have signed in meanwhile
		})
	}
	if !one.ended {
		r.scan(lists[1], c, one)
	}
	return one.member, one.key
}

// A seeker is a search under way.
type seeker struct {
	*Search
	probe *wire.Probe

	ended  bool // with a member, or at the source's limit
	member *Member
	key    *wire.Key
}

// scan goes through a list until every seeker has ended. Several seekers are a crowd that answers a job, each minion once,
// and those that got it first tend to answer first. So they begin with the oldest, and try last the keys that have been found before.
func (r *Roster) scan(list recent, c Clock, seekers ...*seeker) {
	var now, last []*scheduled
	isGroup := len(seekers) > 1
	for keys := range list.schedules(c, r.secrets.Load(), isGroup) {
		now = now[:0]
		for i := range keys {
			if isGroup && keys[i].found.Load() {
				last = append(last, &keys[i])
			} else {
				now = append(now, &keys[i])
			}
		}
		if seekers = r.tryAll(now, c, seekers); len(seekers) == 0 {
			return
		}
	}
	for keys := range slices.Chunk(last, pageSize) {
		seekers = r.tryAll(keys, c, seekers)
	}
}

// tryAll returns the seekers that have not ended.
func (r *Roster) tryAll(keys []*scheduled, c Clock, seekers []*seeker) []*seeker {
	for _, s := range seekers {
		if s.ended = (s.Tries+len(keys))/freeTries > s.Tries/freeTries && !r.allow(s.Source, c.Now); !s.ended {
			s.try(keys)
		}
	}
	return slices.DeleteFunc(seekers, func(s *seeker) bool { return s.ended })
}

func (s *seeker) try(keys []*scheduled) {
	for i, key := range keys {
		if s.probe.FitsSchedule(key.schedule) && key.member.Accepted() {
			key.found.Store(true)
			s.Tries += i + 1
			s.ended, s.member, s.key = true, key.member, key.key
			return
		}
	}
	s.Tries += len(keys)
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
