package challenge

import (
	"slices"
	"time"

	"strait/internal/fleet/roster"
)

// An origin has the minions and subscribers that cannot be told apart without a challenge.
//
// A subscriber that closely follows a sign-in is first taken for that minion. All other challenges go out in turns, one
// subscriber at a time, so that a sign-in during a turn is most likely by the minion that reads that subscriber.
type origin struct {
	Origin
	nameless []*unproven // oldest first
	signIns  []signIn    // oldest first, one for each minion
	turn     *unproven
	askUntil map[*timeouts]time.Time
}

type signIn struct {
	minion   *roster.Member
	time     time.Time
	repeated bool // so a wrong challenge is its likely cause, and no subscription will follow
}

func (t *Tracker) originAt(at Origin) *origin {
	if t.origins[at] == nil {
		t.origins[at] = &origin{Origin: at}
	}
	if !t.checking {
		t.checking = true
		time.AfterFunc(checkEvery, t.check)
	}
	return t.origins[at]
}

// noteSignIn reports whether the minion had signed in just before, or is thought to have subscribed already.
func (o *origin) noteSignIn(m *roster.Member) (repeated bool) {
	repeated = o.forgetSignIn(m) || slices.ContainsFunc(o.nameless, func(u *unproven) bool { return u.tried(m) })
	o.signIns = append(o.signIns[max(0, len(o.signIns)+1-maxSignIns):], signIn{m, time.Now(), repeated})
	return repeated
}

func (o *origin) forgetSignIn(m *roster.Member) (found bool) {
	before := len(o.signIns)
	o.signIns = slices.DeleteFunc(o.signIns, func(in signIn) bool { return in.minion == m })
	return len(o.signIns) < before
}

// likeliestSubscriber returns the minion whose sign-in a new subscription most likely follows, or nil.
func (o *origin) likeliestSubscriber() *roster.Member {
	for _, in := range o.signIns {
		if !in.repeated && time.Since(in.time) < subscribeDelay {
			return in.minion
		}
	}
	if len(o.signIns) == 0 {
		return nil
	}
	return o.signIns[len(o.signIns)-1].minion
}

// check does what is due, for as long as the Tracker has anything.
func (t *Tracker) check() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range t.subscribers {
		if u.hopeless() {
			t.giveUp(u)
		} else if u.origin == nil && u.needsChallenge() {
			t.challenge(u, u.last().to)
		}
	}
	for at, o := range t.origins {
		o.doubtUnfollowedSignIns()
		o.expire()
		t.passTurn(o)
		if len(o.nameless)+len(o.signIns)+len(o.askUntil) == 0 {
			delete(t.origins, at)
		}
	}
	if t.checking = len(t.subscribers)+len(t.origins) > 0; t.checking {
		time.AfterFunc(checkEvery, t.check)
	}
}

// hopeless reports whether a subscriber has had its time. One that only waits for another turn has not.
func (u *unproven) hopeless() bool {
	n := len(u.attempts)
	return n >= maxAttempts || n > 0 && !u.doubted && time.Since(u.attempts[0].time) >= u.timeouts.giveUp && time.Since(u.last().time) >= doubtAfter
}

func (u *unproven) needsChallenge() bool {
	if len(u.attempts) == 0 {
		return true
	}
	age := time.Since(u.last().time)
	return age >= u.timeouts.retry || u.doubted && age >= doubtAfter
}

func (t *Tracker) giveUp(u *unproven) {
	if o := u.origin; o != nil {
		if o.askUntil == nil {
			o.askUntil = map[*timeouts]time.Time{}
		}
		o.askUntil[u.timeouts] = time.Now().Add(u.timeouts.ask)
	}
	u.GiveUp()
	t.remove(u)
}

// doubtUnfollowedSignIns takes a sign-in that no subscription has followed for the effect of a wrong challenge.
func (o *origin) doubtUnfollowedSignIns() {
	for i, in := range o.signIns {
		if in.repeated || time.Since(in.time) < subscribeDelay {
			continue
		}
		o.signIns[i].repeated = true
		for _, u := range o.nameless {
			u.doubted = u.doubted || len(u.attempts) > 0 && !u.tried(in.minion) && u.last().time.Before(in.time)
		}
	}
}

func (o *origin) expire() {
	for kind, until := range o.askUntil {
		if time.Now().After(until) {
			delete(o.askUntil, kind)
		}
	}
	o.signIns = slices.DeleteFunc(o.signIns, func(in signIn) bool { return time.Since(in.time) > signInLifetime })
	if o.turn != nil && time.Since(o.turn.last().time) >= turnTimeout {
		o.turn = nil
	}
}

// passTurn gives a free turn to the subscriber that has waited longest for a challenge.
func (t *Tracker) passTurn(o *origin) {
	for o.turn == nil {
		var next *unproven
		for _, u := range o.nameless {
			if u.needsChallenge() && (next == nil || u.waitingSince().Before(next.waitingSince())) {
				next = u
			}
		}
		if next == nil {
			return
		}
		if guess := t.guess(next); guess == nil && o.Connection == nil {
			t.giveUp(next)
		} else {
			o.turn = next
			t.challenge(next, guess)
		}
	}
}

func (u *unproven) waitingSince() time.Time {
	if len(u.attempts) == 0 {
		return u.added
	}
	return u.last().time
}

// guess returns whom to take a subscriber for next, or nil if there is nobody. Repeating a wrong guess is enough to learn
// the right one from a sign-in, unless that goes to another node. So a minion that redials is not tried a third time.
func (t *Tracker) guess(u *unproven) *roster.Member {
	n := len(u.attempts)
	if n == 0 || u.timeouts == redialling && n > 1 && u.attempts[n-2].to == u.attempts[n-1].to {
		for m := range t.absent(u.origin.Origin) {
			if !u.tried(m) {
				return m
			}
		}
	}
	if n == 0 {
		return nil
	}
	return u.last().to
}
