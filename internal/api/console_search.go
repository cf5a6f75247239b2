package api

import (
	"slices"
	"sync"
	"time"

	"strait/internal/master"
)

const (
	maxSearches = 16
	searchLife  = time.Minute
)

// searches remembers who matched the last few targets. One that rests on grains or pillar takes seconds in a large fleet,
// which is too long to turn a page.
type searches struct {
	mu     sync.Mutex
	recent []search // oldest first
}

type search struct {
	searchKey
	matched []string
	made    time.Time
}

// A searchKey has the session, so that nobody is given what another's rights have found.
type searchKey struct{ tenant, session, target, kind string }

func (s *searches) recall(key searchKey) (matched []string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.recent, func(old search) bool { return old.searchKey == key && time.Since(old.made) < searchLife })
	if i < 0 {
		return nil, false
	}
	return s.recent[i].matched, true
}

func (s *searches) remember(key searchKey, matched []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(old search) bool { return old.searchKey == key || time.Since(old.made) >= searchLife })
	if s.recent = append(s.recent, search{key, matched, time.Now()}); len(s.recent) > maxSearches {
		s.recent = slices.Delete(s.recent, 0, 1)
	}
}

// search returns the fleet that a target matches, or all of it. With again, it may go by the caller's last such search.
// The caller's reach is applied afresh either way.
func (r *request) search(target, kind string, again bool) (*fleet, error) {
	if target == "" {
		return r.fleet(everyMinion)
	}
	key := searchKey{r.tenant.Name(), r.who.session, target, kind}
	if matched, ok := r.server.searches.recall(key); ok && again {
		return r.fleetOf(matched)
	}
	matched, err := r.resolve(master.Selector{Target: target, Kind: kind})
	if err != nil {
		return nil, err
	}
	r.server.searches.remember(key, matched)
	return r.fleetOf(matched)
}
