package master

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/mux"
	"strait/internal/value"
)

func awaitAllParked(t *testing.T) {
	lab.Eventually(t, "every connection to give up its goroutine", func() bool { return !running("(*conn).serve") })
}

// corked holds back what is written, so that several TLS records arrive in one read.
type corked struct {
	net.Conn
	held *bytes.Buffer
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func TestAnIdleConnectionHasNoGoroutineAndMissesNothing(t *testing.T) {
	for _, transport := range []string{"plain", "TLS"} {
		t.Run(transport, func(t *testing.T) {
			r := newRig(t, openTenant, nil)
			m := r.minion("web01", 3)
			var raw *corked
			m.dial = func() net.Conn {
				if raw = (&corked{Conn: r.dial()}); transport == "TLS" {
					return r.secure(raw, "acme", "127.0.0.1")
				}
				return raw
			}
			check(t, m.signIn())
			requests := raw
			stream := m.subscribe()
			awaitAllParked(t)

			job := r.publish(time.Minute, "web01")
			wantJSON(t, "the job", stream.next().Text("jid") == jidOf(job), "true")
			wantJSON(t, "its return", m.ask("_return", "jid", jidOf(job)), "true")
			awaitAllParked(t)

			// After a report the master looks no further than its buffers. The third request is cut in two.
			requests.held = &bytes.Buffer{}
			for range 3 {
				check(t, m.send(m.envelope(value.MapOf("cmd", "_minion_event", "tag", "app/up"))))
			}
			sent := requests.held.Bytes()
			must(requests.Conn.Write(sent[:len(sent)-9]))
			for i := range 3 {
				if i == 2 {
					time.Sleep(3 * linger)
					must(requests.Conn.Write(sent[len(sent)-9:]))
				}
				_, body, err := m.frames.Read()
				check(t, err)
				if _, boxed := body.([]byte); !boxed {
					t.Fatalf("request %d is answered %v", i+1, body)
				}
			}

			awaitAllParked(t)
			check(t, stream.Close())
			lab.Eventually(t, "the parked stream's end to be noticed", func() bool { return r.gateway.Connections() == 1 })
			r.changeKey(enrol.Delete, "web01", "accepted")
			lab.Eventually(t, "the parked connection to be closed", func() bool { return r.gateway.Connections() == 0 })
		})
	}
}

func TestAParkedStreamStillCountsItsChatter(t *testing.T) {
	r := newRig(t, openTenant, nil)
	stream := r.signedIn("web01", 3).subscribe()
	must(stream.Write(make([]byte, maxChatter-1)))
	awaitAllParked(t)
	r.publish(time.Minute, "web01")
	wantJSON(t, "just under the limit", stream.next().Has("jid"), "true")
	must(stream.Write([]byte{0}))
	wantClosed(t, stream)
}

func TestAnIdleMachineHasNoGoroutineAndGetsHeartbeats(t *testing.T) {
	r := newRig(t, "heartbeat = \"200ms\"\n"+openTenant, nil)
	conn := &countedReads{Conn: r.dialMux()}
	h := &machine{mux.Client(conn, time.Hour), r}
	defer h.Close()
	m := h.signedIn("web01", 3)
	stream := m.subscribe()
	h.dial() // and says nothing
	awaitAllParked(t)

	before := conn.reads.Load()
	lab.Eventually(t, "heartbeats", func() bool { return conn.reads.Load() > before+2 })
	check(t, stream.SetReadDeadline(time.Now()))
	if n, _ := stream.Read(make([]byte, 1)); n > 0 {
		t.Error("a heartbeat came inside the stream")
	}
	check(t, stream.SetReadDeadline(time.Now().Add(lab.Timeout)))
	job := r.publish(time.Minute, "web01")
	stream.wantJob(jidOf(job))
	wantJSON(t, "its return", m.ask("_return", "jid", jidOf(job)), "true")
	awaitAllParked(t)
}

type countedReads struct {
	net.Conn
	reads atomic.Int32
}

func (c *countedReads) Read(p []byte) (int, error) {
	defer c.reads.Add(1)
	return c.Conn.Read(p)
}
