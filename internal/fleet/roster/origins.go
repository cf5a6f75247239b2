package roster

import (
	"iter"
	"net/netip"
	"sync"
)

// origins has the orders in which keys are tried, by where their minions come from. Those are only hints, and prove
// nothing. It is under the roster's lock.
type origins struct {
	lists map[origin]*recent
	moved map[string]netip.Addr // by id: addresses that the store has yet to hear of

	crowds sync.Map // of *crowd, by origin; it needs no lock
}

// An origin names a list: of the members at a source or, with the zero source, of everyone.
type origin struct {
	source netip.Addr
	old    bool // only those that may still speak envelope version 2
}

func (o origin) has(m *Member) bool {
	return m.Accepted() && (!o.old || m.Old()) && (!o.source.IsValid() || o.source == m.signedInFrom || o.source == m.address)
}

// list makes a member the first to be tried at a source.
func (r *Roster) list(m *Member, source netip.Addr) {
	lists := r.origins.lists
	for _, o := range [...]origin{{source, false}, {source, true}} {
		if !o.has(m) {
			continue
		}
		if lists[o] == nil {
			if len(lists) > listsPerMember*2*len(r.members)+8 {
				r.origins.dropEmptyLists()
			}
			lists[o] = &recent{}
		}
		lists[o].add(m, o.has)
	}
}

// listsPerMember is how many sources' lists a member can belong to: two for each of its two addresses.
const listsPerMember = 4

func (s *origins) dropEmptyLists() {
	for o, list := range s.lists {
		if list.tidy(o.has); list.len() == 0 {
			delete(s.lists, o)
			s.crowds.Delete(o)
		}
	}
}

// SignedIn notes where a member's key was just sent.
func (r *Roster) SignedIn(m *Member, source netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.signedInFrom = source
	r.list(m, source)
}

// Expect notes that a member is about to make requests, since it has been sent a job.
func (r *Roster) Expect(m *Member) {
	if !m.Old() {
		return // its requests name it
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.address.IsValid() {
		r.list(m, m.address)
	}
}

// Found notes where a member has been proven to be.
func (r *Roster) Found(m *Member, source netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.move(m, source) {
		r.origins.moved[m.ID] = source
	}
}

// maxSeenAt bounds the work of SeenAt, for a source that a whole fleet shares.
const maxSeenAt = 4096

// SeenAt yields the accepted members that last signed in or were found at a source, the latest first. Some come twice.
func (r *Roster) SeenAt(source netip.Addr) iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		looked := 0
		for m := range r.candidates(&Search{Source: source})[0].members() {
			if looked++; looked > maxSeenAt || m.Accepted() && !yield(m) {
				return
			}
		}
	}
}

// Moved takes up an address that a node has stored.
func (r *Roster) Moved(id, address string) {
	source, _ := netip.ParseAddr(address) // one that is not valid is no hint
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[id]; m != nil {
		r.move(m, source)
	}
}

func (r *Roster) move(m *Member, to netip.Addr) bool {
	if m.address == to || !to.IsValid() {
		return false
	}
	m.address = to
	r.list(m, to)
	return true
}

// TakeMoves returns, by id, the new addresses that Identify has found minions at since the last call. Once they are
// stored, those minions are found as quickly on other nodes, and after a restart.
func (r *Roster) TakeMoves() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	moves := make(map[string]string, len(r.origins.moved))
	for id, address := range r.origins.moved {
		moves[id] = address.String()
	}
	r.origins.moved = map[string]netip.Addr{}
	return moves
}
