package roster

import (
	"iter"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"strait/internal/wire"
)

const pageSize = 64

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

// keys yields the AES keys that the members may be using, newest member first.
func (l recent) keys(c Clock, secrets *Secrets) iter.Seq2[*Member, *wire.Key] {
	return func(yield func(*Member, *wire.Key) bool) {
		for _, m := range slices.Backward(l.rest) {
			for key := range m.inUse(c) {
				if !yield(m, key) {
					return
				}
			}
		}
		for _, p := range slices.Backward(l.pages) {
			for _, held := range p.copies(c, secrets) {
				if !yield(held.member, held.key) {
					return
				}
			}
		}
	}
}

// A page is part of a list. It keeps copies of its members' keys, made together so that they lie together: a large
// fleet's own are all over memory, and fetching one takes ten times as long as trying it.
type page struct {
	members []*Member
	copied  atomic.Pointer[copied]
}

type copied struct {
	keys []heldKey

	// The keys are right under these secrets and this period, between two times in Unix nanoseconds.
	secrets     *Secrets
	period      time.Duration
	from, until int64
}

type heldKey struct {
	member *Member
	key    *wire.Key
}

func (p *page) copies(c Clock, secrets *Secrets) []heldKey {
	now := c.Now.UnixNano()
	if last := p.copied.Load(); last != nil && last.secrets == secrets && last.period == c.Period && last.from <= now && now < last.until {
		return last.keys
	}
	next := &copied{keys: make([]heldKey, 0, pageSize), secrets: secrets, period: c.Period, from: math.MinInt64, until: math.MaxInt64}
	for _, m := range slices.Backward(p.members) {
		for key := range m.inUse(c) {
			next.keys = append(next.keys, heldKey{m, key})
		}
		if c.Period > 0 {
			past, left := m.steady(c)
			next.from, next.until = max(next.from, now-int64(past)), min(next.until, now+int64(left))
		}
	}
	for i, held := range next.keys {
		next.keys[i].key, _ = wire.ParseKey(held.key.Text()) // which is well formed
	}
	p.copied.Store(next)
	return next.keys
}
