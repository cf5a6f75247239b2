package ops

import (
	"slices"
	"sync"
	"time"

	"strait/internal/fleet"
	"strait/internal/publish"
)

const (
	maxSearches    = 16
	searchLifetime = time.Minute
)

// A searchCache remembers who matched the last few targets. One that rests on grains or pillar takes seconds in a large fleet,
// which is too long to turn a page.
type searchCache struct {
	mu     sync.Mutex
	recent []search // oldest first
}

type search struct {
	searchKey
	matched []string
	made    time.Time
}

// A searchKey has the caller, so that nobody is given what another's rights have found.
type searchKey struct{ tenant, actor, session, target, kind string }

func (s *searchCache) get(key searchKey) (matched []string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.recent, func(old search) bool { return old.searchKey == key && time.Since(old.made) < searchLifetime })
	if i < 0 {
		return nil, false
	}
	return s.recent[i].matched, true
}

func (s *searchCache) put(key searchKey, matched []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(old search) bool { return old.searchKey == key || time.Since(old.made) >= searchLifetime })
	s.recent = append(s.recent, search{key, matched, time.Now()})
	if len(s.recent) > maxSearches {
		s.recent = slices.Delete(s.recent, 0, 1)
	}
}

// search is resolve, through the cache if again is set.
func (op *operation) search(s fleet.Selector, again bool) ([]string, error) {
	text, _ := s.Target.(string)
	if text == "" || s == publish.EveryMinion { // these are quick
		return op.resolve(s)
	}
	key := searchKey{tenant: op.who.about, actor: op.who.Actor(), target: text, kind: s.Kind}
	if op.who.login != nil {
		key.session = op.who.login.Session
	}
	if matched, ok := op.searches.get(key); ok && again {
		return matched, nil
	}
	matched, err := op.resolve(s)
	if err == nil {
		op.searches.put(key, matched)
	}
	return matched, err
}
