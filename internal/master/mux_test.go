package master

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/alpn"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fleet/challenge"
	"strait/internal/lab"
	"strait/internal/mux"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// A machine is one multiplexed connection, as a relay holds it.
type machine struct {
	*mux.Session
	rig *rig
}

func (r *rig) dialMux(cert ...tls.Certificate) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(r.acme().Keyring.CA(r.t.Context())).CertPEM())
	conn := tls.Client(r.dial(), &tls.Config{
		RootCAs: roots, ServerName: "localhost", Certificates: cert, NextProtos: []string{alpn.Request, alpn.Heartbeat, alpn.Mux},
	})
	check(r.t, conn.HandshakeContext(r.t.Context()))
	wantJSON(r.t, "the protocol", conn.ConnectionState().NegotiatedProtocol, `"strait-mux"`)
	return conn
}

func (r *rig) machine(cert ...tls.Certificate) *machine {
	s := mux.Client(r.dialMux(cert...), time.Hour)
	r.t.Cleanup(func() { s.Close() })
	return &machine{s, r}
}

func (h *machine) open(kind mux.Kind, ticket []byte) *mux.Stream {
	stream := must(h.Open(kind, ticket))
	check(h.rig.t, stream.SetDeadline(time.Now().Add(lab.Timeout)))
	return stream
}

func (h *machine) dial() net.Conn { return h.open(mux.Request, nil) }

// host moves a minion's requests to the machine.
func (h *machine) host(m *minion) *minion {
	m.rig, m.dial, m.frames = h.rig, h.dial, nil
	return m
}

func (h *machine) signedIn(id string, version int) *minion {
	m := h.host(h.rig.minion(id, version))
	check(h.rig.t, m.signIn())
	return m
}

// subscribeByZeroMQ does what a relay does for a ZeroMQ subscriber. The minion only reads it.
func (h *machine) subscribeByZeroMQ(m *minion, ticket []byte) *subscription {
	stream := h.open(mux.Publish, ticket)
	s := &subscription{Conn: stream, minion: m, frames: wire.NewFrames(stream, wire.Limits{})}
	check(h.rig.t, s.frames.Write(nil, value.MapOf("enc", "zeromq", "name_length", len(m.ID))))
	return s
}

func (h *machine) wantEnded() {
	h.rig.t.Helper()
	lab.Eventually(h.rig.t, "the connection's end", func() bool { return h.Err() != nil })
}

func (s *subscription) ticket() []byte {
	stream := s.Conn.(*mux.Stream)
	lab.Eventually(s.minion.rig.t, "a ticket", func() bool { return stream.Ticket() != nil })
	return stream.Ticket()
}

// wantChallenge reads a challenge, and returns what answers it.
func (s *subscription) wantChallenge() (answer func()) {
	s.minion.rig.t.Helper()
	jid := s.next().Text("jid")
	if !challenge.IsJID(jid) {
		s.minion.rig.t.Fatalf("the job %s came in place of a challenge", jid)
	}
	return func() { s.minion.ask("_return", "jid", jid, "return", true) }
}

func (s *subscription) wantJob(jid string) {
	s.minion.rig.t.Helper()
	if got := s.next().Text("jid"); got != jid {
		s.minion.rig.t.Fatalf("%s got the job %s, want %s", s.minion.ID, got, jid)
	}
}

func (r *rig) awaitUnproven(count int) {
	lab.Eventually(r.t, "the subscriptions", func() bool { return len(r.handle().Fleet.Challenges.Unproven()) == count })
}

func startEvent(id string, at time.Time) *value.Map {
	return value.MapOf("cmd", "_minion_event", "tag", events.StartTag(id), "data", "started", "ts", at.Unix())
}

func TestStreamsAreServedAsConnections(t *testing.T) {
	r := newRig(t, openTenant+"require_tls = true\n", nil)
	h := r.machine()
	if role := must(h.Role(t.Context())); role != mux.Master {
		t.Errorf("the master's role is %d", role)
	}
	modern, old := h.signedIn("web01", 3), h.signedIn("db1", 2)
	byTCP, byZeroMQ := modern.subscribe(), r.claimOn(h.dial(), "db1")
	old.signInByZeroMQ(h.dial())
	old.ask("_return", "jid", byZeroMQ.next(old).Get("jid"), "return", true)

	job := r.publish(time.Minute, "web01", "db1")
	byTCP.wantJob(jidOf(job))
	wantJSON(t, "the job by ZeroMQ", byZeroMQ.next(old).Text("jid") == jidOf(job), "true")
	wantJSON(t, "a return larger than any window", modern.ask("_return", "jid", jidOf(job), "return", strings.Repeat("x", 3<<20)), "true")

	impostor := h.host(r.minion("db1", 3))
	impostor.session = modern.session
	wantJSON(t, "a box under the key of the connection's other minion", impostor.ask("_pillar") == signInAgain, "true")

	r.changeKey(enrol.Delete, "web01", "accepted")
	wantClosed(t, byTCP)
	old.pillar()
	h.Close()
	lab.Eventually(t, "every stream's end", func() bool { return r.gateway.Connections() == 0 && r.acme().Activity.Connections.Load() == 0 })
}

// The goroutine that reads a connection goes on to serve one of its streams.
func TestRequestThatWaitsHoldsUpNoOtherStream(t *testing.T) {
	h := newRig(t, openTenant, nil).machine()
	slow, quick := h.signedIn("web01", 3), h.signedIn("web02", 3)
	envelope := slow.envelope(value.MapOf("cmd", "_register_resources"))
	frame, stream := wire.Marshal(value.MapOf("head", value.MapOf("mid", 1), "body", envelope)), h.dial()
	for part := range slices.Chunk(frame, len(frame)/3) {
		must(stream.Write(part))
		wantJSON(t, "the answer on another stream", quick.ask("_register_resources"), "true")
	}
	_, reply, err := wire.NewFrames(stream, wire.Limits{}).Read()
	if _, isBox := reply.([]byte); err != nil || !isBox {
		t.Errorf("the request that came in parts got %v, %v", reply, err)
	}
}

func TestStartEventProvesZeroMQSubscription(t *testing.T) {
	r := newRig(t, openTenant, nil)
	h := r.machine()
	m := h.signedIn("web01", 3)
	stream := h.subscribeByZeroMQ(m, nil)
	r.awaitUnproven(1)
	held := r.publish(time.Minute, "web01")
	start := m.envelope(startEvent("web01", time.Now()))

	// Anyone can sign in under a minion's public key, and replay what it has sent in the clear.
	thief := r.machine()
	copied := thief.signedIn("web01", 3)
	thief.subscribeByZeroMQ(copied, nil)
	r.awaitUnproven(2)
	must(m.exchange(start))
	stream.wantJob(jidOf(held))
	must(copied.exchange(start))
	copied.request(startEvent("web01", time.Now().Add(-time.Hour))) // one that this node has not seen
	r.awaitUnproven(1)
	wantJSON(t, "the minion's streams", len(r.handle().Fleet.Sessions.StreamsOf("web01")), "1")
}

func TestSubscriptionInDoubtIsChallenged(t *testing.T) {
	for name, start := range map[string]func(h *machine) (*minion, *value.Map){
		"an event with no time": func(h *machine) (*minion, *value.Map) {
			return h.signedIn("web01", 2), startEvent("web01", time.Now())
		},
		"an old event": func(h *machine) (*minion, *value.Map) {
			return h.signedIn("web01", 3), startEvent("web01", time.Now().Add(-time.Hour))
		},
		"another minion on the machine": func(h *machine) (*minion, *value.Map) {
			h.host(h.rig.signedIn("web02", 3)).pillar()
			return h.signedIn("web01", 3), startEvent("web01", time.Now())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, openTenant, nil)
			h := r.machine()
			m, event := start(h)
			stream := h.subscribeByZeroMQ(m, nil)
			r.awaitUnproven(1)
			held := r.publish(time.Minute, "web01")
			m.request(event)
			stream.wantChallenge()()
			stream.wantJob(jidOf(held))
		})
	}
}

func TestUnknownSubscriberIsMadeToSignIn(t *testing.T) {
	r := newRig(t, openTenant, nil)
	h := r.machine()
	m := h.host(r.minion("web01", 3))
	stream := h.subscribeByZeroMQ(m, nil)
	wantJSON(t, "the first box", stream.payload().Text("enc"), `"aes"`)
	check(t, m.signIn())
	stream.wantChallenge()()
	stream.wantJob(jidOf(r.publish(time.Minute, "web01")))
}

func TestTicketRestoresSubscriptionAfterRestart(t *testing.T) {
	r := newRig(t, openTenant, nil)
	machines := []*machine{r.machine(), r.machine(), r.machine()}
	m := machines[0].signedIn("web01", 3)
	stream := m.subscribe()
	ticket := stream.ticket()
	for _, h := range machines {
		must(h.Role(t.Context()))
	}

	r.restart()
	var waits []time.Duration
	for _, h := range machines {
		h.wantEnded()
		waits = append(waits, h.RedialAfter())
	}
	if slices.Sort(waits); len(slices.Compact(waits)) != len(machines) {
		t.Errorf("the relays are told to wait %v", waits)
	}
	if _, err := io.ReadAll(stream); !errors.Is(err, mux.ErrLost) {
		t.Errorf("the subscription ended with %v, which a relay would pass on to its minion", err)
	}

	held := r.publish(time.Minute, "web01")
	forged := slices.Clone(ticket)
	forged[20]++
	r.machine().subscribeByZeroMQ(m, forged).payload()
	wantJSON(t, "the job, after a forged ticket", r.states(held), `{"web01":"offline"}`)
	r.machine().subscribeByZeroMQ(m, ticket).wantJob(jidOf(held))

	r.changeKey(enrol.Delete, "web01", "accepted")
	r.signedIn("web01", 3)
	held = r.publish(time.Minute, "web01")
	r.machine().subscribeByZeroMQ(m, ticket).payload()
	wantJSON(t, "the job, after the ticket of a deleted key", r.states(held), `{"web01":"offline"}`)
}

func TestStreamsBeyondTwoCountAsConnections(t *testing.T) {
	for _, limit := range []string{"max_connections", "max_connections_per_source"} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, limit+" = 2\n"+openTenant, nil)
			h := r.machine()
			m := h.signedIn("web01", 3)
			m.pillar()
			stream := m.subscribe()
			wantJSON(t, "the connections, with a request and a subscription", r.gateway.Connections(), "1")
			h.signedIn("web02", 3).pillar()
			wantJSON(t, "the connections, with a third stream", r.gateway.Connections(), "2")
			wantClosed(t, h.dial())
			r.refused(refusal.TooManyConnections)

			stream.Close()
			lab.Eventually(t, "a free place", func() bool { return r.gateway.Connections() == 1 })
			m.subscribe()
		})
	}
}

func TestBrokenFramingEndsTheConnection(t *testing.T) {
	r := newRig(t, openTenant, nil)
	conn := r.dialMux()
	must(io.WriteString(conn, "\x82\xa4head\x80\xa4body\x80"))
	wantClosed(t, conn)
	r.refused(refusal.BadFrame)
}

func TestConnectionWithoutStreamsTimesOut(t *testing.T) {
	r := newRig(t, "idle_timeout = \"500ms\"\n"+openTenant, nil)
	m := r.signedIn("web01", 3)
	used := r.machine()
	stream := m.hello(used.dial())
	r.awaitStream("web01", stream)
	r.machine().wantEnded()
	stream.wantJob(jidOf(r.publish(time.Minute, "web01")))
	stream.Close()
	used.wantEnded()
}

func TestRevokedCertificateEndsTheConnection(t *testing.T) {
	ca := newTestCA()
	r := newRig(t, openTenant+"client_ca = \"ca.crt\"\nclient_crl = \"crl.pem\"\nrequire_client_cert = true\n", map[string]string{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})), "crl.pem": ca.crl(13),
	})
	without := r.machine()
	if err := without.host(r.minion("db01", 3)).signIn(); err == nil {
		t.Error("a stream signed in with no certificate")
	}
	without.wantEnded()

	h := r.machine(ca.issue("db01", 1, time.Hour))
	m := h.signedIn("db01", 3)
	m.pillar()
	r.write("crl.pem", ca.crl(1, 13))
	lab.Eventually(t, "the revocation", func() bool {
		_, err := m.exchange(m.envelope(value.MapOf("cmd", "_master_tops")))
		return err != nil
	})
	h.wantEnded()
}

func TestTenantThatIsGoneEndsTheConnectionBeforeItsStreams(t *testing.T) {
	r := newRig(t, openTenant, nil)
	stream := r.machine().signedIn("web01", 3).subscribe()
	check(t, r.Reload(must(r.load("[tenant.other]\ndefault = true\n"))))
	if _, err := io.ReadAll(stream); !errors.Is(err, mux.ErrLost) {
		t.Errorf("the subscription ended with %v", err)
	}
}
