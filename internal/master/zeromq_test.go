package master

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/events"
	"strait/internal/fleet"
	"strait/internal/lab"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// A zmtpConn speaks ZMTP 2 by hand, in which a socket always gives its name.
type zmtpConn struct {
	net.Conn
	t *testing.T
}

func greetZMTP(t *testing.T, conn net.Conn, socketType byte, name string) zmtpConn {
	must(fmt.Fprintf(conn, "\xff\x00\x00\x00\x00\x00\x00\x00%c\x7f\x01%c\x00%c%s", len(name)+1, socketType, len(name), name))
	must(io.ReadFull(conn, make([]byte, 14)))
	return zmtpConn{conn, t}
}

func (r *rig) claim(id, source string) zmtpConn {
	c := greetZMTP(r.t, r.dialFrom(source, ""), 2, id)
	must(io.WriteString(c, "\x00\x01\x01"))
	return c
}

// payload reads a message, and returns its last frame.
func (c zmtpConn) payload() *value.Map {
	for {
		header := make([]byte, 9)
		must(io.ReadFull(c, header[:2]))
		size := int(header[1])
		if header[0]&2 != 0 {
			must(io.ReadFull(c, header[2:]))
			size = int(header[7])<<8 | int(header[8])
		}
		frame := make([]byte, size)
		if must(io.ReadFull(c, frame)); header[0]&^2 == 0 {
			return must(wire.UnmarshalMap(frame))
		}
	}
}

func (c zmtpConn) next(m *minion) *value.Map {
	return must(wire.UnmarshalMap(must(m.session.Keys.AES.Open("", c.payload().Bytes("load")))))
}

func (m *minion) signInByZeroMQ(conn net.Conn) {
	c := greetZMTP(m.rig.t, conn, 3, "")
	m.session = must(m.SignIn(func(load *value.Map) (*value.Map, error) {
		packed := wire.Marshal(value.MapOf("enc", "clear", "load", load, "version", m.version))
		_, err := c.Write(append([]byte{1, 0, 2, 0, 0, 0, 0, 0, 0, byte(len(packed) >> 8), byte(len(packed))}, packed...))
		return c.payload(), err
	}))
}

// subscribeByZeroMQ answers the challenge, and waits until the minion has the stream.
func (m *minion) subscribeByZeroMQ() zmtpConn {
	c := m.rig.claim(m.ID, "127.0.0.1")
	m.ask("_return", "jid", c.next(m).Get("jid"), "return", true)
	lab.Eventually(m.rig.t, "the stream", func() bool { return must(m.rig.handle().Fleet.Present(m.rig.t.Context()))[m.ID].IsValid() })
	return c
}

func TestAHeldJobWaitsForTheMinionAndNotForWhoeverClaimsItsName(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, other := r.signedIn("web01", 3), r.signedIn("web02", 3)
	wantClosed(t, r.claim("nobody", "127.0.0.1"))
	before := r.claim("web01", "127.0.0.1")
	jid := before.next(m).Get("jid")
	held := r.publish(time.Minute, "web01")
	r.claim("web01", "127.0.0.1").payload()
	other.ask("_return", "jid", jid)
	m.ask("_master_tops")
	wantJSON(t, "who is present", len(must(r.handle().Fleet.Present(t.Context()))), "0")
	wantJSON(t, "the job", r.states(held), `{"web01":"offline"}`)

	own := m.subscribeByZeroMQ()
	wantJSON(t, "the minion gets the held job", own.next(m).Text("jid") == jidOf(held), "true")
	r.restart()
	m.frames = nil
	restarted := m.subscribeByZeroMQ()
	next := r.publish(time.Minute, "web01")
	wantJSON(t, "it does not get it twice", restarted.next(m).Text("jid") == jidOf(next), "true")
	stored := 0
	for _, err := range r.acme().Rows().Jobs(t.Context(), next.Serial+1) {
		if err != nil {
			t.Fatal(err)
		}
		stored++
	}
	wantJSON(t, "the jobs that are stored", stored, "2")
}

func TestAnEventAnswersAChallengeToo(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 2)
	c := r.claim("web01", "127.0.0.1")
	m.ask("_minion_event", "tag", fleet.ChallengeTag+c.next(m).Text("jid"))
	job := r.publish(time.Minute, "web01")
	wantJSON(t, "the job", c.next(m).Text("jid") == jidOf(job), "true")
}

func TestAJobWaitsForAChallengeToBeAnswered(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 3)
	r.signedIn("web02", 3)
	r.handle().Jobs.ExpectRedials(time.Now().Add(-time.Hour))
	r.claim("web01", "127.0.0.1").payload()
	for id, hold := range map[string]time.Duration{"web01": 15 * time.Second, "web02": time.Second} {
		start := time.Now()
		job := must(r.handle().Publisher.Start(t.Context(), publish.Call{Fun: "test.ping", Timeout: time.Second, Gather: time.Minute}, []string{id}))
		if got := job.HoldUntil.Sub(start); got < hold || got > hold+time.Since(start) {
			t.Errorf("a job for %s is held for %v", id, got)
		}
	}
}

func TestASubscriberIsAskedForItsNameOnlyWhereNoMinionIsExpected(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.minion("web01", 3).signInByZeroMQ(r.dial())
	for _, c := range []struct {
		source          string
		length, version byte
	}{{"127.0.0.1", 5, 3}, {"127.0.0.1", 6, 1}, {"127.0.0.9", 5, 1}} {
		conn, greeting := r.dialFrom(c.source, ""), make([]byte, 11)
		must(fmt.Fprintf(conn, "\xff\x00\x00\x00\x00\x00\x00\x00%c\x7f", c.length+1))
		if must(io.ReadFull(conn, greeting)); greeting[10] != c.version {
			t.Errorf("%+v is offered version %d", c, greeting[10])
		}
	}
}

func TestZeroMQMinionsAreToldSaltsPublishPortWhereItIsServed(t *testing.T) {
	host := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))
	r := newRig(t, strings.ReplaceAll(`
[tenant.both]
listen = ["HOST1:4506", "HOST1:4505", "HOST2:4506"]
auto_accept = true
[tenant.told]
listen = ["HOST3:4506", "HOST3:4505"]
publish_port = 443
auto_accept = true
[tenant.one]
listen = ["HOST4:4506"]
auto_accept = true
[tenant.other]
listen = ["HOST4:4505"]
`, "HOST", host), nil)
	for last, want := range map[string]string{"1": "[4505,4506]", "2": "[4506,4506]", "3": "[443,443]", "4": "[4506,4506]"} {
		m := r.minion("web01", 3)
		m.dial = func() net.Conn {
			conn := must(net.Dial("tcp", host+last+":4506"))
			t.Cleanup(func() { conn.Close() })
			return conn
		}
		m.signInByZeroMQ(m.dial())
		byZeroMQ := m.session.PublishPort
		check(t, m.signIn())
		wantJSON(t, "the ports on ZeroMQ and tcp at address "+last, []any{byZeroMQ, m.session.PublishPort}, want)
	}
}

func TestAMinionThatKeepsReconnectingShowsInDiagnose(t *testing.T) {
	r := newRig(t, openTenant, nil)
	causes := func(id string) (found []string) {
		for _, a := range r.acme().Log.About(id) {
			if a.Reason == string(refusal.Reconnecting) {
				found = append(found, a.Cause)
			}
		}
		return found
	}
	hangUp := func(id string, conn net.Conn) {
		check(t, conn.Close())
		lab.Eventually(t, "the stream to end", func() bool { return len(r.handle().Fleet.StreamsAbout(id)) == 0 })
	}
	zeroMQ, tcp, caller := r.signedIn("zeromq", 3), r.signedIn("tcp", 3), r.signedIn("caller", 3)
	for range manyReconnects + 1 {
		hangUp("caller", caller.subscribe()) // as salt-call does
		call := r.claim("caller", "127.0.0.1")
		call.payload()
		hangUp("caller", call)

		hangUp("zeromq", zeroMQ.subscribeByZeroMQ())
		s := tcp.subscribe()
		tcp.ask("_minion_event", "tag", events.StartTag("tcp"))
		r.publish(time.Minute, "tcp")
		s.next() // so the event has been applied
		hangUp("tcp", s)
	}
	leaky := r.signedIn("leaky", 3)
	leaky.subscribeByZeroMQ() // which one of its jobs holds open
	for range manyReconnects + 1 {
		leaky.ask("_minion_event", "tag", events.StartTag("leaky"))
	}
	port := r.registry.Addr("").(*net.TCPAddr).Port
	for id, want := range map[string]string{"zeromq": fmt.Sprintf("set publish_port: %d on the minion", port), "leaky": "status.master", "tcp": "look for restarts"} {
		lab.Eventually(t, "a cause for "+id, func() bool { return len(causes(id)) > 0 })
		if got := causes(id)[0]; !strings.Contains(got, want) {
			t.Errorf("%s: %s", id, got)
		}
	}
	wantJSON(t, "the causes for one that only runs salt-call", len(causes("caller")), "0")
}

func TestAPeersJobNamesItsSenderAndIsNoHello(t *testing.T) {
	r := newRig(t, openTenant+"peer = { web01 = [\"x509.sign_remote_certificate\"] }\n", nil)
	web, ca := r.signedIn("web01", 3), r.signedIn("ca", 2)
	s := ca.subscribe()
	web.ask("minion_pub", "fun", "x509.sign_remote_certificate", "tgt", "ca", "arg", []any{})
	payload := s.payload()
	wantJSON(t, "the sender", must(wire.UnmarshalMap(must(ca.session.Keys.AES.Open("", payload.Bytes("load"))))).Get("id"), `"web01"`)
	r.publish(time.Minute, "ca")
	wantJSON(t, "whether an operator's job has one", s.next().Has("id"), "false")

	for _, box := range []any{payload.Get("load"), ca.envelope(value.MapOf("cmd", "_pillar", "id", "ca", "nonce", auth.NewNonce())).Get("load")} {
		hello := r.dial()
		check(t, wire.NewFrames(hello, wire.Limits{}).Write(nil, value.MapOf("enc", "aes", "load", box, "version", 2)))
		wantClosed(t, hello)
	}
}
