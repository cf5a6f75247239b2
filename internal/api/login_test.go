package api_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

func credentials(name, password string) string {
	return fmt.Sprintf(`{username: %q, password: %q, eauth: pam}`, name, password)
}

// CVE-2026-47798: tokens could be read from the master's disk.
func TestTheLifeOfAUser(t *testing.T) {
	f := newFixture(t, "", "")
	change := func(method string, fields ...any) {
		t.Helper()
		f.check(f.operator("acme").Call(t.Context(), method, "users/release", value.MapOf(fields...), nil))
	}
	logIn := func(password string) string {
		return f.want(http.StatusOK, "", "POST /login", credentials("release", password)).header.Get(client.TokenHeader)
	}
	change("POST", "password", password, "rights", []any{"@wheel"})
	first, second := logIn(password), logIn(password)
	f.want(http.StatusOK, "", "GET /keys", "", "Cookie", sessionCookie+"="+first)
	f.want(http.StatusOK, "", "GET /keys", "", "Authorization", "Bearer "+first)
	f.want(http.StatusUnauthorized, "", "GET /keys?token="+first, "")
	f.want(http.StatusUnauthorized, hashToken(first), "GET /keys", "")
	files, err := filepath.Glob(f.master.Config().DatabasePath() + "*")
	f.check(err)
	var stored string
	for _, file := range files {
		stored += lab.ReadFile(t, file)
	}
	if strings.Contains(stored, first) || strings.Contains(stored, password) || !strings.Contains(stored, "$argon2id$v=19$m=19456,t=2,p=1$") {
		t.Error("the database has a token or a password, or no hash")
	}

	f.want(http.StatusOK, first, "POST /logout", "")
	f.want(http.StatusUnauthorized, first, "GET /keys", "")
	f.want(http.StatusOK, second, "GET /keys", "")
	change("PATCH", "password", "another long one")
	f.want(http.StatusUnauthorized, second, "GET /keys", "")
	f.want(http.StatusUnauthorized, "", "POST /login", credentials("release", password))
	third := logIn("another long one")
	f.want(http.StatusOK, third, "GET /keys", "")
	change("PATCH", "rights", []any{})
	f.want(http.StatusUnauthorized, third, "GET /keys", "")
	change("DELETE")
	f.addUser("acme", "release", `['@admin']`)
	f.want(http.StatusUnauthorized, third, "GET /keys", "")
}

func TestTokensExpire(t *testing.T) {
	f := newFixture(t, `token_expire = "1ms"`, "")
	c := f.user("release", `['@admin']`)
	time.Sleep(2 * time.Millisecond)
	f.want(http.StatusUnauthorized, c.Token, "GET /keys", "")
}

func TestFailedLoginsAreThrottled(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("acme", "release", `[]`)
	f.addUser("acme", "oncall", `[]`)
	for range 10 {
		f.want(http.StatusOK, "", "POST /login", credentials("release", password))
	}
	for _, line := range []string{"POST /login", "POST /run", "POST /token", "POST /keys", "POST /login"} {
		f.want(http.StatusUnauthorized, "", line, credentials("release", "wrong"))
	}
	if f.want(http.StatusTooManyRequests, "", "POST /login", credentials("release", password)).header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	f.want(http.StatusOK, "", "POST /login", credentials("oncall", password))
}

func TestNamesakesAndOperators(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("acme", "release", `['@wheel']`)
	f.addUser("globex", "release", `['@wheel']`)
	f.addUser(store.Host, "ops", `[]`)
	f.key("web01", store.Accepted)
	seesAcme := func(login string, headers ...string) bool {
		token := f.want(http.StatusOK, "", "POST /login", login, headers...).header.Get(client.TokenHeader)
		return strings.Contains(f.want(http.StatusOK, token, "GET /keys", "", headers...).body, "web01")
	}
	if !seesAcme(credentials("release", password)) || seesAcme(credentials("release", password), "Host", "globex.test") ||
		!seesAcme(credentials("acme/release", password)) || seesAcme(credentials("globex/release", password)) ||
		seesAcme(credentials("release", password), client.TenantHeader, "globex") {
		t.Error("a login reached its namesake's tenant")
	}
	if ops := credentials("ops", password); !seesAcme(ops) || seesAcme(ops, client.TenantHeader, "globex") || seesAcme(ops, "Host", "globex.test:8000") {
		t.Error("an operator did not reach the tenant that was named")
	}

	cfg := f.configure("", "")
	cfg.Tenants["acme"].Default = false
	f.check(f.master.Reload(cfg))
	token := f.want(http.StatusOK, "", "POST /login", credentials("ops", password)).header.Get(client.TokenHeader)
	f.want(http.StatusBadRequest, token, "POST /", `{client: runner, fun: manage.up}`)
	f.want(http.StatusOK, token, "POST /", `{client: runner, fun: manage.up, tenant: globex}`)
	f.want(http.StatusOK, token, "POST /hook?tenant=globex", "")
	f.want(http.StatusOK, token, "POST /logout", "")
}

func TestOtherSitesCannotUseTheCookie(t *testing.T) {
	f := newFixture(t, `cors_origin = ["https://ui.test"]`, "")
	cookie := sessionCookie + "=" + f.user("release", `['@wheel']`).Token
	const command = `{client: wheel, fun: key.list_all}`
	f.want(http.StatusForbidden, "", "POST /", command, "Cookie", cookie, "Origin", "https://other.test")
	if got := f.want(http.StatusOK, "", "POST /", command, "Cookie", cookie, "Origin", "https://ui.test").header; got.Get("Access-Control-Allow-Origin") != "https://ui.test" {
		t.Errorf("the headers are %v", got)
	}
}

// CVE-2020-11651: only the socket takes a caller's word.
func TestTheSocketIsTheOwners(t *testing.T) {
	f := newFixture(t, "", "")
	f.want(http.StatusUnauthorized, "", "GET /v1/tenants/acme/keys", "", client.UserHeader, "root")
	if info, err := os.Stat(f.master.Config().SocketPath()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v (%v)", info, err)
	}
	if _, err := f.master.OpenAPI(); err == nil || !strings.Contains(err.Error(), "already serving") {
		t.Errorf("a second server on the folder: %v", err)
	}
	f.check(f.operator("acme").Call(t.Context(), "GET", "keys", nil, nil))
}

func TestALongPathAndAStaleSocket(t *testing.T) {
	long := strings.Repeat("long", 50)
	dir := lab.WriteTree(t, t.TempDir(), map[string]string{"master.toml": fmt.Sprintf("data_dir = %q\n[tenant.acme]\n", long), long + "/master.sock": ""})
	f := &fixture{t: t}
	cfg, err := master.LoadConfig(filepath.Join(dir, "master.toml"))
	f.check(err)
	f.master, err = master.Open(t.Context(), cfg, zap.NewNop())
	f.check(err)
	defer f.master.Close()
	call := func() error { return f.operator("").Call(t.Context(), "GET", "keys", nil, nil) }
	for range 2 {
		if err := call(); err == nil || !strings.Contains(err.Error(), "no master is running") {
			t.Errorf("without a server: %v", err)
		}
		s, err := f.master.OpenAPI()
		f.check(err)
		f.check(call())
		f.check(s.Close())
	}
}

func TestTLS(t *testing.T) {
	f := newFixture(t, "tls = true", "")
	f.addUser("acme", "release", `[]`)
	logIn := func(ca interface{ CertPEM() []byte }, err error) error {
		f.check(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca.CertPEM())
		c, err := client.Remote("https://"+f.server.Addr().String(), roots, "")
		f.check(err)
		defer c.Close()
		return c.Login(t.Context(), "acme/release", password)
	}
	f.check(logIn(f.acme.Keyring.CA(t.Context())))
	if logIn(f.master.HostCA(t.Context())) == nil {
		t.Error("another authority was believed")
	}
	f.want(http.StatusBadRequest, "", "GET /", "")

	cfg := f.configure("tls = true", "")
	cfg.Tenants["acme"].Default = false
	f.check(f.master.Reload(cfg))
	f.check(logIn(f.master.HostCA(t.Context())))

	for address, want := range map[string]bool{"127.0.0.1:1": false, "[::1]:1": false, "localhost:1": false, ":1": true, "192.0.2.1:1": true} {
		lab.WriteTree(t, f.dir, map[string]string{"other.toml": fmt.Sprintf("[api]\nlisten = %q\n", address)})
		if cfg, err := master.LoadConfig(filepath.Join(f.dir, "other.toml")); err != nil || cfg.API.TLS != want {
			t.Errorf("on %s, TLS is not %v (%v)", address, want, err)
		}
	}
	if _, err := client.Remote("http://192.0.2.1:8000", nil, ""); err == nil {
		t.Error("a client would send its password in the clear")
	}
}

func TestALoginThatIsTooLargeIsToldItsOwnLimit(t *testing.T) {
	f := newFixture(t, "", "")
	for _, line := range []string{"POST /v1/login", "POST /login"} {
		f.want(http.StatusUnauthorized, "", line, "{}"+strings.Repeat(" ", route.MaxLoginBody-2))
		if got := f.want(http.StatusRequestEntityTooLarge, "", line, "{}"+strings.Repeat(" ", route.MaxLoginBody-1)).body; !strings.Contains(got, " 16 KiB") {
			t.Errorf("%s: %s", line, got)
		}
	}
}
