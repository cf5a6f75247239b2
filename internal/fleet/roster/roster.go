// Package roster is a node's cache of one tenant's minions: their keys, in every state but denied, and their grants.
// It also finds out whose a box is.
//
//	r, err := roster.Load(ctx, rows, secret)
//	member, packed, key := r.Identify(&roster.Search{Source: source}, box, clock)
//
// Its owner calls Refresh for each change that the store reports.
package roster

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"strait/internal/store"
	straittls "strait/tls"
)

// A Roster is safe for concurrent use.
type Roster struct {
	rows    *store.Tenant
	secrets atomic.Pointer[Secrets]

	mu        sync.RWMutex
	members   map[string]*Member
	counts    map[store.KeyState]int
	accepted  []string // sorted, and never changed in place
	unsorted  []string // ids that may have joined or left those since
	grants    map[string][]*CachedGrant
	origins   origins
	allowance [allowances]*rate.Limiter
}

// A CachedGrant is a stored grant, as a node keeps it in memory.
type CachedGrant struct {
	store.GrantRow
	// Certificate is where the owner keeps the proof once it has verified it, since that is slow.
	Certificate atomic.Pointer[straittls.Client]
}

// Load reads a tenant's minions. Their AES keys are derived from secret, when first needed.
func Load(ctx context.Context, rows *store.Tenant, secret []byte) (*Roster, error) {
	r := &Roster{rows: rows, members: map[string]*Member{}, counts: map[store.KeyState]int{}}
	r.origins = origins{lists: map[origin]*recent{}, moved: map[string]netip.Addr{}}
	r.SetSecrets(Secrets{Current: secret})
	return r, r.RefreshAll(ctx)
}

// Secrets are what AES keys are derived from.
type Secrets struct {
	Current []byte
	// Previous, if there is one, serves the epochs that began before From. So a new secret causes no storm either.
	Previous []byte
	From     time.Time
}

// SetSecrets replaces the secrets, and with them every key that has been derived.
func (r *Roster) SetSecrets(s Secrets) { r.secrets.Store(&s) }

// RefreshAll reads every minion again, and keeps only the rows that differ. Calls of it and of Refresh must take turns.
func (r *Roster) RefreshAll(ctx context.Context) error {
	var changed []*store.Minion
	same := map[*Member]bool{}
	for row, err := range r.rows.Minions(ctx) {
		if err != nil {
			return err
		}
		if m := r.Lookup(row.ID); m != nil && bytes.Equal(row.Salt, m.salt) {
			same[m] = true
			if m.Version() == row.Version && int(m.Suite()) == row.Suite {
				continue
			}
		}
		changed = append(changed, new(row))
	}
	grants, err := r.rows.AllGrants(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, m := range r.members {
		if !same[m] {
			r.put(id, nil)
		}
	}
	for _, row := range changed {
		r.put(row.ID, row)
	}
	r.sortAccepted()
	r.grants = map[string][]*CachedGrant{}
	r.addGrants(grants)
	return nil
}

// Refresh reads one id again.
func (r *Roster) Refresh(ctx context.Context, id string) error {
	row, err := r.rows.Minion(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	exists := err == nil
	grants, err := r.rows.Grants(ctx, id)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if exists {
		r.put(id, &row)
	} else {
		r.put(id, nil)
	}
	if len(r.unsorted) > len(r.accepted) { // nobody has asked for long
		r.sortAccepted()
	}
	delete(r.grants, id)
	r.addGrants(grants)
	return nil
}

// put makes the cache agree with a row, or with its absence.
func (r *Roster) put(id string, row *store.Minion) {
	m := r.members[id]
	if m != nil && (row == nil || !bytes.Equal(row.Salt, m.salt)) {
		m.gone.Store(true)
		r.counts[m.State]--
		r.unsorted = append(r.unsorted, id)
		delete(r.members, id)
		m = nil
	}
	if row == nil {
		return
	}
	known := m != nil
	if !known {
		m = &Member{ID: id, State: row.State, PublicKey: row.PublicKey, salt: row.Salt, roster: r}
		r.members[id] = m
		r.counts[m.State]++
		r.unsorted = append(r.unsorted, id)
	}
	m.version.Store(int32(row.Version))
	m.suite.Store(int32(row.Suite))
	if !known {
		address, _ := netip.ParseAddr(row.Address) // invalid if it is empty
		r.list(m, netip.Addr{})
		r.move(m, address)
	}
}

func (r *Roster) addGrants(grants []store.GrantRow) {
	for _, g := range grants {
		r.grants[g.Minion] = append(r.grants[g.Minion], &CachedGrant{GrantRow: g})
	}
}

// Lookup returns the key of an id, in whatever state, or nil.
func (r *Roster) Lookup(id string) *Member {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.members[id]
}

// Count returns how many keys are in a state.
func (r *Roster) Count(state store.KeyState) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.counts[state]
}

// Accepted returns the sorted ids whose keys are accepted.
func (r *Roster) Accepted() []string {
	r.mu.Lock()
	r.sortAccepted()
	ids := r.accepted
	r.mu.Unlock()
	return append([]string{}, ids...)
}

// sortAccepted merges the ids that have changed into the others, which takes no longer than copying them.
func (r *Roster) sortAccepted() {
	if len(r.unsorted) == 0 {
		return
	}
	slices.Sort(r.unsorted)
	merged, rest := make([]string, 0, r.counts[store.Accepted]), r.accepted
	for _, id := range slices.Compact(r.unsorted) {
		i, found := slices.BinarySearch(rest, id)
		if merged, rest = append(merged, rest[:i]...), rest[i:]; found {
			rest = rest[1:]
		}
		if m := r.members[id]; m.Accepted() {
			merged = append(merged, m.ID)
		}
	}
	merged = append(merged, rest...)
	r.accepted, r.unsorted = merged, nil
}

// Grants returns what an id has been granted, which must not be changed. The id need not have a key.
func (r *Roster) Grants(id string) []*CachedGrant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.grants[id]
}
