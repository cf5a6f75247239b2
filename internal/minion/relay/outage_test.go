package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/alpn"
	"strait/internal/lab"
	"strait/internal/minion/dial"
	"strait/internal/mux"
	"strait/internal/value"
	"strait/internal/wire"
)

// A muxServer takes strait-mux, and hands its sessions and streams to the test.
type muxServer struct {
	dial.Master
	t          *testing.T
	sessions   chan *mux.Session
	streams    chan *mux.Stream
	handshakes atomic.Int32
	away       atomic.Bool
}

func serveMux(t *testing.T, role mux.Role) *muxServer {
	ln := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetCertificate: ca.Server([]string{"ret.test"}), NextProtos: []string{alpn.Mux}}))
	t.Cleanup(func() { ln.Close() })
	s := &muxServer{
		Master: dial.Master{Addr: ln.Addr().String(), SNI: "ret.test"}, t: t,
		sessions: make(chan *mux.Session, 100), streams: make(chan *mux.Stream, 100),
	}
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			if s.away.Load() {
				conn.Close()
				continue
			}
			s.handshakes.Add(1)
			session := mux.Server(conn, role, func(st *mux.Stream) { s.streams <- st })
			s.sessions <- session
			go session.Run() //nolint:errcheck // the test ends it
		}
	}()
	return s
}

// An arrival is the first message of a stream.
type arrival struct {
	*mux.Stream
	frames   *wire.Frames
	envelope *value.Map
}

func (s *muxServer) next() arrival {
	s.t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case <-timeout:
			s.t.Fatal("nothing has arrived")
		case st := <-s.streams:
			frames := wire.NewFrames(st, wire.Limits{})
			if _, body, err := frames.Read(); err == nil {
				return arrival{st, frames, body.(*value.Map)}
			}
			st.Close()
		}
	}
}

// answer checks a request's box and delay, and answers it on a stream that it then ends.
func (s *muxServer) answer(box string, delay wire.Delay, answer string) {
	s.t.Helper()
	a := s.next()
	if note, _ := wire.RelayNoteOf(a.envelope); string(a.envelope.Bytes("load")) != box || note.Delay != delay {
		s.t.Fatalf("got %s, want %q with the delay %q", value.JSON(a.envelope), box, delay)
	}
	_ = a.frames.Write(nil, answer)
}

func ask(t *testing.T, r *Relay, box string) (*net.TCPConn, *wire.Frames) {
	conn := connect(t, r, dial.Request)
	frames := wire.NewFrames(conn, wire.Limits{})
	if err := frames.Write(value.MapOf("mid", box), value.MapOf("enc", "aes", "load", []byte(box))); err != nil {
		t.Fatal(err)
	}
	return conn, frames
}

func wantFrame(t *testing.T, frames *wire.Frames, want string) {
	t.Helper()
	head, body, err := frames.Read()
	if got := fmt.Sprintf("%s %s", head.Text("mid"), body); got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestConcurrentClientsShareOneConnectionToAnEdge(t *testing.T) {
	t.Parallel()
	edge := serveMux(t, mux.Edge)
	r, _ := start(t, edge.Master)
	var echoing sync.WaitGroup
	defer echoing.Wait()
	var conns []*net.TCPConn
	for i := range 20 {
		conns = append(conns, connect(t, r, []dial.Stream{dial.Request, dial.Publish}[i%2]))
		fmt.Fprintln(conns[i], "any bytes", i)
	}
	for range conns {
		st := <-edge.streams
		echoing.Go(func() {
			defer st.Close()
			fmt.Fprint(st, st.Kind(), " ")
			_, _ = io.Copy(st, st)
		})
	}
	for i, conn := range conns {
		wantLine(t, conn, fmt.Sprint(i%2, " any bytes ", i))
		conn.Close()
	}
	if n := edge.handshakes.Load(); n != 1 {
		t.Errorf("the edge got %d connections", n)
	}
}

func TestASubscriberOutlivesItsConnectionAndSeesNoHalfJob(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	r, _ := start(t, master.Master)
	subscriber := wire.NewFrames(connect(t, r, dial.Publish), wire.Limits{})
	_ = subscriber.Write(nil, value.MapOf("enc", "aes", "load", "hello"))
	first := master.next()
	first.SendTicket([]byte("ticket"))
	_ = first.frames.Write(nil, []byte("one"))
	wantFrame(t, subscriber, " one")
	must(first.Write([]byte("\x82\xa4head\x80\xa4body\xc4\x09half")))

	const redialAfter = 1200 * time.Millisecond // more than a first pause
	session, told := <-master.sessions, time.Now()
	session.GoAway(redialAfter)
	first.Close()
	second := master.next()
	if waited := time.Since(told); string(second.Ticket()) != "ticket" || second.envelope.Text("load") != "hello" || waited < redialAfter {
		t.Fatalf("after %v came the ticket %q and %s", waited, second.Ticket(), value.JSON(second.envelope))
	}
	_ = second.frames.Write(nil, []byte("two"))
	wantFrame(t, subscriber, " two")

	second.Close() // on a connection that stays
	if _, _, err := subscriber.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("the master ended the subscription, and the subscriber got %v", err)
	}
}

func TestUnansweredRequestsAreSentAgainAndMarked(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	r, logs := start(t, master.Master)
	_, waiting := ask(t, r, "cut off")
	master.next()
	(<-master.sessions).Close()
	master.answer("cut off", wire.Repeated, "done")
	wantFrame(t, waiting, "cut off done")

	master.away.Store(true)
	(<-master.sessions).Close()
	gone, _ := ask(t, r, "given up")
	awaitLog(t, logs, "cannot reach the master")
	gone.Close()
	lab.Eventually(t, "the request to be kept", func() bool { return !r.outbox.empty() })
	master.away.Store(false)
	master.answer("given up", wire.Abandoned, wire.TryLater)
	master.answer("given up", wire.Abandoned, "stored")
	lab.Eventually(t, "an empty outbox", r.outbox.empty)
	_, prompt := ask(t, r, "in time")
	master.answer("in time", wire.Prompt, "done")
	wantFrame(t, prompt, "in time done")
}

func TestARelayThatStartsInAnOutageHoldsItsClientsAndKeepsTheirRequests(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	master.away.Store(true)
	r, logs := start(t, master.Master)
	gone, _ := ask(t, r, "given up")
	awaitLog(t, logs, "cannot reach the master")
	gone.Close()
	lab.Eventually(t, "the request to be kept", func() bool { return !r.outbox.empty() })
	_, waiting := ask(t, r, "waiting")

	master.away.Store(false)
	for missing := map[string]bool{"given up": true, "waiting": true}; len(missing) > 0; {
		a := master.next()
		delete(missing, string(a.envelope.Bytes("load")))
		_ = a.frames.Write(nil, "done")
	}
	wantFrame(t, waiting, "waiting done")
}

func TestAStoppedRelayCountsWhatWasUnanswered(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	cfg := Config{Listen: "127.0.0.1:0", PublishListen: "127.0.0.1:0", Masters: []dial.Master{master.Master}}
	cfg.Dial.Fingerprint = must(dial.ParseFingerprint(ca.Fingerprint()))
	r := must(Listen(cfg, zap.NewNop()))
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { r.Serve(ctx) })

	_, client := ask(t, r, "answered")
	master.answer("answered", wire.Prompt, "done")
	wantFrame(t, client, "answered done")
	ask(t, r, "unanswered")
	master.next()
	stop()
	serving.Wait()
	if n := r.Unanswered(); n != 1 {
		t.Errorf("counted %d", n)
	}
}

func TestASmallRequestOutlastsAMasterThatHangsUp(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	r, _ := start(t, master.Master)
	_, client := ask(t, r, "a return")
	for range maxRefusals + 1 {
		master.next().Close()
	}
	if _, _, err := client.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("the client got %v", err)
	}
	master.answer("a return", wire.Abandoned, "stored")
	if large := (&request{envelope: value.MapOf("load", make([]byte, smallRequest)), refusals: maxRefusals}); !large.seemsTooLarge() {
		t.Error("a large request would be sent again")
	}
}

// askByZeroMQ returns a REQ socket's two halves.
func askByZeroMQ(t *testing.T, r *Relay) (send func(box string), receive func() any) {
	conn := connect(t, r, dial.Request)
	must(io.WriteString(conn, "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x01\x03\x00\x00"))
	must(io.ReadFull(conn, make([]byte, 14)))
	send = func(box string) {
		packed := wire.Marshal(value.MapOf("enc", "aes", "load", []byte(box)))
		must(conn.Write(append([]byte{1, 0, 0, byte(len(packed))}, packed...)))
	}
	return send, func() any {
		header := make([]byte, 4)
		must(io.ReadFull(conn, header))
		packed := make([]byte, header[3])
		must(io.ReadFull(conn, packed))
		return must(wire.Unmarshal(packed))
	}
}

func TestOnlyAZeroMQSocketThatHasReportedIsAcknowledgedByTheRelay(t *testing.T) {
	t.Parallel()
	master := serveMux(t, mux.Master)
	r, _ := start(t, master.Master)
	report, acknowledgement := askByZeroMQ(t, r)
	report("start event")
	first := master.next()
	_ = first.frames.Write(value.MapOf("report", true), "taken")
	if got := acknowledgement(); got != "taken" {
		t.Fatalf("the first report got %v", got)
	}

	master.away.Store(true)
	(<-master.sessions).Close()
	query, answer := askByZeroMQ(t, r)
	query("file list")
	for _, box := range []string{"one", "two", "three"} {
		report(box)
		if got := acknowledgement(); got != nil {
			t.Fatalf("the report %q got %v", box, got)
		}
	}
	master.away.Store(false)
	for missing := map[string]bool{"one": true, "two": true, "three": true, "file list": true}; len(missing) > 0; {
		a := master.next()
		delete(missing, string(a.envelope.Bytes("load")))
		_ = a.frames.Write(nil, "served")
		a.Close()
	}
	if got := answer(); got != "served" {
		t.Errorf("the query got %v", got)
	}
}

func TestTheOutboxDropsItsOldestWhenFull(t *testing.T) {
	o, box := newOutbox(), make([]byte, maxKept/4)
	for i, want := range []int{0, 0, 0, 1, 1} {
		if dropped := o.add(&request{envelope: value.MapOf("load", box, "n", i)}); dropped != want {
			t.Errorf("request %d dropped %d", i, dropped)
		}
	}
	if first := o.take(t.Context()).envelope.Int("n"); first != 2 {
		t.Errorf("the first is request %d", first)
	}
}
