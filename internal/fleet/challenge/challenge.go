// Package challenge finds out which minion reads a ZeroMQ subscription, before any job is sent on it.
//
// A ZeroMQ subscription has no hello. In ZMTP 2 it gives a name, which anyone can claim, and libzmq 4.3.4 then hangs up
// after 30 seconds. In ZMTP 3 it lasts, and gives only the length of its name. So the master sends a challenge: a
// harmless job, in a box under the key of the minion that it expects. Only that minion can read the job's jid, and its
// answer proves the subscription. Any other minion cannot open the box and signs in again, which tells the master whom
// to try next.
//
// A relay's subscription shares a connection with its minion's requests, so the minion's start event can prove it with no
// challenge. See [Tracker.Started].
//
//	ask := tracker.ShouldAskName(origin)       // chooses ZMTP 2 or 3
//	tracker.Add(subscriber, origin, claimed)   // calls subscriber.Challenge, and later Proven or GiveUp
//	tracker.Answer(minion, jid)
package challenge

import (
	"crypto/rand"
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
	"sync"
	"time"

	"strait/internal/fleet/roster"
	"strait/internal/jobs"
)

const (
	// maxNameless bounds an origin's subscribers that have given no name and are not yet proven. Further ones are asked.
	maxNameless = 32
	// maxAttempts bounds the challenges for one subscriber, since anyone can cause one with a sign-in.
	maxAttempts = 64
	// maxSignIns bounds the sign-ins that are remembered for an origin.
	maxSignIns = 256

	// signInLifetime is how long a sign-in is remembered, and subscribeDelay how soon a subscription usually follows it.
	signInLifetime = 10 * time.Second
	subscribeDelay = time.Second
	// turnTimeout is how long a challenge may have no effect before the next subscriber of its origin gets a turn.
	turnTimeout = time.Second
	// doubtAfter is how old a challenge must be for another minion's sign-in to suggest that it went astray.
	doubtAfter = 2 * time.Second

	checkEvery = 250 * time.Millisecond
)

// The timeouts of a subscriber depend on whether its minion may still be starting, and so not yet be reading.
type timeouts struct {
	retry  time.Duration // between challenges
	giveUp time.Duration // since the first challenge
	ask    time.Duration // for which the origin's subscribers are then asked for their names
}

var (
	starting   = &timeouts{retry: 15 * time.Second, giveUp: 2 * time.Minute, ask: 15 * time.Second}
	redialling = &timeouts{retry: 5 * time.Second, giveUp: 20 * time.Second, ask: 2 * time.Minute}
)

// An Origin is what a subscriber shows before it is asked for its name.
type Origin struct {
	Source     netip.Addr
	NameLength int
	Connection Connection // nil unless the subscriber shares one with its machine's requests
}

// A Connection carries all the streams of one machine. It must be comparable.
type Connection interface {
	// Minions returns those that have signed in or sent a box on it.
	Minions() []*roster.Member
}

// A Subscriber is a connection. The Tracker calls its methods under a lock, so none may wait.
type Subscriber interface {
	// Challenge sends a job with this jid under a minion's key. Again is true if that minion has ignored an earlier one.
	// On a [Connection] the minion may be nil, for a box that nobody can open: whoever reads that signs in.
	Challenge(to *roster.Member, jid string, again bool)
	// Proven says who reads the subscription. No call follows it.
	Proven(*roster.Member)
	// GiveUp ends the connection. No call follows it.
	GiveUp()
}

// A Tracker has one tenant's unproven subscribers on one node. It is safe for concurrent use.
type Tracker struct {
	absent func(Origin) iter.Seq[*roster.Member]

	mu          sync.Mutex
	origins     map[Origin]*origin
	subscribers map[Subscriber]*unproven
	byJID       map[string]attempt
	checking    bool // a timer is set
}

// NewTracker returns a Tracker that takes its guesses from absent, which yields the minions that were last seen at an
// origin and have no subscription, the likeliest first.
func NewTracker(absent func(Origin) iter.Seq[*roster.Member]) *Tracker {
	return &Tracker{absent: absent, origins: map[Origin]*origin{}, subscribers: map[Subscriber]*unproven{}, byJID: map[string]attempt{}}
}

type unproven struct {
	Subscriber
	origin   *origin // nil if it gave a name
	timeouts *timeouts
	added    time.Time
	attempts []attempt // oldest first
	withheld bool      // the only attempt has not been sent, since a start event is expected
	doubted  bool      // another minion has signed in since the last attempt
}

// An attempt is a challenge that has been sent.
type attempt struct {
	on   *unproven
	to   *roster.Member
	jid  string
	time time.Time
}

func (u *unproven) last() attempt { return u.attempts[len(u.attempts)-1] }

func (u *unproven) tried(m *roster.Member) bool {
	return slices.ContainsFunc(u.attempts, func(a attempt) bool { return a.to == m })
}

// ShouldAskName reports whether a subscriber must be asked for its name, because guessing is unlikely to find it.
func (t *Tracker) ShouldAskName(at Origin) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.origins[at]; o != nil {
		signedIn := o.likeliestSubscriber() != nil
		if len(o.nameless) >= maxNameless || time.Now().Before(o.askUntil[timeoutsAfter(signedIn)]) {
			return true
		}
		if signedIn {
			return false
		}
	}
	for range t.absent(at) {
		return false
	}
	return true
}

func timeoutsAfter(signedIn bool) *timeouts {
	if signedIn {
		return starting
	}
	return redialling
}

// Add starts to challenge a subscriber. Claimed is the minion whose name it gave, or nil if it gave none.
func (t *Tracker) Add(s Subscriber, at Origin, claimed *roster.Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u, o := &unproven{Subscriber: s, timeouts: starting, added: time.Now()}, t.originAt(at)
	t.subscribers[s] = u
	if claimed != nil {
		o.forgetSignIn(claimed)
		t.challenge(u, claimed)
		return
	}
	u.origin, o.nameless = o, append(o.nameless, u)
	if minion := o.likeliestSubscriber(); minion != nil {
		o.forgetSignIn(minion)
		if u.withheld = at.Connection != nil; u.withheld {
			u.attempts = []attempt{{on: u, to: minion, time: time.Now()}}
		} else {
			t.challenge(u, minion)
		}
		return
	}
	u.timeouts = redialling
	t.passTurn(o)
}

// Started notes a proven minion's start event on a [Connection]. Fresh is false if the event may have been replayed.
//
// A daemon raises that event once it has subscribed. So if the minion is alone on its connection, the only subscriber there
// is its own. In any other case, a subscriber that has waited for the event is challenged now.
func (t *Tracker) Started(m *roster.Member, at Origin, fresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.origins[at]
	if o == nil {
		return
	}
	certain := fresh && len(o.nameless) == 1 && slices.Equal(at.Connection.Minions(), []*roster.Member{m})
	for _, u := range slices.Clone(o.nameless) {
		switch {
		case !u.withheld || u.last().to != m:
		case certain && !u.doubted:
			u.Proven(m)
			t.remove(u)
		default:
			t.challenge(u, m)
		}
	}
}

// SignedIn notes a sign-in over ZeroMQ. Either a subscription follows, or the minion was sent another's challenge.
func (t *Tracker) SignedIn(m *roster.Member, at Origin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.originAt(at)
	repeated := o.noteSignIn(m)
	if u := o.turn; u != nil && !u.tried(m) && (repeated || u.timeouts == redialling || len(u.attempts) > 1) {
		t.challenge(u, m)
	}
	for _, u := range o.nameless {
		if len(u.attempts) > 0 && u.last().to != m && (repeated || u.timeouts == redialling) {
			u.doubted = true
		}
	}
}

// Answer takes a proven minion's answer to a challenge, and reports whether this Tracker was waiting for it.
func (t *Tracker) Answer(m *roster.Member, jid string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, waiting := t.byJID[jid]
	if !waiting || a.to != m {
		return false
	}
	a.on.Proven(m)
	if o := a.on.origin; o != nil {
		o.forgetSignIn(m)
		for _, u := range o.nameless { // one that took m's sign-in for its own
			u.doubted = u.doubted || len(u.attempts) > 0 && u.last().to == m
		}
		defer t.passTurn(o)
	}
	t.remove(a.on)
	return true
}

// Remove forgets a subscriber whose connection has ended.
func (t *Tracker) Remove(s Subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if u := t.subscribers[s]; u != nil {
		t.remove(u)
	}
}

// Unproven returns each subscriber that has been challenged, with the minion that it is taken for.
func (t *Tracker) Unproven() map[Subscriber]*roster.Member {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := make(map[Subscriber]*roster.Member, len(t.subscribers))
	for s, u := range t.subscribers {
		if len(u.attempts) > 0 && u.last().to != nil {
			found[s] = u.last().to
		}
	}
	return found
}

func (t *Tracker) challenge(u *unproven, m *roster.Member) {
	if len(u.attempts) >= maxAttempts {
		return
	}
	a, again := attempt{on: u, to: m, jid: newJID(), time: time.Now()}, u.tried(m) && !u.withheld
	u.doubted, u.withheld = false, false
	u.attempts, t.byJID[a.jid] = append(u.attempts, a), a
	u.Challenge(m, a.jid, again)
}

func (t *Tracker) remove(u *unproven) {
	delete(t.subscribers, u.Subscriber)
	for _, a := range u.attempts {
		delete(t.byJID, a.jid)
	}
	if o := u.origin; o != nil {
		o.nameless = slices.DeleteFunc(o.nameless, func(other *unproven) bool { return other == u })
		if o.turn == u {
			o.turn = nil
		}
	}
}

// A challenge's jid is a random moment of the year 1900, and a ping's one of 1901. A minion takes it for a jid, and any
// node knows it from a job's.
const (
	challengeYear = 1900
	pingYear      = 1901
)

// PingJID returns a jid for a challenge to a subscription that is proven, which only asks whether its minion runs.
func PingJID() string { return jidIn(pingYear) }

func newJID() string { return jidIn(challengeYear) }

func jidIn(year int) string {
	var random [8]byte
	rand.Read(random[:])
	const length = uint64(365 * 24 * time.Hour / time.Microsecond)
	start := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
	return jobs.JID(start.UnixMicro() + int64(binary.BigEndian.Uint64(random[:])%length))
}

// IsJID reports whether a jid is a challenge's or a ping's.
func IsJID(jid string) bool { return yearOf(jid) == challengeYear || IsPing(jid) }

// IsPing reports whether a jid is a ping's.
func IsPing(jid string) bool { return yearOf(jid) == pingYear }

// yearOf gives 1970 for what is no jid.
func yearOf(jid string) int {
	serial, _ := jobs.Serial(jid)
	return time.UnixMicro(serial).UTC().Year()
}
