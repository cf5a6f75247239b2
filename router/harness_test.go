package router

import (
	"bytes"
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// testTimeout bounds each wait. No test depends on anything being quick.
const testTimeout = 30 * time.Second

var (
	anyPort = []string{"127.0.0.1:0"}
	msgpack = []byte{0x82} // how a stream that is not TLS starts
)

func TestMain(m *testing.M) {
	if path := os.Getenv(successorEnv); path != "" {
		os.Exit(successor(path))
	}
	_ = flag.Set("test.parallel", "8") // the slow tests are asleep, not busy
	goleak.VerifyTestMain(m)
}

// A lab is a test, run against one of the two relays.
type lab struct {
	*testing.T
	plain bool
}

func eachRelay(t *testing.T, test func(lab)) {
	t.Parallel()
	for name, plain := range map[string]bool{"best": false, "plain": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(lab{t, plain})
		})
	}
}

func (t lab) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t lab) eventually(what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

type edge struct {
	*Router
	t    lab
	logs *observer.ObservedLogs
}

// start runs an edge, and at the end of the test checks that it counts nothing
// as open.
func (t lab) start(cfg Config) *edge {
	t.Helper()
	if cfg.plain = t.plain; cfg.Listen == nil {
		cfg.Listen = anyPort
	}
	core, logs := observer.New(zap.InfoLevel)
	r, err := Start(&cfg, zap.New(core))
	t.must(err)
	t.Cleanup(func() {
		t.must(r.Close())
		if logs.FilterMessageSnippet("handed over").Len() > 0 {
			return
		}
		if r.gate.total != (tally{}) || len(r.gate.sources) > 0 {
			t.Errorf("after Close the edge counts %+v, and by source %v", r.gate.total, r.gate.sources)
		}
		for _, route := range r.Status().Routes {
			if route.Streams != 0 || route.Backends[0].Streams != 0 {
				t.Errorf("after Close a route counts %+v", route)
			}
		}
	})
	return &edge{r, t, logs}
}

// port returns the address of the listener that Status says is for this.
func (e *edge) port(purpose string) string {
	e.t.Helper()
	for _, l := range e.Status().Listeners {
		if l.For == purpose {
			return l.Address
		}
	}
	e.t.Fatalf("no listener is for %q", purpose)
	return ""
}

// open connects to the shared port and sends each part as a write of its own.
func (e *edge) open(parts ...[]byte) peer {
	e.t.Helper()
	return e.t.dial(e.Addrs()[0].String(), parts...)
}

// reach opens a stream and checks that it arrives, unchanged, at b.
func (e *edge) reach(b *server, first []byte) (client, backend peer) {
	e.t.Helper()
	client = e.open(first)
	backend = b.next()
	backend.expect(first)
	return client, backend
}

// refused waits until the edge has refused n streams for a reason, and logged it.
func (e *edge) refused(why reason, n uint64) {
	e.t.Helper()
	e.t.eventually("a refusal for "+string(why), func() bool {
		return e.counters.refused[why].Load() >= n && e.logs.FilterField(zap.String("reason", string(why))).FilterFieldKey("peer").Len() > 0
	})
	if got := e.counters.refused[why].Load(); got != n {
		e.t.Fatalf("%d refusals for %s, want %d", got, why, n)
	}
}

func (e *edge) holds(streams int) {
	e.t.Helper()
	e.t.eventually("the count of streams", func() bool { return e.Status().Streams == streams })
}

func (e *edge) warnings() []observer.LoggedEntry { return e.logs.FilterLevelExact(zap.WarnLevel).All() }

// A peer is a connection whose failures fail the test.
type peer struct {
	net.Conn
	t lab
}

func (t lab) peer(conn net.Conn) peer {
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	t.Cleanup(func() { _ = conn.Close() })
	return peer{conn, t}
}

func (t lab) dial(addr string, parts ...[]byte) peer {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	t.must(err)
	p := t.peer(conn)
	for _, part := range parts {
		p.send(part)
	}
	return p
}

func (p peer) send(data []byte) {
	p.t.Helper()
	_, err := p.Write(data)
	p.t.must(err)
}

func (p peer) expect(want []byte) {
	p.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(deadlineConn{p}, got); err != nil || !bytes.Equal(got, want) {
		p.t.Fatalf("read %d of %d bytes (%v): got %.40q, want %.40q", n, len(want), err, got[:n], want)
	}
}

// A patient connection waits afresh for each read, however long all of them take.
type deadlineConn struct{ net.Conn }

func (p deadlineConn) Read(b []byte) (int, error) {
	_ = p.SetDeadline(time.Now().Add(testTimeout))
	return p.Conn.Read(b)
}

// expectEnd checks that nothing more comes before a FIN or a reset.
func (p peer) expectEnd() {
	p.t.Helper()
	if rest, err := io.ReadAll(p); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("got %.40q and %v, want the end of the stream", rest, err)
	}
}

func (p peer) expectAlert(description byte) {
	p.t.Helper()
	p.expect([]byte{21, 3, 3, 0, 2, 2, description})
	p.expectEnd()
}

func (p peer) tcp() *net.TCPConn { return p.Conn.(*net.TCPConn) }

func (p peer) reset() {
	p.t.must(p.tcp().SetLinger(0))
	p.t.must(p.Close())
}

// talk checks that a stream carries bytes both ways.
func talk(client, backend peer) {
	client.t.Helper()
	client.send([]byte("ping"))
	backend.expect([]byte("ping"))
	backend.send([]byte("pong"))
	client.expect([]byte("pong"))
}

// A server is a backend that hands its connections to the test.
type server struct {
	net.Listener
	t     lab
	addrs []string
	conns chan net.Conn
}

func (t lab) server() *server { return t.serverAt("127.0.0.1:0") }

func (t lab) serverAt(addr string) *server {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	t.must(err)
	s := &server{l, t, []string{l.Addr().String()}, make(chan net.Conn, 4096)}
	var work sync.WaitGroup
	work.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			s.conns <- conn
		}
		close(s.conns)
	})
	t.Cleanup(func() {
		_ = l.Close()
		work.Wait()
		for conn := range s.conns {
			_ = conn.Close()
		}
	})
	return s
}

func (s *server) next() peer {
	s.t.Helper()
	select {
	case conn := <-s.conns:
		return s.t.peer(conn)
	case <-time.After(testTimeout):
		s.t.Fatalf("no stream reached %s", s.Addr())
		return peer{}
	}
}

// nextSpeaking passes over health checks, and checks how the stream starts.
func (s *server) nextSpeaking(first []byte) peer {
	s.t.Helper()
	for {
		p := s.next()
		if n, _ := p.Read(make([]byte, 1)); n > 0 {
			p.expect(first[1:])
			return p
		}
	}
}

func (s *server) expectNothing() {
	s.t.Helper()
	if len(s.conns) > 0 {
		s.t.Fatalf("a stream reached %s", s.Addr())
	}
}

// deadAddr refuses connections for as long as the test runs: it is the local
// end of a connection, so no listener can be given its port by chance.
func (t lab) deadAddr() string { return t.dial(t.server().addrs[0]).LocalAddr().String() }

type recorder struct {
	net.Conn
	bytes.Buffer
}

func (*recorder) Read([]byte) (int, error)      { return 0, io.EOF }
func (r *recorder) Write(b []byte) (int, error) { return r.Buffer.Write(b) }

// helloFor is the hello of crypto/tls, with name exactly as given.
func helloFor(name string, protocols ...string) []byte {
	var conn recorder
	standIn := strings.Repeat("x", len(name))
	_ = tls.Client(&conn, &tls.Config{ServerName: standIn, InsecureSkipVerify: true, NextProtos: protocols}).Handshake()
	prefix := string([]byte{0, 0, byte(len(name))})
	return bytes.Replace(conn.Bytes(), []byte(prefix+standIn), []byte(prefix+name), 1)
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func ranges(prefixes ...string) (all Ranges) {
	for _, p := range prefixes {
		all = append(all, netip.MustParsePrefix(p))
	}
	return all
}

func named(name string, b *server) Route { return Route{Names: []string{name}, Backends: b.addrs} }

func fallback(b *server) Route { return Route{Default: true, Backends: b.addrs} }
