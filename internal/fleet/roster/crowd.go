package roster

import (
	"sync"
	"time"
)

const (
	// leastCrowd is how many members make a source a crowd, and how many tries make a search a long one.
	leastCrowd = 1024
	// A search that begins within busyGap of a long one's end waits gatherTime for others.
	busyGap, gatherTime = 50 * time.Millisecond, 200 * time.Millisecond
	// If fewer than leastGroup come, no search waits for the next retryGather.
	leastGroup, retryGather = 8, time.Second
)

// A crowd is a source with so many members that their keys do not fit the processor's cache. Fetching a key then takes
// several times as long as trying it. So while the crowd is busy, its searches wait for each other and share one pass.
type crowd struct {
	mu         sync.Mutex
	group      *group // that is gathering
	lastLong   time.Time
	aloneUntil time.Time
}

type group struct {
	seekers []*seeker
	done    chan struct{}
}

func (s *origins) crowdAt(o origin) *crowd {
	c, _ := s.crowds.LoadOrStore(o, &crowd{})
	return c.(*crowd)
}

// search returns when a scan, this one or another search's, has had the seeker.
func (c *crowd) search(s *seeker, scan func(...*seeker)) {
	switch g, first := c.join(s); {
	case g == nil:
		scan(s)
	case first:
		defer close(g.done)
		time.Sleep(gatherTime)
		scan(c.closeGroup()...)
	default:
		<-g.done
	}
	if s.Tries >= leastCrowd {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lastLong = time.Now()
	}
}

// join returns nil if the seeker is not to wait.
func (c *crowd) join(s *seeker) (g *group, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first = c.group == nil; first {
		if now := time.Now(); now.Sub(c.lastLong) > busyGap || now.Before(c.aloneUntil) {
			return nil, false
		}
		c.group = &group{done: make(chan struct{})}
	}
	c.group.seekers = append(c.group.seekers, s)
	return c.group, first
}

func (c *crowd) closeGroup() []*seeker {
	c.mu.Lock()
	defer c.mu.Unlock()
	seekers := c.group.seekers
	c.group, c.lastLong = nil, time.Now()
	if len(seekers) < leastGroup {
		c.aloneUntil = time.Now().Add(retryGather)
	}
	return seekers
}
