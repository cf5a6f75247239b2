package gateway

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"strait/internal/events"
	"strait/internal/fleet"
	"strait/internal/fleet/challenge"
	"strait/internal/fleet/roster"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

var errUnanswered = errors.New("it answered none of the jobs that prove a ZeroMQ subscription")

// ShouldAskName implements wire.NameAsker.
func (c *conn) ShouldAskName(length int) bool {
	return c.active.Handle().Fleet.Challenges.ShouldAskName(c.origin(length))
}

func (c *conn) origin(nameLength int) challenge.Origin {
	at := challenge.Origin{Source: c.Source(), NameLength: nameLength}
	if c.carrier != nil {
		at.Connection = c.carrier
	}
	return at
}

// maxStartAge is how far from the master's clock a start event may be, and still prove a subscription.
const maxStartAge = time.Minute

// noteStart tells the tracker of a start event on a carrier. A repeat of an event that this node has taken does not get
// here, and the time in the box keeps out an old one. Envelope version 2 has no time.
func noteStart(r *request) {
	if r.conn.carrier != nil && r.load.Text("tag") == events.StartTag(r.minion.ID) {
		fresh := r.version >= 3 && time.Since(time.Unix(r.load.Int("ts"), 0)).Abs() < maxStartAge
		r.tenant.Fleet.Challenges.Started(r.minion, r.conn.origin(len(r.minion.ID)), fresh)
	}
}

// A zeroMQSubscriber is a subscription that gets only challenges, until its minion has answered one.
type zeroMQSubscriber struct {
	*stream
	named bool // it was asked for its name

	writeMu sync.Mutex // held while a challenge is written, and while the stream starts or ends
	takenAs *roster.Member
	ended   bool
}

func subscribeZeroMQ(st *stream, hello wire.Message) error {
	t := st.tenant()
	s := &zeroMQSubscriber{stream: st, named: hello.Claim != ""}
	claimed := t.Fleet.Roster.Lookup(hello.Claim)
	if hello.NameLength == 0 || s.named && !claimed.Accepted() {
		return refusal.New(refusal.UnknownKey, "a ZeroMQ subscriber calls itself %q, which is no accepted minion", hello.Claim)
	}
	st.settled = true // a minion that answers a challenge is listening
	st.conn.cleanup = s.end
	t.Fleet.Challenges.Add(s, st.conn.origin(hello.NameLength), claimed)
	return nil
}

// challengeJob returns a harmless job. A minion with pub_ret: False sends no returns, so a second challenge also raises
// an event.
func challengeJob(minion, jid string, again bool) *value.Map {
	job := value.MapOf("fun", "test.ping", "arg", []any{}, "jid", jid, "tgt", []any{minion}, "tgt_type", "list", "ret", "", "user", "strait")
	if again {
		job.Set("fun", "event.send")
		job.Set("arg", []any{fleet.ChallengeTag + jid})
	}
	return job
}

// Challenge implements challenge.Subscriber.
func (s *zeroMQSubscriber) Challenge(to *roster.Member, jid string, again bool) {
	s.conn.gateway.registry.Tasks.Go(func() {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		if s.ended || s.minion != nil {
			return
		}
		err := s.conn.checkRequiredTLS()
		switch {
		case err != nil:
		case to == nil:
			err = s.conn.peer.Publish(wire.Marshal(value.MapOf("enc", "aes", "load", wire.RandomKey().Seal("", nothing))))
		default:
			s.takenAs = to
			err = s.sealAndWrite(to, to.Keys(s.tenant().Clock()), challengeJob(to.ID, jid, again))
		}
		if err != nil {
			s.Drop(err)
		}
	})
}

// Proven implements challenge.Subscriber.
func (s *zeroMQSubscriber) Proven(m *roster.Member) {
	s.conn.gateway.registry.Tasks.Go(func() {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		if s.ended {
			return
		}
		s.takenAs = m
		s.tenant().Fleet.Roster.Found(m, s.conn.Source())
		if err := s.start(m); err != nil {
			s.Drop(err)
		}
	})
}

// GiveUp implements challenge.Subscriber. It is no refusal, since a long salt-call subscribes too, and never reads.
func (s *zeroMQSubscriber) GiveUp() { s.Drop(errUnanswered) }

func (s *zeroMQSubscriber) end() {
	t := s.tenant()
	t.Fleet.Challenges.Remove(s)
	s.conn.Close() // which ends any write
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.ended = true
	s.stop()
	if s.takenAs == nil {
		return
	}
	timedOut := s.endedByHandshakeTimer()
	if timedOut && s.minion != nil {
		t.Jobs.ExpectRedials(time.Now())
	}
	if t.Fleet.Reconnects.Ended(s.takenAs.ID, s.minion != nil) {
		s.ReportReconnects(s.takenAs.ID, timedOut)
	}
}

// challengeIn returns the jid of the challenge that a return or an event answers, if it does.
func challengeIn(load *value.Map) (jid string, ok bool) {
	jid = load.Text("jid")
	if load.Text("cmd") == "_minion_event" {
		if jid, ok = strings.CutPrefix(load.Text("tag"), fleet.ChallengeTag); !ok {
			return "", false
		}
	}
	return jid, challenge.IsJID(jid)
}

// takeAnswer passes the answer to a challenge on to the other nodes, unless this one has the subscription.
func takeAnswer(ctx context.Context, r *request, jid string) error {
	t, m := r.tenant, r.minion
	if t.Fleet.Challenges.Answer(m, jid) || !t.Fleet.Store.Shared() {
		return nil
	}
	if challenge.IsPing(jid) {
		t.Fleet.Sessions.ShareAnswer(m.ID)
		return nil
	}
	if err := t.Events.Pace(ctx, len(jid), 1); err != nil {
		return err
	}
	return t.Fleet.ForwardAnswer(ctx, m, jid)
}
