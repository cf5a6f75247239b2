package master

import (
	"context"
	"fmt"
	"iter"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"strait/internal/master/challenge"
	"strait/internal/master/roster"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	saltRequestPort = 4506
	// saltPublishPort is where a stock ZeroMQ minion expects its subscription, unless its own publish_port says otherwise.
	// Its status.master looks for a connection to that port, whatever port the master told it, and reconnects if there is
	// none. That check runs with master_alive_interval and, in 3007.17 and 3008.6, after any reconnect.
	saltPublishPort = 4505

	// challengeTag and a jid make the tag of an event that answers a challenge. Listeners to events never get one.
	challengeTag = "strait/challenge/"
)

// publishPort returns the port that a minion is told to subscribe on.
func (t *live) publishPort(c *conn) int {
	if port := t.Config().PublishPort; port != 0 {
		return port
	}
	if c.isDirectZeroMQ() && t.listensForSubscriptions(c) {
		return saltPublishPort
	}
	return int(c.dialled.Port())
}

// isDirectZeroMQ reports whether a stock ZeroMQ minion has dialled this port itself, with no relay or edge in between.
func (c *conn) isDirectZeroMQ() bool {
	return wire.IsZeroMQ(c.peer) && !c.secure && !c.server.Config().ProxyFrom.Contains(addrPort(c.raw.RemoteAddr()).Addr())
}

// listensForSubscriptions reports whether the listen that a connection came by also has saltPublishPort, at its address.
func (t *live) listensForSubscriptions(c *conn) bool {
	r := t.server.routing.Load()
	listen := r.config.Listen
	if r.byListen[c.port] != nil {
		listen = t.Config().Listen
	}
	address, _, _ := strings.Cut(c.port, " ")
	dialledHost, _, _ := net.SplitHostPort(address)
	return hasPublishPort(listen, dialledHost)
}

func hasPublishPort(listen []string, wantedHost string) bool {
	return slices.ContainsFunc(listen, func(address string) bool {
		host, port, _ := net.SplitHostPort(address)
		return port == strconv.Itoa(saltPublishPort) && (host == wantedHost || host == "")
	})
}

// CheckPublishPort finds a tenant that stock ZeroMQ minions can dial on Salt's request port, without its publish port.
func (t *Tenant) CheckPublishPort() error {
	r, c := t.server.routing.Load(), t.Config()
	if len(r.config.ProxyFrom) > 0 || c.PublishPort != 0 {
		return nil
	}
	listen := c.Listen
	if len(listen) == 0 && r.unnamed == t {
		listen = r.config.Listen
	}
	for _, address := range listen {
		if host, port, _ := net.SplitHostPort(address); port == strconv.Itoa(saltRequestPort) && !hasPublishPort(listen, host) {
			return fmt.Errorf("listen has %q without %q, so a stock ZeroMQ minion may keep reconnecting; add that address, "+
				"or set publish_port: %s on each such minion", address, net.JoinHostPort(host, strconv.Itoa(saltPublishPort)), port)
		}
	}
	return nil
}

// ShouldAskName implements wire.NameAsker.
func (c *conn) ShouldAskName(length int) bool {
	return c.live.challenges.ShouldAskName(challenge.Origin{Source: c.source.Addr(), NameLength: length})
}

// absentAt yields the minions that were last seen at an origin, and have no stream on this node.
func (t *live) absentAt(at challenge.Origin) iter.Seq[*roster.Member] {
	return func(yield func(*roster.Member) bool) {
		for m := range t.roster.SeenAt(at.Source) {
			if len(m.ID) == at.NameLength && len(t.seats.streamsOf(m.ID)) == 0 && !yield(m) {
				return
			}
		}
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

func (t *live) subscribeZeroMQ(st *stream, hello wire.Message) error {
	s := &zeroMQSubscriber{stream: st, named: hello.Claim != ""}
	claimed := t.roster.Lookup(hello.Claim)
	if hello.NameLength == 0 || s.named && !claimed.Accepted() {
		return refuse(unknownKey, "a ZeroMQ subscriber calls itself %q, which is no accepted minion", hello.Claim)
	}
	st.settled = true // a minion that answers a challenge is listening
	st.conn.atEnd(s.end)
	t.challenges.Add(s, challenge.Origin{Source: st.conn.source.Addr(), NameLength: hello.NameLength}, claimed)
	return nil
}

// Challenge implements challenge.Subscriber. A minion with pub_ret: False sends no returns, so a second challenge also
// raises an event.
func (s *zeroMQSubscriber) Challenge(to *roster.Member, jid string, again bool) {
	job := value.MapOf("fun", "test.ping", "arg", []any{}, "jid", jid, "tgt", []any{to.ID}, "tgt_type", "list", "ret", "", "user", "strait")
	if again {
		job.Set("fun", "event.send")
		job.Set("arg", []any{challengeTag + jid})
	}
	s.tenant.server.tasks.Go(func() {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		if s.ended || s.minion != nil {
			return
		}
		s.takenAs = to
		err := s.conn.checkRequiredTLS()
		if err == nil {
			err = s.sealAndWrite(to, to.Keys(s.tenant.clock()), job)
		}
		if err != nil {
			s.drop(err)
		}
	})
}

// Proven implements challenge.Subscriber.
func (s *zeroMQSubscriber) Proven(m *roster.Member) {
	s.tenant.server.tasks.Go(func() {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		if s.ended {
			return
		}
		s.takenAs = m
		s.tenant.roster.Found(m, s.conn.source.Addr())
		if err := s.start(m); err != nil {
			s.drop(err)
		}
	})
}

// GiveUp implements challenge.Subscriber. It is no refusal, since a long salt-call subscribes too, and never reads.
func (s *zeroMQSubscriber) GiveUp() { s.drop(errUnanswered) }

func (s *zeroMQSubscriber) end() {
	t := s.tenant
	t.challenges.Remove(s)
	s.conn.close() // which ends any write
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.ended = true
	s.stop()
	if s.takenAs == nil {
		return
	}
	timedOut := s.named && (time.Since(s.since)-wire.HandshakeTimer).Abs() < wire.HandshakeTimer/6
	if timedOut && s.minion != nil {
		t.jobs.ExpectRedials(time.Now())
	}
	if t.reconnects.ended(s.takenAs.ID, s.minion != nil) {
		s.reportReconnects(s.takenAs.ID, timedOut)
	}
}

// challengeIn returns the jid of the challenge that a return or an event answers, if it does.
func challengeIn(load *value.Map) (jid string, ok bool) {
	jid = load.Text("jid")
	if load.Text("cmd") == "_minion_event" {
		if jid, ok = strings.CutPrefix(load.Text("tag"), challengeTag); !ok {
			return "", false
		}
	}
	return jid, challenge.IsJID(jid)
}

// takeAnswer passes the answer to a challenge on to the other nodes, unless this one has the subscription.
func (t *live) takeAnswer(ctx context.Context, m *roster.Member, jid string) error {
	if t.challenges.Answer(m, jid) || !t.server.store.Shared() {
		return nil
	}
	if err := t.paceEvents(ctx, len(jid), 1); err != nil {
		return err
	}
	return t.updateFor(ctx, m, func(tx *store.Tx) error {
		tx.Announce(m.ID, challengeTag+jid, nothing)
		return nil
	})
}

// anyConnecting reports whether one of some sorted ids has no stream, and a subscription that may be about to be proven.
func (t *live) anyConnecting(ids []string) bool {
	for _, m := range t.challenges.Unproven() {
		if _, found := slices.BinarySearch(ids, m.ID); found && len(t.seats.streamsOf(m.ID)) == 0 {
			return true
		}
	}
	return false
}
