package api_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/argon2"

	"strait/auth"
	"strait/internal/api"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/minion/agent"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
	"strait/internal/yaml"
)

const (
	password      = "correct horse"
	yamlType      = "application/x-yaml"
	formType      = "application/x-www-form-urlencoded"
	sessionCookie = "session_id"
	gitLabHeader  = "X-Gitlab-Token"
)

// quickHash is a password's hash at the least cost.
func quickHash(password string) string {
	salt, encode := []byte("a salt for tests"), base64.RawStdEncoding.EncodeToString
	return "$argon2id$v=19$m=8,t=1,p=1$" + encode(salt) + "$" + encode(argon2.IDKey([]byte(password), salt, 1, 8, 1, 32))
}

func hashToken(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

var (
	minionKey = sync.OnceValues(auth.GenerateKey)
)

// A fixture is a master with the tenants acme, which is the default, and globex, and with its API on loopback.
type fixture struct {
	t      *testing.T
	dir    string
	master *master.Server
	server *api.Server
	acme   *tenant.Handle
	url    string
}

// newFixture takes further lines for [api] and for acme's table.
func newFixture(t *testing.T, apiSettings, acmeSettings string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, dir: lab.WriteTree(t, t.TempDir(), map[string]string{
		"pillar/top.sls": "base:\n  'db*': [db]\n", "pillar/db.sls": "secret: swordfish\n", "salt/motd": "hello\n",
	})}
	var err error
	f.master, err = master.Open(t.Context(), f.configure(apiSettings, acmeSettings), zap.NewNop())
	f.check(err)
	t.Cleanup(func() { f.check(f.master.Close()) })
	f.server, err = f.master.OpenAPI()
	f.check(err)
	t.Cleanup(func() { f.check(f.server.Close()) })
	f.check(f.master.Listen())
	f.check(f.server.Listen())
	f.url = "http://" + f.server.Addr().String()
	acme, err := f.master.Registry().Tenant("acme")
	f.check(err)
	f.acme, err = acme.Acquire(t.Context())
	f.check(err)
	return f
}

func (f *fixture) configure(apiSettings, acmeSettings string) *master.Config {
	f.t.Helper()
	lab.WriteTree(f.t, f.dir, map[string]string{"master.toml": `
		listen = ["127.0.0.1:0"]
		data_dir = "data"
		[api]
		listen = "127.0.0.1:0"
		` + apiSettings + `
		[tenant.globex]
		names = ["globex.test"]
		[tenant.acme]
		default = true
		auto_accept = true
		timeout = 60
		trusted_grains = ["stage"]
		file_roots = { base = ["salt"] }
		pillar_roots = { base = ["pillar"] }
		` + acmeSettings})
	cfg, err := master.LoadConfig(filepath.Join(f.dir, "master.toml"))
	f.check(err)
	return cfg
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) yaml(text string) any {
	f.t.Helper()
	v, err := yaml.Load([]byte(text))
	f.check(err)
	return v
}

// minion runs an agent of acme's that claims to be of the stage prod, and returns a client with its identity.
func (f *fixture) minion(id string) *channel.Client {
	f.t.Helper()
	key, err := minionKey()
	f.check(err)
	address, connected := dial.Master{Addr: f.master.Registry().Addr("").String()}, make(chan struct{})
	a, err := agent.New(agent.Config{
		ID: id, Masters: []dial.Master{address}, Dial: dial.Config{Plain: true}, Key: key,
		Grains: value.MapOf("stage", "prod"), Connected: sync.OnceFunc(func() { close(connected) }),
	}, zap.NewNop())
	f.check(err)
	var running sync.WaitGroup
	f.t.Cleanup(running.Wait)
	running.Go(func() { _ = a.Serve(f.t.Context()) })
	select {
	case <-connected:
	case <-time.After(lab.Timeout):
		f.t.Fatalf("%s did not connect", id)
	}
	c, err := a.Client(address)
	f.check(err)
	f.t.Cleanup(func() { c.Close() })
	return c
}

// key gives acme a key in some state, with no minion behind it.
func (f *fixture) key(id string, state store.KeyState) {
	f.t.Helper()
	key, err := minionKey()
	f.check(err)
	f.check(f.acme.Rows.Update(f.t.Context(), func(tx *store.Tx) error { return tx.PutMinion(id, state, auth.PublicText(&key.PublicKey)) }))
}

func (f *fixture) operator(tenant string) *client.Client {
	c := client.Local(f.master.Config().SocketPath(), tenant)
	f.t.Cleanup(c.Close)
	return c
}

// addUser adds one whose password is quick to check.
func (f *fixture) addUser(tenant, name, rights string) {
	f.t.Helper()
	packed := wire.Marshal(f.yaml(rights))
	f.check(f.master.Store().Tenant(tenant).Update(f.t.Context(), func(tx *store.Tx) error { return tx.PutUser(name, quickHash(password), packed) }))
}

// user adds a user to acme, and logs it in.
func (f *fixture) user(name, rights string) *client.Client {
	f.t.Helper()
	f.addUser("acme", name, rights)
	c, err := client.Remote(f.url, nil, "")
	f.check(err)
	f.t.Cleanup(c.Close)
	f.check(c.Login(f.t.Context(), name, password))
	return c
}

type answer struct {
	status int
	body   string
	header http.Header
}

// open sends "METHOD PATH" with a body of YAML, unless the headers, which come in pairs, say otherwise.
func (f *fixture) open(ctx context.Context, token, line, body string, headers ...string) *http.Response {
	f.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, f.url+path, strings.NewReader(body))
	f.check(err)
	request.Header.Set("Content-Type", yamlType)
	request.Header.Set(client.TokenHeader, token)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	f.check(err)
	return response
}

// want makes a request, and fails unless it has the status.
func (f *fixture) want(status int, token, line, body string, headers ...string) answer {
	f.t.Helper()
	response := f.open(f.t.Context(), token, line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	f.check(err)
	if response.StatusCode != status {
		f.t.Errorf("%s %.300s: got %d %.300s, want %d", line, body, response.StatusCode, text, status)
	}
	return answer{response.StatusCode, string(text), response.Header}
}

// low posts a command that must succeed, and returns its first result.
func (f *fixture) low(c *client.Client, command string) any {
	f.t.Helper()
	results := &value.Map{}
	f.check(results.UnmarshalJSON([]byte(f.want(http.StatusOK, c.Token, "POST /", command).body)))
	if len(results.List("return")) == 0 {
		f.t.Fatalf("%s gave %s", command, results)
	}
	return results.List("return")[0]
}

func (f *fixture) wantLow(c *client.Client, command, want string) {
	f.t.Helper()
	f.wantValue(command, f.low(c, command), want)
}

func (f *fixture) wantValue(what string, got any, want string) {
	f.t.Helper()
	if !value.Equal(got, f.yaml(want)) {
		f.t.Errorf("%s: got %s, want %s", what, value.JSON(got), want)
	}
}

func (f *fixture) refused(c *client.Client, commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		f.want(http.StatusUnauthorized, c.Token, "POST /", command)
	}
}

// jobCount returns how many jobs acme has stored for a function.
func (f *fixture) jobCount(fun string) (n int) {
	f.t.Helper()
	for job, err := range f.acme.Rows.Jobs(f.t.Context(), math.MaxInt64) {
		if f.check(err); strings.Contains(value.Str(job.Load.Get("fun")), fun) {
			n++
		}
	}
	return n
}

func (f *fixture) write(name string) { lab.WriteTree(f.t, f.dir, map[string]string{name: ""}) }
