// Package ratelimit limits how often users and strangers may do something.
package ratelimit

import (
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"strait/internal/refusal"
)

// A Limit lets something happen Burst times at once, and then once in each Interval.
type Limit struct {
	What     string // such as "failed logins", for the refusal
	Key      string
	Burst    int
	Interval time.Duration
}

// A Limiter keeps limits for any number of keys in fixed memory. Keys that share a slot share its limit; which do so cannot
// be foreseen.
type Limiter struct {
	seed  maphash.Seed
	start time.Time

	mu    sync.Mutex
	clear [1 << 15]time.Duration // for each slot, when after start it has its whole burst back
}

// New returns a Limiter with nothing spent.
func New() *Limiter { return &Limiter{seed: maphash.MakeSeed(), start: time.Now()} }

func (p *Limiter) slot(l Limit) *time.Duration {
	return &p.clear[maphash.String(p.seed, l.Key)%uint64(len(p.clear))]
}

// Check refuses if any of the limits is used up.
func (p *Limiter) Check(limits ...Limit) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.check(limits...)
}

// Spend counts one use against each of the limits.
func (p *Limiter) Spend(limits ...Limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range limits {
		p.spend(l)
	}
}

// Take counts one use against a limit, or refuses if it is used up.
func (p *Limiter) Take(l Limit) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.check(l)
	if err == nil {
		p.spend(l)
	}
	return err
}

func (p *Limiter) check(limits ...Limit) error {
	var longest time.Duration
	var what string
	for _, l := range limits {
		if wait := *p.slot(l) - time.Since(p.start) - time.Duration(l.Burst-1)*l.Interval; wait > longest {
			longest, what = wait, l.What
		}
	}
	if longest == 0 {
		return nil
	}
	seconds := int(longest/time.Second) + 1
	cause := fmt.Errorf("too many %s; try again in %d s", what, seconds)
	return &refusal.Error{Reason: refusal.TooFast, Text: cause.Error(), Cause: cause, RetryAfter: time.Duration(seconds) * time.Second}
}

func (p *Limiter) spend(l Limit) { *p.slot(l) = max(*p.slot(l), time.Since(p.start)) + l.Interval }
