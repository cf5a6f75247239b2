package relay

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/minion/dial"
	straittls "strait/tls"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var ca = must(straittls.ParseCA(must(straittls.NewCA("test"))))

// serve runs a TLS server. Closing its listener leaves its streams open.
func serve(t *testing.T, handle func(*tls.Conn)) (dial.Master, net.Listener) {
	return serveAt(t, "127.0.0.1:0", handle)
}

func serveAt(t *testing.T, addr string, handle func(*tls.Conn)) (dial.Master, net.Listener) {
	ln := must(tls.Listen("tcp", addr, &tls.Config{GetCertificate: ca.Server([]string{"ret.test", "pub.test"})}))
	t.Cleanup(func() { ln.Close() })
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go func() {
				defer conn.Close()
				if conn := conn.(*tls.Conn); conn.Handshake() == nil {
					handle(conn)
				}
			}()
		}
	}()
	return dial.Master{Addr: ln.Addr().String(), SNI: "ret.test", PublishSNI: "pub.test"}, ln
}

// named says its name and the one it was dialled by, and then echoes.
func named(name string) func(*tls.Conn) {
	return func(conn *tls.Conn) {
		_, _ = io.WriteString(conn, name+" "+conn.ConnectionState().ServerName+"\n")
		_, _ = io.Copy(conn, conn)
	}
}

func start(t *testing.T, masters ...dial.Master) (*Relay, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	cfg := Config{Listen: "127.0.0.1:0", PublishListen: "127.0.0.1:0", Masters: masters}
	cfg.Dial.Fingerprint = must(dial.ParseFingerprint(ca.Fingerprint()))
	r := must(Listen(cfg, zap.New(core)))
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.Serve(ctx) })
	t.Cleanup(func() {
		stop()
		wg.Wait()
	})
	return r, logs
}

func connect(t *testing.T, r *Relay, s dial.Stream) *net.TCPConn {
	conn := must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(r.Addr(s))))
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func wantLine(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got, err := bufio.NewReader(conn).ReadString('\n')
	if strings.TrimSpace(got) != want || want == "" && !errors.Is(err, io.EOF) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestCarriesAnyBytesAndHalfCloses(t *testing.T) {
	master, _ := serve(t, func(conn *tls.Conn) { _, _ = conn.Write(must(io.ReadAll(conn))) })
	r, _ := start(t, master)
	sent := make([]byte, 4<<20)
	rand.Read(sent)
	conn := connect(t, r, dial.Request)
	must(conn.Write(sent))
	_ = conn.CloseWrite()
	if got := must(io.ReadAll(conn)); !bytes.Equal(got, sent) {
		t.Errorf("got %d other bytes", len(got))
	}
}

func TestMastersHalfCloseLeavesTheOtherDirection(t *testing.T) {
	heard := make(chan string, 1)
	master, _ := serve(t, func(conn *tls.Conn) {
		_ = conn.CloseWrite()
		heard <- string(must(io.ReadAll(conn)))
	})
	r, _ := start(t, master)
	conn := connect(t, r, dial.Publish)
	wantLine(t, conn, "")
	_, _ = io.WriteString(conn, "last words")
	conn.Close()
	if got := <-heard; got != "last words" {
		t.Errorf("the master heard %q", got)
	}
}

func TestStreamsMoveTogether(t *testing.T) {
	first, firstListener := serve(t, named("first"))
	second, _ := serve(t, named("second"))
	r, _ := start(t, first, second)
	publish := connect(t, r, dial.Publish)
	wantLine(t, publish, "first pub.test")
	wantLine(t, connect(t, r, dial.Request), "first ret.test")

	firstListener.Close()
	wantLine(t, connect(t, r, dial.Request), "second ret.test")
	wantLine(t, publish, "")
	wantLine(t, connect(t, r, dial.Publish), "second pub.test")
}

func TestLeavesABalancerWithNoMasterBehindIt(t *testing.T) {
	empty, _ := serve(t, func(conn *tls.Conn) { _, _ = conn.Read(make([]byte, 64)) })
	second, _ := serve(t, named("second"))
	r, logs := start(t, empty, second)
	conn := connect(t, r, dial.Request)
	_, _ = io.WriteString(conn, "sign in")
	wantLine(t, conn, "")
	conn.Close()
	awaitLog(t, logs, "failing over")
	wantLine(t, connect(t, r, dial.Request), "second ret.test")
}

func awaitLog(t *testing.T, logs *observer.ObservedLogs, message string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); logs.FilterMessage(message).Len() == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%q is not logged", message)
		}
	}
}

func TestHoldsAClientThroughAnOutage(t *testing.T) {
	master, ln := serve(t, named("first"))
	r, logs := start(t, master)
	wantLine(t, connect(t, r, dial.Request), "first ret.test")

	ln.Close()
	conn := connect(t, r, dial.Request)
	must(io.WriteString(conn, "sent while it was away\n"))
	awaitLog(t, logs, "cannot reach the master")
	serveAt(t, master.Addr, func(conn *tls.Conn) { _, _ = io.Copy(conn, conn) })
	wantLine(t, conn, "sent while it was away")
}

func TestARedialIsRefusedWhenTheMasterEndsAPublishStream(t *testing.T) {
	master, _ := serve(t, func(conn *tls.Conn) {
		_, _ = io.WriteString(conn, "hello\n")
		_, _ = conn.Read(make([]byte, 1))
	})
	r, _ := start(t, master)
	listener := func() *net.TCPListener {
		d := r.listeners[dial.Publish]
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.listener
	}
	first, leaver, stayer := listener(), connect(t, r, dial.Publish), connect(t, r, dial.Publish)
	wantLine(t, leaver, "hello")
	wantLine(t, stayer, "hello")
	time.Sleep(retryPause)

	_ = leaver.CloseWrite() // as salt-call does
	wantLine(t, leaver, "")
	if first.SetDeadline(time.Time{}) != nil {
		t.Error("the listener was paused for a client that left by itself")
	}
	must(stayer.Write([]byte{0})) // at which the master hangs up
	wantLine(t, stayer, "")
	if first.SetDeadline(time.Time{}) == nil {
		t.Error("the client heard of the end while the listener was open")
	}
	for listener() == first {
		time.Sleep(10 * time.Millisecond)
	}
	wantLine(t, connect(t, r, dial.Publish), "hello")
}

func TestUnverifiedMasterGetsNothing(t *testing.T) {
	master, _ := serve(t, func(*tls.Conn) { t.Error("the handshake finished") })
	master.SNI = "else.test"
	r, logs := start(t, master)
	connect(t, r, dial.Request)
	awaitLog(t, logs, "cannot reach the master")
	if all := logs.All(); len(all) != 1 || !strings.Contains(all[0].ContextMap()["error"].(string), "wrong name") {
		t.Errorf("logged %v", all)
	}
}

func TestRefusesToDialItself(t *testing.T) {
	for _, c := range []struct {
		listen string
		master dial.Master
		self   bool
	}{
		{"127.0.0.1:4506", dial.Master{Addr: "127.0.0.1:4506"}, true},
		{"127.0.0.1:4506", dial.Master{Addr: "LOCALHOST:4506"}, true},
		{"127.0.0.1:4506", dial.Master{Addr: "0.0.0.0:4506"}, true},
		{"127.0.0.1:4506", dial.Master{Addr: "127.0.0.1:443", PublishPort: 4505}, true},
		{":4506", dial.Master{Addr: "127.0.0.9:4506"}, true},
		{"127.0.0.1:4506", dial.Master{Addr: "127.0.0.9:4506"}, false},
		{"127.0.0.1:4506", dial.Master{Addr: "127.0.0.1:443"}, false},
		{":4506", dial.Master{Addr: "salt.test:4506"}, false},
	} {
		err := Config{Listen: c.listen, PublishListen: "127.0.0.1:4505", Masters: []dial.Master{c.master}}.Check()
		if errors.Is(err, errSelf) != c.self {
			t.Errorf("%s to %+v: %v", c.listen, c.master, err)
		}
	}

	// What Check cannot see, such as a name that comes to point here, is refused at the dial.
	r, _ := start(t, dial.Master{Addr: "salt.test:443"})
	if _, err := r.pools[0].Dial(t.Context(), dial.Master{Addr: r.Addr(dial.Publish).String()}, dial.Request); !errors.Is(err, errSelf) {
		t.Errorf("dialled itself: %v", err)
	}
}
