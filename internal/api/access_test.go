package api_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/cli"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/ops"
	"strait/internal/runner"
	"strait/internal/store"
	"strait/internal/value"
)

// accessUsers are acme's users in the table of access, with their rights. Beside them it has operator, of the host;
// outsider, who is globex's administrator; and stranger, who has no login.
var accessUsers = map[string]string{
	"nobody": `[]`, "pinger": `["test.ping"]`, "runner": `["@runner"]`, "wheel": `["@wheel"]`, "jobs": `["@jobs"]`, "pillar": `["@pillar"]`,
	"trust": `["@trust"]`, "explain": `["@explain"]`, "tokens": `["@tokens"]`, "audit": `["@audit"]`, "hooks": `["@hooks"]`, "admin": `["@admin"]`,
	"tree":     `["@tree"]`,
	"settings": `["@settings"]`,
}

// accessPeers are the users who are also minions, with the same rights under peer.
var accessPeers = []string{"nobody", "pinger", "runner", "admin"}

const (
	members  = "nobody pinger runner wheel jobs pillar trust explain tokens audit hooks tree settings admin"
	everyone = members + " outsider stranger"
	acme     = " /v1/tenants/acme/"
	pingJob  = ` {"client": "local", "tgt": "web01", "fun": "test.ping"}`
	asNobody = ` {"username": "nobody", "password": "` + password + `"}`
)

// accessTable says who, beside an operator, may ask for each operation, and every way to ask. A way is an HTTP request,
// a command line, a minion's request, or a runner or function of the wheel, which is asked through every front end that has it.
var accessTable = []struct {
	allowed string
	ways    []string
}{
	{everyone, []string{"GET /", "GET /login", "GET /v1/openapi.json", "GET /console/"}}, // the first row needs no operation
	{everyone, []string{"POST /login" + asNobody, "POST /token" + asNobody, "POST /v1/login" + asNobody}},
	{everyone, []string{`POST /v1/welcome {}`, "GET /v1/sso", `POST /v1/sso/begin {}`, `POST /v1/sso/finish {}`}},
	{members, []string{"GET" + acme + "user-tokens", "POST" + acme + "user-tokens", "DELETE" + acme + "user-tokens/x", "master user token list"}},
	{members + " outsider", []string{"GET /v1/abilities", "POST /v1/logout", "POST /logout", "master user logout"}},
	{members, []string{
		"GET" + acme + "keys/local", "GET" + acme + "usage", "GET" + acme + "output", "POST" + acme + `targets {"tgt": "*"}`, "GET" + acme + "events", "GET /events",
		"GET" + acme + "fleet", "GET" + acme + "fleet/census", "GET" + acme + "minions", "GET" + acme + "minions/web01",
		"GET" + acme + "minions/web01/story",
		"GET" + acme + "reports", "GET" + acme + "reports/1", "GET" + acme + "reports/1/web01", "master run --preview-target web01",
		"GET" + acme + "reports/1/web01/text", "POST" + acme + `previews {"tgt": "*"}`,
		"GET" + acme + "jobs/1/watch", "POST" + acme + "jobs/1/stop {}", "GET" + acme + "jobs/1/steps", "master job watch 1", "master usage", "master job stop 1",
	}},

	{"pinger admin", []string{
		"POST" + acme + "jobs" + pingJob, "POST" + acme + `reports {"tgt": "web01", "fun": "test.ping"}`, "POST /" + pingJob, "POST /run" + pingJob,
		"POST /minions" + pingJob, "master run web01 test.ping", "peer {cmd: minion_pub, tgt: web01, fun: test.ping}",
	}},
	{"admin", []string{"GET /minions", "GET /minions/web01", "master run web01 test.true", "peer {cmd: minion_pub, tgt: web01, fun: test.true}"}},
	{"pinger", []string{"peer {cmd: pub_ret, jid: 'PINGERS_JOB'}"}},
	{"runner jobs admin", []string{
		"GET" + acme + "jobs", "GET" + acme + "jobs/1", "GET" + acme + "fleet/activity", "GET /jobs", "GET /jobs/1",
		"GET" + acme + "fleet/states", "GET" + acme + "fleet/states/failing", "GET" + acme + "fleet/states/minions",
		"runner jobs.list_jobs", "runner jobs.list_jobs_filter 1", "runner jobs.list_job 1", "runner jobs.print_job 1", "runner jobs.lookup_jid 1",
		"runner jobs.exit_success 1", "runner jobs.active", "runner jobs.status 1", "runner jobs.last_run function=x",
	}},
	{"runner admin", []string{
		"runner batch.status 1", "runner batch.list_active", "runner batch.stop 1",
		"runner highstate.counts", "runner highstate.last", "runner highstate.failing",
		"runner manage.status", "runner manage.up", "runner manage.down", "runner manage.present", "runner manage.alived",
		"runner manage.not_present", "runner manage.versions", "runner fileserver.envs", "runner fileserver.file_list",
		"runner fileserver.dir_list", "runner fileserver.update", "runner git_pillar.update", "runner mine.get web01 x", "runner cache.grains web01",
		"runner cache.mine", "runner cache.clear_grains x", "runner cache.clear_pillar x", "runner cache.clear_mine x", "runner cache.clear_all x",
		"runner cache.clear_mine_func x", "runner cache.clear_git_lock gitfs", "runner fileserver.empty_dir_list", "runner fileserver.symlink_list",
		"runner fileserver.clear_cache", "runner fileserver.clear_file_list_cache", "runner event.send a/b", "runner match.compound_matches x y", "runner doc.runner", "runner doc.wheel",
	}},
	{"runner admin", syncWays()},
	{"wheel admin", []string{
		"GET" + acme + "keys", "GET" + acme + "fleet/keys", "POST" + acme + `keys/accept [{"id": "x", "state": "pending"}]`,
		"GET /keys", "GET /keys/web01", `POST /keys {"mid": "x", "keysize": 1}`, "master key -L", "master key -y -d x",
		"wheel key.list_all", "wheel key.list acc", "wheel key.glob_match x", "wheel key.name_match x", "wheel key.print x", "wheel key.finger x",
		"wheel key.finger_master", "wheel key.accept x", "wheel key.accept_dict x", "wheel key.reject x", "wheel key.reject_dict x",
		"wheel key.delete x", "wheel key.delete_dict x", "wheel key.gen x 1", "wheel key.gen_accept x 1",
		"wheel key.key_str x", "wheel minions.connected", "wheel config.values",
	}},
	{"admin", []string{"runner cache.pillar web01", "runner mine.update x", "runner event.send salt/auth"}}, // each needs a second right
	{"pillar admin", []string{
		"GET" + acme + "pillar/web01", "GET" + acme + "minions/web01/pillar", "master pillar web01",
		"runner pillar.show_pillar web01", "runner pillar.show_top",
	}},
	{"trust admin", []string{
		"GET" + acme + "trust/web01", "PATCH" + acme + `trust/x {"stage": "a"}`, "DELETE" + acme + "trust/x", "POST" + acme + "trust/x/revoke",
		"POST" + acme + `trust/x/sign {"grains": {"stage": "a"}, "ttl": 9}`, "master trust show web01", "master trust set x stage=a",
		"PATCH" + acme + `forms/trust/x {"stage": "a"}`, "master trust unset x", "master trust revoke x", "master trust sign x stage=a",
	}},
	{"trust explain admin", []string{"GET" + acme + "forms/trust/web01"}},
	{"explain admin", []string{
		"GET" + acme + "explain/web01", "GET" + acme + "who?pillar=a", "GET" + acme + "diagnose/web01", "master explain web01", "master diagnose web01",
	}},
	{"explain admin outsider", []string{"GET /v1/diagnose/web01"}}, // each is told of its own tenant
	{"tokens admin", []string{
		"GET" + acme + "tokens", "POST" + acme + `tokens {"uses": 1, "ttl": 9}`, "DELETE" + acme + "tokens/x",
		"GET" + acme + "forms/tokens", "POST" + acme + `forms/tokens {"uses": 1, "ttl": 9}`,
		"master token list", "master token create", "master token revoke x",
	}},
	{"tree admin", []string{
		"POST" + acme + "tree/missing {}", "POST" + acme + "tree/blobs {}", "POST" + acme + "tree/pushes {}", "GET" + acme + "tree/pushes",
		"POST" + acme + "tree/rollback {}", "POST" + acme + "tree/prune", "master tree list", "master tree rollback", "master tree prune",
		"GET" + acme + "tree/status", "POST" + acme + `tree/allow-empty {"name": "gitfs:x#base"}`, "POST" + acme + "check",
		"master tree status", "master tree allow-empty gitfs:x#base", "master check",
	}},
	{"audit admin", []string{"GET" + acme + "audit", "GET" + acme + "fleet/audit", "master audit"}},
	{"settings admin", []string{
		"GET" + acme + "settings", "PATCH" + acme + `settings {"unset": ["failhard"]}`,
		"master settings show", "master settings set failhard=false", "master settings unset failhard",
	}},
	{"admin", []string{"master settings set external_auth={}"}},
	{"hooks admin", []string{"POST /hook", "POST /hook/git", "POST /hook/any/tag"}},
	{"admin", []string{
		"GET" + acme + "reactors", "POST" + acme + `reactors/test {"tag": "a"}`, "master reactor list", "master reactor test a",
		"GET" + acme + "users", "POST" + acme + "users/x", "PATCH" + acme + "users/x", "DELETE" + acme + "users/x", "master user list", "master user remove x",
		"GET" + acme + "forms/users", "POST" + acme + "forms/users/x", "PATCH" + acme + "forms/users/x",
	}},
	{"admin", []string{"GET" + acme + "start"}},
	{"admin", []string{"POST" + acme + "backup", "POST" + acme + "export", "master backup -", "master export --dry-run none"}},
	{"", []string{"GET /v1/usage", "PATCH /v1/tenants/x/limits", "master tenant usage", "master tenant limit x max_minions=1"}},
	{"", []string{
		"POST" + acme + "link", "master user link",
		"GET /v1/operator-tokens", "POST /v1/operator-tokens", "DELETE /v1/operator-tokens/x", "master user token list --operator",
		"GET /v1/tenants", "POST /v1/tenants", "GET /v1/tenants/acme", "PUT /v1/tenants/x", "DELETE /v1/tenants/x", "POST /v1/tenants/x/suspend",
		"POST /v1/tenants/x/resume", "GET /v1/operators", "POST /v1/operators/x", "PATCH /v1/operators/x", "DELETE /v1/operators/x", "GET /v1/audit",
		"master tenant list", "master tenant show acme", "master tenant suspend x", "master user list --operator", "master audit --host",
	}},
}

func syncWays() (ways []string) {
	for _, name := range runner.Names(ops.Runner) {
		if strings.HasPrefix(name, "saltutil.sync_") {
			ways = append(ways, "runner "+name)
		}
	}
	return ways
}

// expand returns the requests that a way stands for.
func expand(way string) []string {
	words := strings.Fields(way)
	if words[0] == "runner" || words[0] == "wheel" {
		arg := string(value.JSON(value.List(words[2:])))
		command := fmt.Sprintf(` {"client": %q, "fun": %q, "arg": %s}`, words[0], words[1], arg)
		if words[0] == "wheel" {
			return []string{"POST /" + command, "POST /run" + command}
		}
		return []string{"POST /" + command, "POST /run" + command, "POST" + acme + "runners/" + words[1] + ` {"arg": ` + arg + "}", "master " + way}
	}
	if words[0] != "master" && words[0] != "peer" && words[1] != "/" && strings.HasSuffix(patternOf(words[0], words[1]+"/"), "/{$}") {
		return []string{way, strings.Replace(way, words[1], words[1]+"/", 1)}
	}
	return []string{way}
}

var allRoutes = sync.OnceValue(func() *http.ServeMux { return route.NewMux(nil, api.Routes()) })

// patternOf returns the pattern of the route that serves a request, if any.
func patternOf(method, path string) string {
	_, pattern := allRoutes().Handler(httptest.NewRequestWithContext(context.Background(), method, path, nil))
	return pattern
}

func TestEveryRouteAndFunctionHasARowInTheTableOfAccess(t *testing.T) {
	covered := map[string]bool{}
	for _, row := range accessTable {
		for _, way := range row.ways {
			covered[strings.Join(strings.Fields(way)[:2], " ")] = true
			for _, request := range expand(way) {
				if words := strings.Fields(request); strings.HasPrefix(words[1], "/") {
					covered[patternOf(words[0], words[1])] = true
				}
			}
		}
	}
	var all []string
	for _, r := range api.Routes() {
		all = append(all, r.Pattern)
	}
	for _, table := range []ops.Table{ops.Runner, ops.Wheel} {
		for _, name := range runner.Names(table) {
			all = append(all, string(table)+" "+name)
		}
	}
	for _, name := range all {
		if !covered[name] {
			t.Errorf("add %s to accessTable", name)
		}
	}
}

// An accessFixture has each user of the table logged in.
type accessFixture struct {
	*fixture
	tokens map[string]string
	peers  map[string]*channel.Client
	jid    string // of a job that the minion pinger has published

	proxy string       // that commands call
	first atomic.Int64 // the status of a command's first request; later ones only add remarks
}

func newAccessFixture(t *testing.T) *accessFixture {
	var peers []string
	for _, name := range accessPeers {
		peers = append(peers, name+" = "+accessUsers[name])
	}
	f := &accessFixture{fixture: newFixture(t, "", "peer = {"+strings.Join(peers, ", ")+"}"), tokens: map[string]string{"stranger": ""}}
	f.addUser(store.Host, "operator", `[]`)
	f.addUser("globex", "outsider", `["@admin"]`)
	for name, rights := range accessUsers {
		f.addUser("acme", name, rights)
	}
	for name := range strings.FieldsSeq(members + " operator outsider") {
		f.logIn(name)
	}
	target, err := url.Parse(f.url)
	f.check(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		f.first.CompareAndSwap(0, int64(r.StatusCode))
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	f.proxy = server.URL
	return f
}

func (f *accessFixture) logIn(name string) {
	login := credentials(name, password)
	if name == "outsider" {
		login = credentials("globex/outsider", password)
	}
	f.tokens[name] = f.want(http.StatusOK, "", "POST /login", login).header.Get(client.TokenHeader)
}

// status makes an HTTP request, or runs a command, about acme.
func (f *accessFixture) status(user, request string) int {
	if args, ok := strings.CutPrefix(request, "master "); ok {
		root := cli.Root("master")
		root.SetArgs(append(strings.Fields(args), "--url", f.proxy, "--tenant", "acme", "--token", cmp.Or(f.tokens[user], "none")))
		root.SetOut(io.Discard)
		root.SetErr(io.Discard)
		f.first.Store(0)
		if err := root.ExecuteContext(f.t.Context()); f.first.Load() == 0 {
			f.t.Fatalf("%s made no request: %v", request, err)
		}
		return int(f.first.Load())
	}
	parts := append(strings.SplitN(request, " ", 3), "")
	response := f.open(f.t.Context(), f.tokens[user], parts[0]+" "+parts[1], parts[2], "Content-Type", client.JSONType, client.TenantHeader, "acme")
	defer response.Body.Close()
	return response.StatusCode
}

func (f *accessFixture) askAsPeer(user, load string) *value.Map {
	reply, err := f.peers[user].Request(f.t.Context(), f.yaml(strings.Replace(load, "PINGERS_JOB", f.jid, 1)).(*value.Map))
	f.check(err)
	return reply.(*value.Map)
}

// admitted reports whether a request got past every check of rights. It may then have been refused for its made-up names.
func (f *accessFixture) admitted(user, request string) bool {
	if load, ok := strings.CutPrefix(request, "peer "); ok {
		return f.askAsPeer(user, load).Len() > 0
	}
	status := f.status(user, request)
	if status >= http.StatusInternalServerError {
		f.t.Errorf("%s gives %s the status %d", request, user, status)
	}
	if strings.Contains(request, "logout") && user != "stranger" {
		f.logIn(user)
	}
	return status != http.StatusUnauthorized && status != http.StatusForbidden
}

func TestEveryUserAgainstEveryOperationThroughEveryFrontEnd(t *testing.T) {
	f := newAccessFixture(t)
	f.minion("web01")
	f.peers = map[string]*channel.Client{}
	for _, name := range accessPeers {
		f.peers[name] = f.minion(name)
	}
	f.jid = f.askAsPeer("pinger", `{cmd: minion_pub, tgt: web01, fun: test.ping}`).Text("jid")
	lab.Eventually(t, "the return", func() bool { return f.admitted("pinger", `peer {cmd: pub_ret, jid: 'PINGERS_JOB'}`) })
	for _, row := range accessTable {
		for _, way := range row.ways {
			users := strings.Fields(everyone + " operator")
			if strings.HasPrefix(way, "peer ") {
				users = accessPeers
			}
			for _, request := range expand(way) {
				for _, user := range users {
					if want := slices.Contains(strings.Fields(row.allowed+" operator"), user); f.admitted(user, request) != want {
						t.Errorf("%s: that %s is admitted should be %v", request, user, want)
					}
				}
			}
		}
	}
}

func TestNoOperationRunsOnANodeThatIsBehind(t *testing.T) {
	f := newAccessFixture(t)
	db, err := sql.Open("sqlite", f.master.Config().DatabasePath()+"?_pragma=busy_timeout(60000)")
	f.check(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `ALTER TABLE changes RENAME TO out_of_reach`)
	f.check(err)
	lab.Eventually(t, "the node to fall behind", func() bool { return f.master.Store().Fresh() != nil })
	for _, row := range accessTable[1:] {
		for _, way := range row.ways {
			for _, request := range expand(way) {
				if !strings.HasPrefix(way, "peer ") && f.status("admin", request) != http.StatusServiceUnavailable {
					t.Errorf("%s was not refused", request)
				}
			}
		}
	}
	if err := f.operator("acme").Call(t.Context(), "GET", "keys", nil, nil); !strings.Contains(fmt.Sprint(err), store.ErrBehind.Error()) {
		t.Errorf("the socket's owner gets %v", err)
	}
}
