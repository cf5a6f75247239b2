package roster

import (
	"iter"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"strait/internal/wire"
)

const (
	pageSize = 64
	// newestPages hold the minions that have just signed in, and so must be found before any limit.
	newestPages = 2
	// keepSchedules is how long a page keeps its schedules without a search.
	keepSchedules = time.Second
)

// recent lists members, newest last. What it has listed is never overwritten, so a copy of it can be read without the
// lock.
type recent struct {
	pages  []*page
	rest   []*Member // fewer than a page
	tidied int       // the length after the last tidy
}

func (l *recent) len() int { return len(l.pages)*pageSize + len(l.rest) }

func (l *recent) add(m *Member, belongs func(*Member) bool) {
	if n := len(l.rest); n > 0 && l.rest[n-1] == m {
		return
	}
	if l.push(m); l.len() > l.tidied+l.tidied/4+8 {
		l.tidy(belongs)
	}
}

func (l *recent) push(m *Member) {
	if l.rest = append(l.rest, m); len(l.rest) == pageSize {
		l.pages, l.rest = append(l.pages, &page{members: l.rest}), nil
	}
}

// tidy keeps the newest mention of each member that still belongs.
func (l *recent) tidy(belongs func(*Member) bool) {
	all := make([]*Member, 0, l.len())
	for _, p := range l.pages {
		all = append(all, p.members...)
	}
	var kept []*Member
	for _, m := range slices.Backward(append(all, l.rest...)) {
		if !m.kept && belongs(m) {
			kept, m.kept = append(kept, m), true
		}
	}
	*l = recent{tidied: len(kept)}
	for _, m := range slices.Backward(kept) {
		m.kept = false
		l.push(m)
	}
}

// schedules yields the AES keys that the members may be using: one at a time, or a page's together. The newest members come
// first. With thenOldest, only newestPages do, and the others follow from the oldest on.
func (l recent) schedules(c Clock, secrets *Secrets, thenOldest bool) iter.Seq[[]scheduled] {
	return func(yield func([]scheduled) bool) {
		var one [1]scheduled
		for _, m := range slices.Backward(l.rest) {
			for key := range m.inUse(c) {
				if one[0] = (scheduled{member: m, key: key, schedule: key.Schedule()}); !yield(one[:]) {
					return
				}
			}
		}
		for n := range l.pages {
			i := len(l.pages) - 1 - n
			if thenOldest && n >= newestPages {
				i = n - newestPages
			}
			if !yield(l.pages[i].schedules(c, secrets)) {
				return
			}
		}
	}
}

// A page is part of a list. While searches go on, it keeps the schedules of its members' keys, made together so that they
// lie together: making one takes twenty times as long as trying it.
type page struct {
	members []*Member
	cache   atomic.Pointer[pageCache]
}

type pageCache struct {
	keys []scheduled
	used atomic.Bool // since expire last looked

	// The keys are right under these secrets and this period, between two times in Unix nanoseconds.
	secrets     *Secrets
	period      time.Duration
	from, until int64
}

type scheduled struct {
	member   *Member
	key      *wire.Key
	schedule wire.Schedule
	found    atomic.Bool // by a search, since the page cached it
}

func (p *page) schedules(c Clock, secrets *Secrets) []scheduled {
	now, last := c.Now.UnixNano(), p.cache.Load()
	if last != nil && last.secrets == secrets && last.period == c.Period && last.from <= now && now < last.until {
		if !last.used.Load() { // a store would take the line from other cores
			last.used.Store(true)
		}
		return last.keys
	}
	next := &pageCache{keys: make([]scheduled, 0, pageSize), secrets: secrets, period: c.Period, from: math.MinInt64, until: math.MaxInt64}
	for _, m := range slices.Backward(p.members) {
		for key := range m.inUse(c) {
			next.keys = append(next.keys, scheduled{member: m, key: key})
		}
		if c.Period > 0 {
			past, left := m.steady(c)
			next.from, next.until = max(next.from, now-int64(past)), min(next.until, now+int64(left))
		}
	}
	for i := range next.keys {
		next.keys[i].schedule = next.keys[i].key.Schedule()
	}
	if p.cache.Swap(next) == nil {
		time.AfterFunc(keepSchedules, p.expire)
	}
	return next.keys
}

// expire drops the cache, unless it has been used. It is due whenever there is one.
func (p *page) expire() {
	if cache := p.cache.Load(); cache.used.Swap(false) || !p.cache.CompareAndSwap(cache, nil) {
		time.AfterFunc(keepSchedules, p.expire)
	}
}
