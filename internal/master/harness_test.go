package master

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

// The clock of regexp2's timeouts is the library's, and stops by itself.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// Making RSA keys is slow, so all tests share these. The first is the masters', and the second most minions'.
var rsaKeys = sync.OnceValue(func() (keys [4]*rsa.PrivateKey) {
	for i := range keys {
		keys[i] = must(auth.GenerateKey())
	}
	return keys
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantJSON(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := string(value.JSON(got)); text != want {
		t.Errorf("%s = %s, want %s", what, text, want)
	}
}

// running reports whether any goroutine is in a function.
func running(function string) bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder takes anything
	return strings.Contains(stacks.String(), function)
}

// A rig is a master in this process, on loopback.
type rig struct {
	*Server
	t    *testing.T
	dir  string
	logs *observer.ObservedLogs
}

const openTenant = "[tenant.acme]\ndefault = true\nauto_accept = true\n"

func newRig(t *testing.T, settings string, files map[string]string) *rig {
	t.Helper()
	r := &rig{t: t, dir: lab.WriteTree(t, t.TempDir(), files)}
	r.start(must(r.load(settings)))
	return r
}

func (r *rig) load(settings string) (*Config, error) {
	r.write("master.toml", "listen = [\"127.0.0.1:0\"]\ndata_dir = \"data\"\n"+settings)
	return LoadConfig(filepath.Join(r.dir, "master.toml"))
}

func (r *rig) write(path, text string) { lab.WriteTree(r.t, r.dir, map[string]string{path: text}) }

func (r *rig) start(cfg *Config) {
	r.t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	server, err := Open(r.t.Context(), cfg, zap.New(core))
	check(r.t, err)
	r.Server, r.logs = server, logs
	r.t.Cleanup(func() {
		check(r.t, server.Close())
		for _, entry := range logs.All() {
			if r.t.Failed() {
				r.t.Log(entry.Message, entry.ContextMap())
			}
		}
	})
	for _, owner := range server.registry.Tenants() {
		must(owner.Rows().EnsureSecret(r.t.Context(), keyring.MasterKey, func() ([]byte, error) { return auth.PrivateText(rsaKeys()[0]), nil }))
	}
	check(r.t, server.Listen())
}

func (r *rig) restart() {
	check(r.t, r.Close())
	r.start(must(LoadConfig(filepath.Join(r.dir, "master.toml"))))
}

func (r *rig) acme() *tenant.Tenant { return must(r.registry.Tenant("acme")) }

func (r *rig) handle() *tenant.Handle { return acquire(r.acme()) }

func acquire(t *tenant.Tenant) *tenant.Handle { return must(t.Acquire(context.Background())) }

// refused waits for the log line of a refusal.
func (r *rig) refused(why refusal.Reason) map[string]any {
	r.t.Helper()
	lines := func() []observer.LoggedEntry { return r.logs.FilterField(zap.String("reason", string(why))).All() }
	lab.Eventually(r.t, "the refusal "+string(why), func() bool { return len(lines()) > 0 })
	return lines()[0].ContextMap()
}

func (r *rig) keys(owner string) (keys []string) {
	check(r.t, acquire(must(r.registry.Tenant(owner))).Enrol.FindKeys(r.t.Context(), enrol.Search{Globs: []string{"*"}}, func(key enrol.Key) {
		keys = append(keys, key.ID+" "+string(key.State))
	}))
	return keys
}

func (r *rig) changeKey(act enrol.Act, id string, state store.KeyState) {
	r.t.Helper()
	if changed := must(r.handle().Enrol.ChangeKeys(r.t.Context(), "test", act, []enrol.Key{{ID: id, State: state}})); len(changed) != 1 {
		r.t.Fatalf("%s changed %v", act, changed)
	}
}

func (r *rig) resolve(kind, target string) []string {
	return must(r.handle().Fleet.Resolve(r.t.Context(), must(r.handle().Fleet.Compile(fleet.Selector{Target: target, Kind: kind}))))
}

func (r *rig) publish(timeout time.Duration, ids ...string) jobs.Job {
	call := publish.Call{Selector: fleet.Selector{Target: ids, Kind: "list"}, Fun: "test.ping", User: "test", Timeout: timeout, Gather: timeout}
	return must(r.handle().Publisher.Start(r.t.Context(), call, ids))
}

func (r *rig) states(job jobs.Job) *value.Map {
	states := &value.Map{}
	for target, err := range r.acme().Rows().Targets(r.t.Context(), job.Serial) {
		check(r.t, err)
		states.Set(target.Minion, string(target.State))
	}
	return states
}

func (r *rig) dial() net.Conn { return r.dialFrom("127.0.0.1", "") }

func (r *rig) dialFrom(source, owner string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	conn := must(dialer.DialContext(r.t.Context(), "tcp", r.registry.Addr(owner).String()))
	r.t.Cleanup(func() { conn.Close() })
	check(r.t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
	return conn
}

// secure starts TLS on a connection, trusting one tenant's CA.
func (r *rig) secure(conn net.Conn, owner, name string, client ...tls.Certificate) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(must(r.registry.Tenant(owner)).Keyring.CA(r.t.Context())).CertPEM())
	return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name, Certificates: client})
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	for {
		if _, err := conn.Read(make([]byte, 4096)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection is still open")
		} else if err != nil {
			return
		}
	}
}

// A minion speaks the protocol by hand, so that a test can get any part of it wrong.
type minion struct {
	auth.Minion
	rig     *rig
	version int
	dial    func() net.Conn
	conn    net.Conn
	frames  *wire.Frames
	session *auth.Session
}

func (r *rig) minion(id string, version int) *minion {
	return &minion{Minion: auth.Minion{ID: id, Key: rsaKeys()[1]}, rig: r, version: version, dial: r.dial}
}

func (r *rig) signedIn(id string, version int) *minion {
	r.t.Helper()
	m := r.minion(id, version)
	check(r.t, m.signIn())
	return m
}

func (m *minion) send(envelope *value.Map) error {
	if m.frames == nil {
		m.conn = m.dial()
		m.frames = wire.NewFrames(m.conn, wire.Limits{})
	}
	return m.frames.Write(value.MapOf("mid", 1), envelope)
}

func (m *minion) exchange(envelope *value.Map) (any, error) {
	if err := m.send(envelope); err != nil {
		return nil, err
	}
	_, body, err := m.frames.Read()
	return body, err
}

var errSignInAgain = errors.New(signInAgain)

func (m *minion) signIn() (err error) {
	m.session, err = m.SignIn(func(load *value.Map) (*value.Map, error) {
		body, err := m.exchange(value.MapOf("enc", "clear", "load", load, "version", m.version))
		if body == signInAgain {
			return nil, errSignInAgain
		}
		reply, _ := body.(*value.Map)
		return reply, err
	})
	return err
}

func (m *minion) requestKey() *wire.Key {
	if m.version == 2 {
		return m.session.Keys.AES
	}
	return m.session.Keys.Session
}

// envelope gives a load a nonce, unless it has one, and boxes it.
func (m *minion) envelope(load *value.Map) *value.Map {
	if !load.Has("nonce") {
		load.Set("nonce", auth.NewNonce())
	}
	envelope := value.MapOf("enc", "aes", "load", m.requestKey().Seal("", load), "version", m.version)
	if m.version == 3 {
		envelope.Set("id", m.ID)
	}
	return envelope
}

// ask returns the answer to a command, which is signInAgain if that is what the master says.
func (m *minion) ask(cmd string, fields ...any) any {
	m.rig.t.Helper()
	return m.request(value.MapOf(append([]any{"cmd", cmd}, fields...)...))
}

func (m *minion) request(load *value.Map) any {
	m.rig.t.Helper()
	body, err := m.exchange(m.envelope(load))
	check(m.rig.t, err)
	switch body := body.(type) {
	case []byte:
		return must(wire.Unmarshal(must(m.requestKey().Open(load.Text("nonce"), body))))
	case *value.Map:
		return must(m.OpenPillar(m.session.MasterKey, load.Text("nonce"), body))
	}
	return body
}

func (m *minion) pillar(grains ...any) *value.Map {
	m.rig.t.Helper()
	return m.ask("_pillar", "grains", value.MapOf(grains...)).(*value.Map)
}

// wantNoAnswer sends a command and then one that is always answered. Answers come in order, so the first must be that.
func (m *minion) wantNoAnswer(cmd string, fields ...any) {
	m.rig.t.Helper()
	check(m.rig.t, m.send(m.envelope(value.MapOf(append([]any{"cmd", cmd}, fields...)...))))
	if body, err := m.exchange(value.MapOf("enc", "aes", "version", 3)); body != signInAgain {
		m.rig.t.Errorf("%s was answered: %v, %v", cmd, body, err)
	}
}

type subscription struct {
	net.Conn
	minion *minion
	frames *wire.Frames
}

func (m *minion) hello(conn net.Conn) *subscription {
	s := &subscription{Conn: conn, minion: m, frames: wire.NewFrames(conn, wire.Limits{})}
	box := m.session.Keys.AES.Seal("", value.MapOf("id", m.ID))
	check(m.rig.t, s.frames.Write(nil, value.MapOf("enc", "aes", "load", box, "version", m.version)))
	return s
}

// subscribe waits until the default tenant has the stream.
func (m *minion) subscribe() *subscription {
	s := m.hello(m.dial())
	m.rig.awaitStream(m.ID, s)
	return s
}

func (r *rig) awaitStream(id string, conn net.Conn) {
	lab.Eventually(r.t, "a stream of "+id, func() bool {
		return slices.ContainsFunc(r.handle().Fleet.StreamsAbout(id), func(info fleet.StreamInfo) bool {
			return info.Source == conn.LocalAddr().String()
		})
	})
}

func (s *subscription) payload() *value.Map {
	_, body, err := s.frames.Read()
	check(s.minion.rig.t, err)
	return must(wire.UnmarshalMap(body.([]byte)))
}

func (s *subscription) next() *value.Map {
	return must(wire.UnmarshalMap(must(s.minion.session.Keys.AES.Open("", s.payload().Bytes("load")))))
}
