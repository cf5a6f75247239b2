//go:build e2e && linux

// Package limits tries the limits that a peer can reach, just under and far over, on the real programs under a cap on
// their memory. The cap is RLIMIT_DATA, which needs no privilege and counts all that a Go program has ever mapped for
// its heap and stacks.
package limits

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A server is one of our programs, under a cap.
type server struct {
	*lab.Process
	program, config string
	addr, admin     string
	// serves fails the test unless a well-behaved peer is served.
	serves func(*testing.T)
}

func newServer(t *testing.T, program string) *server {
	return &server{program: program, config: filepath.Join(lab.Dir(t), "config"), addr: lab.FreeAddr(t), admin: lab.FreeAddr(t)}
}

func (s *server) start(t *testing.T, limit int, command, settings, ready string) {
	t.Helper()
	lab.WriteTree(t, filepath.Dir(s.config), map[string]string{"config": settings})
	cmd := exec.Command(lab.Program(t, "prlimit", "util-linux"), fmt.Sprint("--data=", limit), "--core=0",
		lab.Build(t, s.program), command, "--config", s.config)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=2") // some limits are for each core
	s.Process = lab.Start(t, cmd)
	s.WaitFor(ready)
	t.Cleanup(func() {
		if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid())); err == nil {
			t.Logf("%s, capped at %d MiB: %s", s.program, limit/mib, regexp.MustCompile(`Vm(HWM|Data):.*`).FindAll(status, -1))
		}
	})
}

func (s *server) command(t *testing.T, args ...string) *exec.Cmd {
	return exec.Command(lab.Build(t, s.program), append([]string{"--config", s.config}, args...)...)
}

func (s *server) metrics(t *testing.T) string {
	t.Helper()
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.admin+"/metrics", nil)))
	if err != nil {
		t.Fatalf("the %s is gone: %v", s.program, err)
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// refusals returns the server's count of those with a reason.
func (s *server) refusals(t *testing.T, reason string) (count float64) {
	t.Helper()
	for line := range strings.Lines(s.metrics(t)) {
		if strings.HasPrefix(line, "strait_"+s.program+"_refusals_total{") && strings.Contains(line, `reason="`+reason+`"`) {
			count += must(strconv.ParseFloat(strings.Fields(line)[1], 64))
		}
	}
	return count
}

// A limit is tried from both sides. Each function fails the test unless its peer gets what it should.
type limit struct {
	name        string
	reason      string // under which the refusal is counted, if it is
	under, over func(*testing.T)
}

func (s *server) try(t *testing.T, limits ...limit) {
	for _, l := range limits {
		t.Run(l.name, func(t *testing.T) {
			var before float64
			if l.under(t); l.reason != "" {
				before = s.refusals(t, l.reason)
			}
			if l.over(t); l.reason != "" {
				s.Until("count "+l.reason, func() bool { return s.refusals(t, l.reason) > before })
			}
		})
		if s.Exited() {
			t.Fatalf("the %s died of %s", s.program, l.name)
		}
		s.serves(t)
	}
}

func dial(t *testing.T, source, addr string) net.Conn {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(cmp.Or(source, "127.0.0.1"))}}
	conn, err := dialer.DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(lab.Timeout))
	return conn
}

// source returns one of many loopback addresses.
func source(i int) string { return fmt.Sprint("127.0.1.", 1+i) }

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// wantCutOff sends an opening and then zeros. The server must hang up long before they could fill its memory.
func wantCutOff(t *testing.T, conn net.Conn, opening string) {
	t.Helper()
	sent, err := io.Copy(conn, io.MultiReader(strings.NewReader(opening), io.LimitReader(zeros{}, 48*mib)))
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%d bytes were taken: %v", sent, err)
	}
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}

func atOnce(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

// A master has one tenant that accepts everyone, and a good minion.
type master struct {
	*server
	api string
}

func startMaster(t *testing.T, limit int, process, tenant string, files map[string]string) *master {
	t.Helper()
	m := &master{newServer(t, "master"), lab.FreeAddr(t)}
	lab.WriteTree(t, lab.WriteTree(t, filepath.Dir(m.config), map[string]string{"pillar/top.sls": "base: {}"}), files)
	m.start(t, limit, "serve", fmt.Sprintf(`listen = [%q]
admin = %q
data_dir = "data"
%s
[api]
listen = %q
webhook_disable_auth = true
[tenant.acme]
default = true
auto_accept = true
pillar_roots = { base = ["pillar"] }
%s`, m.addr, m.admin, process, m.api, tenant), "serving")
	m.serves = func(t *testing.T) {
		t.Helper()
		good := m.minion(t, "good")
		defer good.conn.Close()
		good.want(t, true, "_return", "jid", "req", "return", true)
	}
	return m
}

var minionKey = sync.OnceValue(func() *rsa.PrivateKey { return must(auth.GenerateKey()) })

// A minion speaks the protocol by hand, on one connection, and never asks twice.
type minion struct {
	auth.Minion
	conn    net.Conn
	frames  *wire.Frames
	session *auth.Session
}

func (m *master) stranger(t *testing.T, id string) *minion {
	return (&minion{Minion: auth.Minion{ID: id, Key: minionKey()}}).on(dial(t, "", m.addr))
}

func (m *master) minion(t *testing.T, id string) *minion {
	t.Helper()
	n := m.stranger(t, id)
	if err := n.signIn(); err != nil {
		t.Fatal(err)
	}
	return n
}

// on returns the same minion on another connection.
func (n *minion) on(conn net.Conn) *minion {
	return &minion{n.Minion, conn, wire.NewFrames(conn, wire.Limits{Clear: wire.DefaultBoxed}), n.session}
}

func (n *minion) exchange(envelope *value.Map) (any, error) {
	if err := n.frames.Write(value.MapOf("mid", 1), envelope); err != nil {
		return nil, err
	}
	_, body, err := n.frames.Read()
	return body, err
}

func (n *minion) signIn() (err error) {
	n.session, err = n.SignIn(func(load *value.Map) (*value.Map, error) {
		body, err := n.exchange(value.MapOf("enc", "clear", "load", load, "version", 3))
		reply, _ := body.(*value.Map)
		return reply, err
	})
	return err
}

func (n *minion) ask(cmd string, fields ...any) (any, error) {
	nonce, key := auth.NewNonce(), n.session.Keys.Session
	box := key.Seal("", value.MapOf(append([]any{"cmd", cmd, "nonce", nonce}, fields...)...))
	body, err := n.exchange(value.MapOf("enc", "aes", "load", box, "version", 3, "id", n.ID))
	switch body := body.(type) {
	case []byte:
		return wire.Unmarshal(must(key.Open(nonce, body)))
	case *value.Map:
		return n.OpenPillar(n.session.MasterKey, nonce, body)
	}
	return body, err
}

// hungUp stands for the answer of a master that closes the connection instead.
const hungUp = "hung up"

func (n *minion) want(t *testing.T, want any, cmd string, fields ...any) {
	t.Helper()
	got, err := n.ask(cmd, fields...)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		got = hungUp
	}
	if !value.Equal(got, want) {
		t.Errorf("%s gave %.200s, want %v: %v", cmd, value.Repr(got), want, err)
	}
}

// hello opens a subscription on the minion's connection.
func (n *minion) hello(fields ...any) error {
	box := n.session.Keys.AES.Seal("", value.MapOf(append([]any{"id", n.ID}, fields...)...))
	return n.frames.Write(nil, value.MapOf("enc", "aes", "load", box, "version", 3))
}

// emptyMaps is a list of the value that unpacks to the most for its size.
func emptyMaps(n int) wire.Packed {
	return wire.Packed(header(0xdd, n) + strings.Repeat("\x80", n))
}

// header is msgpack's for a value whose length takes four bytes.
func header(kind byte, n int) string {
	return string([]byte{kind, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
}

// opening is the start of a frame, up to where its load begins.
func opening(enc string) string {
	return "\x82\xa4head\x81\xa3mid\x01\xa4body\x82\xa3enc" + string(wire.Marshal(enc)) + "\xa4load"
}
