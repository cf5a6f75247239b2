package fleet

import (
	"slices"
	"sync"
	"time"
)

const (
	maxSearches    = 16
	searchLifetime = time.Minute
)

// A SearchCache remembers who matched the last few targets. One that rests on grains or pillar takes seconds in a large fleet,
// which is too long to turn a page.
type SearchCache struct {
	mu     sync.Mutex
	recent []search // oldest first
}

type search struct {
	SearchKey
	matched []string
	made    time.Time
}

// A SearchKey has the caller, so that nobody is given what another's rights have found.
type SearchKey struct{ Tenant, Actor, Session, Target, Kind string }

// Get returns the minions of a search that is recent.
func (s *SearchCache) Get(key SearchKey) (matched []string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.recent, func(old search) bool { return old.SearchKey == key && time.Since(old.made) < searchLifetime })
	if i < 0 {
		return nil, false
	}
	return s.recent[i].matched, true
}

// Put remembers a search.
func (s *SearchCache) Put(key SearchKey, matched []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(old search) bool { return old.SearchKey == key || time.Since(old.made) >= searchLifetime })
	s.recent = append(s.recent, search{key, matched, time.Now()})
	if len(s.recent) > maxSearches {
		s.recent = slices.Delete(s.recent, 0, 1)
	}
}
