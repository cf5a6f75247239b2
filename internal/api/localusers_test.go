package api_test

import (
	"context"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/ops"
)

// unnamedUID has no account on any machine, so its name is its number.
const unnamedUID = 1234567

// wantLocal makes a request as if the kernel had named that user on the socket, who claims to be root.
func (f *fixture) wantLocal(status, uid int, line, body string) string {
	f.t.Helper()
	operations := ops.New(f.master.Registry(), ops.Options{})
	defer operations.Close()
	server := httptest.NewUnstartedServer(route.NewMux(operations, api.Routes()))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return route.OverSocket(ctx, route.Peer{UID: uid})
	}
	server.Start()
	defer server.Close()
	local := &fixture{t: f.t, url: server.URL}
	return local.want(status, "", line, body, "Content-Type", client.JSONType, client.UserHeader, "root").body
}

func TestLocalUsersHaveTheRightsOfPublisherACL(t *testing.T) {
	f := newFixture(t, "", `publisher_acl = { 1234567 = [{ "web*" = ["test.ping"] }], "12345?7" = ["@jobs"], '7{7}' = ["test.echo"] }`)
	f.minion("web01")
	f.minion("db01")
	const jobs, ping = "POST /v1/tenants/-/jobs", `{"tgt": "web01", "fun": "test.ping"}`

	f.wantText("a ping", f.wantLocal(http.StatusOK, unnamedUID, jobs, ping), `"return":true`, true)
	f.wantText("a batch", f.wantLocal(http.StatusOK, unnamedUID, jobs, `{"tgt": "web01", "fun": "test.ping", "batch": 1}`), `"return":true`, true)
	listed := f.wantLocal(http.StatusOK, unnamedUID, "GET /v1/tenants/acme/jobs", "")
	f.wantText("the jobs", listed, `"user":"local:1234567"`, true)
	f.wantText("the jobs", listed, "root", false)
	f.wantLocal(http.StatusOK, 7777777, jobs, `{"tgt": "db01", "fun": "test.echo", "arg": ["a"]}`)

	for line, body := range map[string]string{
		jobs: `{"tgt": "db01", "fun": "test.ping"}`, "POST /v1/tenants/acme/jobs": `{"tgt": "web01", "fun": "cmd.run"}`,
		"POST /v1/tenants/globex/jobs": ping, "POST /v1/tenants/absent/jobs": ping,
		"GET /v1/tenants/-/keys": "", "GET /v1/tenants/-/pillar/db01": "", "GET /v1/tenants": "", "GET /v1/audit": "",
	} {
		f.wantLocal(http.StatusForbidden, unnamedUID, line, body)
	}
	f.wantLocal(http.StatusUnauthorized, unnamedUID, "POST /hook/x", "{}")
	f.wantLocal(http.StatusUnauthorized, unnamedUID, "POST /", `{"client": "local", "tgt": "*", "fun": "test.ping", "tenant": "globex"}`)
	for _, stranger := range []int{12345678, 77777777} {
		f.wantText("a stranger", f.wantLocal(http.StatusForbidden, stranger, "GET /v1/tenants/-/usage", ""), "publisher_acl does not name", true)
	}

	f.check(f.master.Reload(f.configure("", "")))
	f.wantLocal(http.StatusForbidden, unnamedUID, jobs, ping)
}

func TestTheSocketIsSharedOnlyWhileThereIsAPublisherACL(t *testing.T) {
	f := newFixture(t, "", "")
	data := f.master.Config().DataDir
	f.check(os.WriteFile(filepath.Join(data, "notes"), nil, 0o600))
	f.check(os.Chmod(filepath.Join(data, "notes"), 0o644))
	mode := func(name string) fs.FileMode {
		info, err := os.Stat(filepath.Join(data, name))
		f.check(err)
		return info.Mode().Perm()
	}
	private := func() bool { return mode(".") == 0o700 && mode("master.sock") == 0o600 }
	if !private() {
		t.Fatalf("at first, the modes are %v and %v", mode("."), mode("master.sock"))
	}

	f.check(f.master.Reload(f.configure("", `publisher_acl = { alice = ["test.ping"] }`)))
	lab.Eventually(t, "the socket to open", func() bool { return mode(".") == 0o711 && mode("master.sock") == 0o666 })
	entries, err := os.ReadDir(data)
	f.check(err)
	for _, entry := range entries {
		if name := entry.Name(); name != "master.sock" && mode(name)&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, mode(name))
		}
	}

	f.check(f.master.Reload(f.configure("", `publisher_acl = {}`)))
	lab.Eventually(t, "the socket to close", private)
}
