package dial

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"strait/internal/alpn"
)

// untilError reads conn in the background, and returns a function that waits for d
// and then gives the error that ended the reading, if any has.
func untilError(conn net.Conn) func(d time.Duration) error {
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, conn)
		ended <- err
	}()
	return func(d time.Duration) error {
		select {
		case err := <-ended:
			return errors.Join(err, io.EOF)
		case <-time.After(d):
			return nil
		}
	}
}

func TestSilence(t *testing.T) {
	// pair returns our end and the master's, after a handshake in memory.
	pair := func(t *testing.T, s Stream, protocols ...string) (ours, master net.Conn) {
		ca := newAuthority("ours")
		near, far := net.Pipe()
		t.Cleanup(func() { near.Close() })
		cfg := ca.server("salt.test")
		cfg.NextProtos, cfg.SessionTicketsDisabled = protocols, true
		master = tls.Server(far, cfg)
		go func() { _, _ = io.Copy(io.Discard, master) }()
		return watch(must(New(Config{CAs: ca.certs}).secure(t.Context(), near, "salt.test:443", "salt.test", []string{alpn.Heartbeat})), s), master
	}
	check := func(t *testing.T, when string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("%s: %v, want %v", when, got, want)
		}
	}

	synctest.Test(t, func(t *testing.T) {
		ours, master := pair(t, Publish, alpn.Heartbeat)
		after := untilError(ours)
		check(t, "before the hello", after(time.Hour), nil)
		_, _ = io.WriteString(ours, "hello")
		for range 100 {
			check(t, "between heartbeats", after(20*time.Second), nil)
			_, _ = master.Write([]byte{0})
		}
		check(t, "without heartbeats", after(2*time.Minute), ErrSilent)
	})
	synctest.Test(t, func(t *testing.T) {
		ours, _ := pair(t, Publish)
		_, _ = io.WriteString(ours, "hello")
		check(t, "a stock master", untilError(ours)(24*time.Hour), nil)
	})
	synctest.Test(t, func(t *testing.T) {
		ours, master := pair(t, Request, alpn.Heartbeat)
		after := untilError(ours)
		_, _ = io.WriteString(ours, "request")
		_, _ = io.WriteString(master, "reply")
		check(t, "an idle request stream", after(time.Hour), nil)
		_, _ = io.WriteString(ours, "request")
		check(t, "an unanswered request", after(2*time.Minute), ErrSilent)
	})
}

type hijacked struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (h hijacked) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	_, _ = io.WriteString(h.conn, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Header().Write(h.conn)
	_, _ = io.WriteString(h.conn, "\r\n")
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

func TestTunnelNoticesADeadPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		dropped := time.Now().Add(time.Hour)
		go func() {
			req := must(http.ReadRequest(bufio.NewReader(far)))
			edge := must(websocket.Accept(hijacked{httptest.NewRecorder(), lossy{far, dropped}}, req, nil))
			_, _, _ = edge.Read(context.Background())
			_ = edge.CloseNow()
		}()
		transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
		ws, _, err := websocket.Dial(t.Context(), "ws://gate.test", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // The library closes it.
		conn := newTunnelConn(must(ws, err), near)
		defer conn.Close()
		after := untilError(conn)
		if err := after(time.Hour); err != nil {
			t.Fatalf("while pings were answered: %v", err)
		}
		if err := after(2 * time.Minute); !errors.Is(err, errNoPong) {
			t.Fatalf("two minutes after the drop: %v", err)
		}
	})
}

// lossy drops what is written from a given time on.
type lossy struct {
	net.Conn
	from time.Time
}

func (l lossy) Write(p []byte) (int, error) {
	if time.Now().After(l.from) {
		return len(p), nil
	}
	return l.Conn.Write(p)
}
