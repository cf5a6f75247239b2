package fleet

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"time"

	"strait/internal/fleet/challenge"
	"strait/internal/fleet/roster"
	"strait/internal/store"
)

// An open stream does not show that a minion runs: the kernel of a frozen process keeps its connections, and acknowledges
// the master's heartbeats. Salt's protocol has nothing that a subscriber must answer, other than a job. So a minion that
// has been quiet is sent a ping, which is a challenge that is not stored. If it does not answer, it keeps its stream and
// gets its jobs, but does not count as connected until it is heard again.

// storeSeenEvery is how often the time at which a connected minion was last heard is stored. It is also stored when the
// minion stops responding, and when its stream ends.
const storeSeenEvery = 10 * time.Minute

// liveness is the part of a session that belongs to CheckLiveness. Times are in microseconds.
type liveness struct {
	pinged int64 // when the last ping was sent
	stored int64 // the time at which it was heard, as last stored
	next   int64 // before this, nothing can be due
	late   bool  // it had left a question open for a quarter of presence_timeout, at the last look
	silent bool  // it has left a question open for longer than presence_timeout
}

// A livenessWalk is one look at all sessions.
type livenessWalk struct {
	began       time.Time
	streams     int
	lateAnswers int // since the walk before
}

// While a job for a large fleet is still being answered, the rest are most likely just behind. To ping them, and to report
// them silent, would double the work when there is most. So they get up to patience times presence_timeout.
const (
	leastLateAnswers, lateOneIn = 100, 500
	patience                    = 10
)

func (w livenessWalk) sawBacklog() bool {
	return w.lateAnswers >= max(leastLateAnswers, w.streams/lateOneIn)
}

// responds does not wait for the next check to clear silent.
func (s *session) responds() bool { return !s.silent || s.minion.Contact.Asked().IsZero() }

// A ping is one that is due. Again is true if the minion has ignored an earlier one.
type ping struct {
	streams []Stream
	again   bool
}

func (p ping) send() {
	jid := challenge.PingJID()
	for _, st := range p.streams {
		st.Ping(jid, p.again)
	}
}

// CheckLiveness pings the minions that have been quiet, marks those that do not answer, and stores when minions were last
// heard. Call it about once a second.
func (f *Fleet) CheckLiveness(ctx context.Context) error {
	pings, seen, answered := f.Sessions.checkLiveness(f.Config, time.Now())
	for _, p := range pings {
		p.send()
	}
	return errors.Join(f.Rows.TellNodes(ctx, store.MinionHeard, answered...), f.Rows.PutLastSeen(ctx, seen))
}

func (s *Sessions) checkLiveness(c *Config, now time.Time) (pings []ping, seen map[string]time.Time, answered []string) {
	if last := s.lastWalk; now.Sub(last.began) >= s.Pace(time.Second)-time.Second {
		s.lastWalk = livenessWalk{began: now, streams: s.CountStreams()}
		s.walk(func(one *session) {
			if len(one.streams) > 0 && now.UnixMicro() >= one.next && s.lookAt(one, c, now, last.sawBacklog()) {
				pings = append(pings, one.startPing(now))
			}
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, answered = s.seen, slices.Collect(maps.Keys(s.answered))
	s.seen, s.answered = nil, nil
	return pings, seen, answered
}

// lookAt brings a session's liveness up to date, and reports whether a ping is due.
func (s *Sessions) lookAt(one *session, c *Config, now time.Time, backlog bool) bool {
	heard, asked, timeout := one.minion.Contact.Heard(), one.minion.Contact.Asked(), time.Duration(c.PresenceTimeout)
	var open time.Duration
	if !asked.IsZero() {
		open = now.Sub(asked)
	} else if one.late {
		s.lastWalk.lateAnswers++
	}
	if one.late = open > timeout/4; one.late && backlog && open < patience*timeout {
		return false
	}
	silent := open > timeout
	if silent != one.silent || heard.Sub(time.UnixMicro(one.stored)) > storeSeenEvery {
		s.noteSeen(one)
	}
	if silent != one.silent {
		one.silent = silent
		s.markPresenceChanged(one.minion.ID)
	}
	if one.isPingDue(c, now) {
		return true
	}
	if asked.IsZero() {
		// A question that is asked from now on is not late any sooner.
		one.next = now.Add(min(timeout/4, one.untilPing(c, now))).UnixMicro()
	}
	return false
}

var pingSeed = maphash.MakeSeed()

func (s *session) isPingDue(c *Config, now time.Time) bool {
	asked := s.minion.Contact.Asked()
	if asked.IsZero() {
		return s.untilPing(c, now) < 0
	}
	// A ping can be lost. Each wait is as long as all before it, since a frozen minion will run every ping when it wakes.
	last := time.UnixMicro(max(s.pinged, asked.UnixMicro()))
	return now.Sub(last) > max(time.Duration(c.PresenceTimeout)/2, last.Sub(asked))
}

// untilPing returns how much longer a minion may stay quiet.
func (s *session) untilPing(c *Config, now time.Time) time.Duration {
	interval := time.Duration(*c.PresenceInterval)
	if interval == 0 {
		return math.MaxInt64
	}
	// A job for the whole fleet makes all minions quiet together, so their pings are spread over a third of the interval.
	early := time.Duration(maphash.String(pingSeed, s.minion.ID) % uint64(interval/3+1))
	return interval - early - now.Sub(s.minion.Contact.Heard())
}

func (s *session) startPing(now time.Time) ping {
	s.pinged = now.UnixMicro()
	return ping{streams: slices.Clone(s.streams), again: !s.minion.Contact.Ask()}
}

// noteSeen has the time at which a minion was last heard stored. The caller holds the lock.
func (s *Sessions) noteSeen(one *session) {
	heard := one.minion.Contact.Heard()
	if heard.UnixMicro() <= one.stored {
		return
	}
	if s.seen == nil {
		s.seen = map[string]time.Time{}
	}
	s.seen[one.minion.ID], one.stored = heard, heard.UnixMicro()
}

// ShareAnswer has the other nodes told that a minion has answered a ping, since its stream may be on any of them.
func (s *Sessions) ShareAnswer(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answered == nil {
		s.answered = map[string]bool{}
	}
	s.answered[id] = true
}

// Ping pings a minion now, if it has a stream to this node and no question open.
func (s *Sessions) Ping(id string) {
	var p ping
	s.mu.Lock()
	if one := s.byID[id]; one != nil && len(one.streams) > 0 && one.minion.Contact.Asked().IsZero() {
		p = one.startPing(time.Now())
	}
	s.mu.Unlock()
	p.send()
}

// A Liveness is what is known of whether an accepted minion runs.
type Liveness struct {
	Subscribed bool      // it has a stream to some node
	Silent     bool      // it has a stream, and does not respond
	LastSeen   time.Time // when it last sent a request or subscribed
	Left       time.Time // when its last stream to this node ended
}

// answerWait is how long a minion may take over a ping before Examine calls it silent. It is Salt's default timeout.
const answerWait = 5 * time.Second

// Examine returns a minion's liveness, and pings it if it has a stream and has been quiet for some time. With wait it
// waits for the answer, and otherwise a later call has it.
func (f *Fleet) Examine(ctx context.Context, m *roster.Member, quiet time.Duration, wait bool) (Liveness, error) {
	seen, here, err := f.presenceOf(ctx, m.ID)
	if err != nil {
		return Liveness{}, err
	}
	l := Liveness{Subscribed: seen.address.IsValid(), Left: m.Contact.Left()}
	if seen.responds && time.Since(m.Contact.Heard()) > quiet {
		if err := f.pingAnywhere(ctx, m, here); err != nil {
			return l, err
		}
	}
	overdue := func() bool {
		asked := m.Contact.Asked()
		return !asked.IsZero() && time.Since(asked) > answerWait
	}
	for wait && seen.responds && !m.Contact.Asked().IsZero() && !overdue() {
		select {
		case <-ctx.Done():
			return l, context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	l.Silent = l.Subscribed && (!seen.responds || overdue())
	if l.LastSeen, err = f.Rows.LastSeen(ctx, m.ID); m.Contact.Heard().After(l.LastSeen) {
		l.LastSeen = m.Contact.Heard().UTC()
	}
	return l, err
}

func (f *Fleet) pingAnywhere(ctx context.Context, m *roster.Member, here bool) error {
	if here {
		f.Sessions.Ping(m.ID)
		return nil
	}
	// The node that has the stream says that the minion responds, so this node has missed the answer to an old question.
	if time.Since(m.Contact.Asked()) > 2*time.Duration(f.Config.PresenceTimeout) {
		m.Contact.Forget()
	}
	if !m.Contact.Ask() {
		return nil
	}
	return f.Rows.TellNodes(ctx, store.MinionWanted, m.ID)
}
