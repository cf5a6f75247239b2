package api_test

import (
	"archive/tar"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"

	"strait/auth"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/store"
	"strait/internal/value"
)

func TestBodiesAndContentTypes(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	token := f.user("release", `['test.*']`).Token
	for kind, body := range map[string]string{
		client.JSONType + "; charset=UTF-8": `[{"client": "local", "tgt": "*", "fun": "test.echo", "arg": "a;b"}]`,
		"text/plain":                        `{"client": "local", "tgt": "*", "fun": "test.echo", "kwarg": {"text": "a;b"}}`,
		formType:                            `client=local&tgt=*&fun=test.echo&arg=a;b&timeout=30`,
	} {
		if got := f.want(http.StatusOK, token, "POST /", body, "Content-Type", kind).body; got != `{"return":[{"web01":"a;b"}]}` {
			t.Errorf("%s gave %s", kind, got)
		}
	}
	const ping = `{client: local, tgt: '*', fun: test.ping}`
	if got := f.want(http.StatusOK, token, "POST /", ping, "Accept", yamlType).body; got != "return:\n- web01: true\n" {
		t.Errorf("as YAML: %q", got)
	}
	f.want(http.StatusNotAcceptable, token, "POST /", ping, "Accept", "image/png")
	f.want(http.StatusNotAcceptable, token, "POST /", ping, "Content-Type", "image/png")
	f.want(http.StatusAccepted, token, "POST /minions/", ping)
	f.want(http.StatusMethodNotAllowed, token, "GET /run", "")
	f.want(http.StatusRequestEntityTooLarge, "", "POST /login", strings.Repeat(" ", route.MaxLoginBody+1))
	for _, body := range []string{
		``, `[1]`, `{client: local, fun: test.ping}`, `{client: local, tgt: '*'}`, `{client: local, tgt: '(', tgt_type: pcre, fun: test.ping}`,
		`{client: local, tgt: '*', fun: test.ping, timeout: -1}`, `{client: local_batch, tgt: '*', fun: test.ping, batch: some}`,
		strings.Repeat("[", 1000),
	} {
		f.want(http.StatusBadRequest, token, "POST /", body)
	}
}

func TestStrangersShareAFewLargeBodies(t *testing.T) {
	const places = 16
	start := func(t *testing.T) (f *fixture, token, small, large string) {
		f = newFixture(t, "", "")
		token = f.user("release", `['@runner']`).Token
		small = `{client: runner, fun: fileserver.envs, token: '` + token + `'}`
		return f, token, small, small + strings.Repeat(" ", route.MaxLoginBody)
	}
	t.Run("each gives its place back", func(t *testing.T) {
		f, _, _, large := start(t)
		for range places + 1 {
			f.want(http.StatusOK, "", "POST /run", large)
		}
	})
	t.Run("one too many is refused", func(t *testing.T) {
		f, token, small, large := start(t)
		for range places {
			f.stall("", "POST /run", large)
		}
		f.want(http.StatusServiceUnavailable, "", "POST /run", large)
		f.want(http.StatusOK, "", "POST /run", small)
		f.want(http.StatusOK, token, "POST /", large)
	})
}

func TestPostKeysGivesAnAcceptedPair(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("acme", "release", `['@wheel']`)
	f.addUser("acme", "oncall", `['.*']`)
	request := func(name string) string {
		return fmt.Sprintf(`{mid: web01, username: %s, password: %s}`, name, password)
	}
	f.want(http.StatusUnauthorized, "", "POST /keys", request("oncall"))
	archive := tar.NewReader(strings.NewReader(f.want(http.StatusOK, "", "POST /keys", request("release")).body))
	f.want(http.StatusConflict, "", "POST /keys", request("release"))

	files := map[string][]byte{}
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		files[header.Name], _ = io.ReadAll(archive)
	}
	private, err := auth.ParsePrivateKey(files["minion.pem"])
	f.check(err)
	row, err := f.acme.Rows.Minion(t.Context(), "web01")
	if f.check(err); row.State != store.Accepted || row.PublicKey != auth.PublicText(&private.PublicKey) || row.PublicKey != string(files["minion.pub"]) {
		t.Errorf("the key is %s: %s", row.State, row.PublicKey)
	}
}

func TestHooks(t *testing.T) {
	f := newFixture(t, "", `webhook_secret = "shared"`)
	const body = `{"ref": "refs/heads/main"}`
	sign := func(secret string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		return fmt.Sprintf("%x", mac.Sum(nil))
	}
	events := f.acme.Events.Listen(t.Context())
	f.want(http.StatusUnauthorized, "", "POST /hook/no", body)
	f.want(http.StatusUnauthorized, "", "POST /hook/no", body, "X-Hub-Signature-256", "sha256="+sign("other"))
	f.want(http.StatusUnauthorized, "", "POST /hook/no", body+" ", "X-Hub-Signature-256", "sha256="+sign("shared"))
	f.want(http.StatusUnauthorized, "", "POST /hook/no", body, gitLabHeader, "share")
	f.want(http.StatusUnauthorized, "", "POST /hook/no?tenant=globex", body, "X-Gitea-Signature", sign(""))
	f.want(http.StatusOK, "", "POST /hook/git", body, gitLabHeader, "shared")
	f.want(http.StatusOK, "", "POST /hook/git", body, "X-Hub-Signature-256", "sha256="+sign("shared"))
	f.want(http.StatusOK, "", "POST /hook/git", body, "X-Gitea-Signature", sign("shared"))
	for event, err := range events {
		if f.check(err); event.Tag != "salt/netapi/hook/git" || event.Data.Text("body") != body || strings.Contains(event.Data.String(), "shared") {
			t.Errorf("the first event is %s %s", event.Tag, event.Data)
		}
		f.wantValue("post", event.Data.Get("post"), body)
		break
	}

	f.check(f.master.Reload(f.configure("webhook_disable_auth = true", `webhook_secret = "shared"`)))
	f.want(http.StatusOK, "", "POST /hook?tenant=globex", body)
	f.want(http.StatusUnauthorized, "", "POST /hook", body)
}

func TestTheGitHookFetches(t *testing.T) {
	f := newFixture(t, "", "")
	dir := t.TempDir()
	repository, err := git.PlainInit(dir, false)
	f.check(err)
	tree, err := repository.Worktree()
	f.check(err)
	commit := func(name string) {
		lab.WriteTree(t, dir, map[string]string{name: name})
		f.check(tree.AddGlob(name))
		_, err := tree.Commit(name, &git.CommitOptions{Author: &object.Signature{Name: "test"}})
		f.check(err)
	}
	commit("first")
	f.check(f.master.Reload(f.configure("", fmt.Sprintf("gitfs_remotes = [%q]\ngitfs_update_interval = 3600", "file://"+dir))))
	admin := f.user("admin", `['@admin']`)
	const list = `{client: runner, fun: fileserver.file_list}`
	f.want(http.StatusOK, admin.Token, "POST /hook/git", "")
	f.wantLow(admin, list, `[first, motd]`)
	commit("second")
	f.want(http.StatusOK, admin.Token, "POST /hook/other", "")
	f.wantLow(admin, list, `[first, motd]`)
	f.want(http.StatusOK, admin.Token, "POST /hook/git", "")
	f.wantLow(admin, list, `[first, motd, second]`)
}

// CVE-2026-47804 and CVE-2025-22242, for minions that publish.
func TestPeers(t *testing.T) {
	f := newFixture(t, "", `peer = { web01 = ["test.ping", "publish.*", { "db*" = [{ "test.echo" = { args = ["hi"] } }] }] }`)
	web, other, db := f.minion("web01"), f.minion("web011"), f.minion("db01")
	ask := func(from *channel.Client, load string) *value.Map {
		t.Helper()
		reply, err := from.Request(t.Context(), f.yaml(load).(*value.Map))
		f.check(err)
		return reply.(*value.Map)
	}
	job := ask(web, `{cmd: minion_pub, tgt: 'db*', tgt_type: glob, fun: test.echo, arg: [hi], ret: ''}`)
	f.wantValue("the minions", job.Get("minions"), `[db01]`)
	returns := `{cmd: pub_ret, jid: '` + job.Text("jid") + `'}`
	lab.Eventually(t, "the return", func() bool { return ask(web, returns).Len() > 0 })
	f.wantValue("the returns", ask(web, returns), `{db01: {ret: hi}}`)
	f.wantValue("a whole pillar value", ask(web, `{cmd: minion_pub, tgt: 'secret:swordfish', tgt_type: pillar, fun: test.ping, no_parse: [`+strings.Repeat("a,", 64)+`]}`).Get("minions"), `[db01]`)

	for load, from := range map[string]*channel.Client{
		returns:                        db,
		`{cmd: pub_ret, jid: ../../x}`: web,
		`{cmd: minion_pub, tgt: db01, fun: test.ping}`:                                               other,
		`{cmd: minion_pub, tgt: web01, fun: test.ping}`:                                              db,
		`{cmd: minion_pub, tgt: db01, fun: test.ping2}`:                                              web,
		`{cmd: minion_pub, tgt: db01, fun: test.echo, arg: [bye]}`:                                   web,
		`{cmd: minion_pub, tgt: '*', fun: test.echo, arg: [hi]}`:                                     web,
		`{cmd: minion_pub, tgt: 'none*', fun: test.ping}`:                                            web,
		`{cmd: minion_pub, tgt: db01, fun: 'test.ping,cmd.run', arg: ['', id]}`:                      web,
		`{cmd: minion_pub, tgt: db01, fun: test.ping, no_parse: [` + strings.Repeat("a,", 65) + `]}`: web,
		`{cmd: minion_pub, tgt: db01, fun: publish.publish}`:                                         web,
		`{cmd: minion_pub, tgt: db01, fun: 'test.ping,publish.runner', arg: ['', x]}`:                web,
		`{cmd: minion_pub, tgt: 'secret:sw*', tgt_type: pillar, fun: test.ping}`:                     web,
	} {
		f.wantValue(load, ask(from, load), `{}`)
	}
	if n := f.jobCount(""); n != 2 {
		t.Errorf("%d jobs were published", n)
	}
}

func TestMineGetRights(t *testing.T) {
	f := newFixture(t, "", `mine_get = { "web.*" = ['network\.ip_addrs'] }`)
	web, db := f.minion("web01"), f.minion("db01")
	_, err := db.Request(t.Context(), f.yaml(`{cmd: _mine, data: {network.ip_addrs: [192.0.2.1], network.ip_addrs6: ['::1']}}`).(*value.Map))
	f.check(err)
	get := func(from *channel.Client, fun string) any {
		reply, err := from.Request(t.Context(), value.MapOf("cmd", "_mine_get", "tgt", "*", "fun", fun))
		f.check(err)
		return reply
	}
	f.wantValue("what is listed", get(web, "network.ip_addrs"), `{db01: [192.0.2.1]}`)
	f.wantValue("a longer name", get(web, "network.ip_addrs6"), `{}`)
	f.wantValue("another minion", get(db, "network.ip_addrs"), `{}`)
	f.wantLow(f.user("release", `['@mine']`), `{client: runner, fun: mine.get, arg: ['*', network.ip_addrs6]}`, `{db01: ['::1']}`)
}

func TestAMisspeltFieldStartsNoJob(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	token := f.user("release", `['test.*']`).Token
	post := func(status int, field string) string {
		return f.want(status, token, "POST /v1/tenants/acme/jobs", `{"tgt": "*", "fun": "test.arg", "async": true, `+field+`}`).body
	}
	for field, hint := range map[string]string{`"kwargs": {"test": true}`: "kwarg", `"args": [1]`: "arg", `"batch_size": 1`: "batch", `"test": true`: "kwarg"} {
		if body := post(http.StatusBadRequest, field); !strings.Contains(body, `\"`+hint+`\"`) {
			t.Errorf("%s: got %s", field, body)
		}
	}
	post(http.StatusOK, `"kwarg": {"test": true}, "client": "local"`)
	if n := f.jobCount("test.arg"); n != 1 {
		t.Errorf("%d jobs were started", n)
	}
}

func TestSmallTextsCannotBecomeLargeWork(t *testing.T) {
	f := newFixture(t, "", "")
	token := f.user("release", `['@runner', '@wheel', '@jobs']`).Token
	aliased := func(n int) string {
		return `{client: runner, fun: fileserver.envs, a: &a ` + strings.Repeat("x", 10_000) + `, b: [` + strings.Repeat("*a, ", n) + `]}`
	}
	keys := func(glob string, n int) string {
		return `{client: wheel, fun: key.print, match: "` + strings.Repeat(glob, n) + `"}`
	}
	jobs := func(n int) string { // whose commas the count of the body cannot see
		return `{client: runner, fun: jobs.list_jobs, arg: ["search_function=[` + strings.Repeat(`a\x2c`, n) + `]"]}`
	}
	for _, body := range []string{aliased(30), keys("?", 32<<10), keys("web01,", 50_000), jobs(99_000)} {
		f.want(http.StatusOK, token, "POST /", body)
	}
	f.want(http.StatusBadRequest, token, "POST /", aliased(40))
	f.want(http.StatusBadRequest, token, "POST /", keys("?", 33<<10))
	f.want(http.StatusRequestEntityTooLarge, token, "POST /", jobs(101_000))
}
