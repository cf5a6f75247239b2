package master

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/fair"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/value"
)

const stormTenant = "hello_timeout = \"4m\"\n" + openTenant + "names = [\"acme.test\"]\nmax_sign_ins = 1\nmax_renders = 1\n" +
	"pillar_roots = { base = [\"pillar\"] }\n"

var stormFiles = map[string]string{"pillar/top.sls": "base: {'*': [a]}", "pillar/a.sls": "me: {{ grains['id'] }}"}

// jam takes all the places that a lane can have at a gate, as a storm without end would, until unjam is called.
func (r *rig) jam(gate *fair.Gate, lane string) (unjam func()) {
	var leaves []func()
	for range r.registry.Gates.SharedCores() {
		leaves = append(leaves, must(gate.Enter(r.t.Context(), fair.Share{Tenant: lane, Running: 1 << 20, Waiting: 1})))
	}
	unjam = sync.OnceFunc(func() {
		for _, leave := range leaves {
			leave()
		}
	})
	r.t.Cleanup(unjam)
	return unjam
}

func (r *rig) awaitWaiting(gate *fair.Gate, n int) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprint(n, " to wait at the gate"), func() bool { return gate.Waiting() == n })
}

func (r *rig) dialTLS(source string, protocols ...string) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(r.acme().Keyring.CA(r.t.Context())).CertPEM())
	return tls.Client(r.dialFrom(source, ""), &tls.Config{RootCAs: roots, ServerName: "acme.test", NextProtos: append(protocols, heartbeatALPN)})
}

// askToSignIn sends a sign-in, and does not wait for the answer.
func (m *minion) askToSignIn() {
	_, _ = m.SignIn(func(load *value.Map) (*value.Map, error) {
		check(m.rig.t, m.send(value.MapOf("enc", "unjam", "load", load, "version", m.version)))
		return nil, errors.ErrUnsupported
	})
}

func TestInAStormConnectedMinionsKeepWorking(t *testing.T) {
	const crowd = 20
	r := newRig(t, stormTenant, stormFiles)
	m, signedIn := r.signedIn("web01", 3), r.signedIn("web02", 3)
	stream := m.subscribe()

	r.jam(r.registry.Gates.SignIns, "acme")
	r.jam(r.registry.Gates.Handshakes, "acme"+newcomerLane)
	for i := range crowd {
		r.minion(fmt.Sprint("new", i), 3).askToSignIn()
		go r.dialTLS(fmt.Sprint("127.0.1.", i+1)).HandshakeContext(t.Context()) //nolint:errcheck // it ends with the test
	}
	r.awaitWaiting(r.registry.Gates.Handshakes, crowd)

	job := r.publish(time.Minute, "web01")
	wantJSON(t, "the job", stream.next().Get("fun"), `"test.ping"`)
	m.frames, m.dial = nil, func() net.Conn { return r.dialTLS("127.0.0.1") } // its return needs a new connection
	m.ask("_return", "jid", jobs.JID(job.Serial), "return", true)
	wantJSON(t, "the job's state", r.states(job), `{"web01":"returned"}`)
	wantJSON(t, "the pillar", m.pillar(), `{"me":"web01"}`)
	r.awaitStream("web02", signedIn.hello(r.dialTLS("127.0.2.1", publishALPN)))
	if waiting := r.registry.Gates.Handshakes.Waiting(); waiting != crowd {
		t.Errorf("%d of the %d newcomers still wait", waiting, crowd)
	}
}

func TestAStormFromAKnownSourceWaitsWithTheNewcomers(t *testing.T) {
	const crowd = 20
	r := newRig(t, stormTenant, stormFiles)
	r.signedIn("web01", 3).subscribe()
	r.jam(r.registry.Gates.Handshakes, "acme"+newcomerLane)
	unjam := r.jam(r.registry.Gates.Handshakes, "acme"+neighbourLane)
	for range crowd {
		go r.dialTLS("127.0.0.1").HandshakeContext(t.Context()) //nolint:errcheck // it ends with the test
	}
	r.awaitWaiting(r.registry.Gates.Handshakes, crowd)
	unjam()
	r.awaitWaiting(r.registry.Gates.Handshakes, crowd-maxNeighbours)
}

func TestAStormDrains(t *testing.T) {
	const crowd, room = 40, 8
	r := newRig(t, stormTenant+fmt.Sprintf("max_waiting = %d\n", room), stormFiles)
	unjam := r.jam(r.registry.Gates.Handshakes, "acme"+newcomerLane)
	var storm sync.WaitGroup
	var failures atomic.Int64
	for i := range crowd {
		storm.Go(func() {
			m, source := r.minion(fmt.Sprint("web", i), 3), fmt.Sprint("127.0.1.", i+1)
			for timeout := time.Second / 2; timeout < lab.Timeout; timeout *= 2 {
				next := time.Now().Add(timeout)
				conn := r.dialTLS(source)
				m.frames, m.dial = nil, func() net.Conn { return conn }
				if _ = conn.SetDeadline(next); m.signIn() == nil {
					return
				}
				conn.Close()
				failures.Add(1)
				time.Sleep(time.Until(next))
			}
			t.Errorf("%s never signed in", m.ID)
		})
	}
	lab.Eventually(t, "the storm to overflow the queue", func() bool { return failures.Load() >= crowd-room })
	unjam()
	storm.Wait()
	r.awaitWaiting(r.registry.Gates.Handshakes, 0)
	r.awaitWaiting(r.registry.Gates.SignIns, 0)
}

// Each minion that gives up closes only its own half, so it would still get an answer if the work were done.
func TestWorkForAMinionThatHasGivenUpIsNotDone(t *testing.T) {
	for name, test := range map[string]struct {
		gate func(*rig) (*fair.Gate, string)
		ask  func(*minion) net.Conn
	}{
		"a handshake": {
			func(r *rig) (*fair.Gate, string) { return r.registry.Gates.Handshakes, "acme" + newcomerLane },
			func(m *minion) net.Conn {
				conn := m.rig.dialFrom("127.0.1.1", "")
				_ = tls.Client(deaf{conn}, &tls.Config{ServerName: "acme.test"}).HandshakeContext(m.rig.t.Context())
				return conn
			},
		},
		"a sign-in": {
			func(r *rig) (*fair.Gate, string) { return r.registry.Gates.SignIns, "acme" },
			func(m *minion) net.Conn {
				m.askToSignIn()
				return m.conn
			},
		},
		"a pillar": {
			func(r *rig) (*fair.Gate, string) { return r.registry.Gates.Renders, "acme" },
			func(m *minion) net.Conn {
				check(m.rig.t, m.send(m.envelope(value.MapOf("cmd", "_pillar", "grains", &value.Map{}))))
				return m.conn
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stormTenant, stormFiles)
			leaves, stays := r.signedIn("web01", 3), r.signedIn("web02", 3)
			gate, lane := test.gate(r)
			unjam := r.jam(gate, lane)
			left, stayed := test.ask(leaves), test.ask(stays)
			check(t, left.(*net.TCPConn).CloseWrite())
			r.awaitWaiting(gate, 2)
			unjam()

			const alert = 7 // bytes, which is how TLS says no
			if answer, _ := io.ReadAll(left); len(answer) > alert {
				t.Errorf("the minion that left was sent %d bytes", len(answer))
			}
			if _, err := io.ReadFull(stayed, make([]byte, alert+1)); err != nil {
				t.Errorf("the minion that stayed got no answer: %v", err)
			}
			if cause := r.refused(refusal.Busy)["cause"]; cause != "the peer hung up while it waited for its turn" {
				t.Errorf("the log says: %v", cause)
			}
			if renders := must(r.acme().Usage(t.Context())).Renders; renders > 2 {
				t.Errorf("%d files were rendered, and one pillar has 2", renders)
			}
		})
	}
}

// A deaf connection fails at its first read, and leaves the answer to the test.
type deaf struct{ net.Conn }

func (deaf) Read([]byte) (int, error) { return 0, io.EOF }
