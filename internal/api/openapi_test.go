package api_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/console"
	"strait/internal/lab"
	"strait/internal/lab/openid"
	"strait/internal/pushed/manifest"
	"strait/internal/store"
	"strait/internal/tenant"
)

var (
	describedList     = []byte(`[{"path": "salt/empty"}]`)
	describedManifest = `{"layout": {"file_roots": [{"name": "base", "roots": ["salt"]}]}, "lists": ["` + manifest.Hash(describedList) + `"]}`
)

// describedRequests has at least one request that succeeds for each route. JID stands for the last that a reply had.
var describedRequests = []string{
	"GET /v1/openapi.json", "GET /v1/diagnose/web01",
	"GET" + acme + "keys?pub=true", "GET" + acme + "keys/local", "POST" + acme + `keys/accept [{"id": "new", "state": "pending"}]`,
	"POST" + acme + `targets {"tgt": ["web01", "gone"], "tgt_type": "list"}`,
	"POST" + acme + `jobs {"tgt": "db01,gone", "tgt_type": "list", "fun": ["test.ping", "test.true"], "arg": [[], []], "metadata": {"a": 1}}`,
	"GET" + acme + "jobs/JID",
	"POST" + acme + `jobs {"tgt": "*01", "fun": "test.ping", "batch": "50%"}`, "GET" + acme + "jobs/JID/watch",
	"POST" + acme + `jobs {"tgt": "*01", "fun": "test.ping", "batch": 1, "batch_wait": 600, "async": true}`,
	"POST" + acme + `jobs/JID/stop {"kill": false}`, "GET" + acme + "jobs/JID", "GET" + acme + "jobs?fun=test.*&since=1h",
	"POST" + acme + `runners/manage.present {"arg": []}`, "POST" + acme + `runners/fileserver.envs {"async": true}`, "GET" + acme + "jobs/JID/steps",
	"GET" + acme + "events", "GET" + acme + "reactors", "POST" + acme + `reactors/test {"tag": "deploy", "data": {"id": "web01"}}`,
	"PATCH" + acme + `trust/web01 {"stage": "test"}`, "GET" + acme + "trust/web01", "DELETE" + acme + "trust/web01?key=stage",
	"POST" + acme + `trust/web01/sign {"grains": {"stage": "a"}, "ttl": 60}`, "POST" + acme + "trust/web01/revoke",
	"POST" + acme + `tokens {"uses": 1, "ttl": 60, "grains": {"stage": "a"}}`, "GET" + acme + "tokens", "DELETE" + acme + "tokens/TOKEN",
	"PATCH" + acme + `settings {"set": {"state_output": "terse"}, "typed": {"failhard": "true"}, "unset": ["peer_run"]}`, "GET" + acme + "settings",
	"GET" + acme + "pillar/db01", "GET" + acme + "explain/db01", "GET" + acme + "explain/db01?file=salt://motd",
	"GET" + acme + "who?pillar=secret", "GET" + acme + "who?file=salt://motd", "GET" + acme + "diagnose/web01", "GET" + acme + "diagnose/gone",
	"POST" + acme + `users/ann {"password": "` + password + `", "rights": ["test.*"]}`, "PATCH" + acme + `users/ann {"rights": []}`,
	"GET" + acme + "users", "DELETE" + acme + "users/ann", "GET" + acme + "usage", "GET" + acme + "output", "GET" + acme + "audit",
	"POST" + acme + "tree/missing " + describedManifest, "POST" + acme + `tree/blobs {"blobs": ["` + base64.StdEncoding.EncodeToString(describedList) + `"]}`,
	"POST" + acme + `tree/pushes {"dry_run": true, "manifest": ` + describedManifest + "}", "GET" + acme + "tree/status", "POST" + acme + "check",
	"POST" + acme + `tree/pushes {"force": true, "manifest": ` + describedManifest + "}", "GET" + acme + "tree/pushes",
	"POST" + acme + `tree/rollback {"number": 0}`, "POST" + acme + "tree/prune",
	`POST /v1/tenants {"name": "initech", "settings": ""}`, "GET /v1/tenants", "GET /v1/tenants/acme",
	`PUT /v1/tenants/initech?dry_run {"settings": "auto_accept = true"}`, `PUT /v1/tenants/initech {"settings": "auto_accept = true"}`,
	`PATCH /v1/tenants/initech/limits {"max_minions": 5}`, "GET /v1/usage?step=hour", "POST" + acme + "backup", "POST" + acme + "export",
	"POST /v1/tenants/initech/suspend", "POST /v1/tenants/initech/resume", "DELETE /v1/tenants/initech",
	`POST /v1/operators/bob {"password": "` + password + `"}`, `PATCH /v1/operators/bob {"password": "` + password + `2"}`,
	"GET /v1/operators", "DELETE /v1/operators/bob", "GET /v1/audit",
	"POST" + acme + "link", `POST /v1/welcome {"tenant": "acme", "secret": "LINK", "username": "first", "password": "` + password + `"}`,
	"GET /v1/sso", `POST /v1/sso/begin {"tenant": "_operators"}`, `POST /v1/sso/finish {"secret": "SECRET", "answer": "ANSWER"}`, "GET /v1/operators",
	"POST" + acme + `user-tokens {"name": "ci", "rights": ["@tree"], "ttl": 600}`, "GET" + acme + "user-tokens", "DELETE" + acme + "user-tokens/ci",
	`POST /v1/operator-tokens {"name": "ci", "ttl": 600}`, "GET /v1/operator-tokens", "DELETE /v1/operator-tokens/ci",
	`POST /v1/login {"username": "root", "password": "` + password + `"}`, "POST /v1/logout",
}

// A describedAPI checks requests and replies against the description that the master serves, with another's validator.
type describedAPI struct {
	*fixture
	provider *openid.Provider
	token    string
	doc      *openapi3.T
	routes   *http.ServeMux
	last     map[string]string // the fields of replies that later requests name
}

func newDescribedAPI(t *testing.T) *describedAPI {
	provider := openid.Start(t)
	d := &describedAPI{provider: provider, fixture: newFixture(t, oidcTable(provider), `reactor = [{ deploy = ["salt://ping.sls"] }]`), routes: http.NewServeMux(), last: map[string]string{}}
	lab.WriteTree(t, d.dir, map[string]string{"salt/ping.sls": "ping:\n  local.test.ping:\n    - tgt: {{ data['id'] }}\n"})
	provider.Allow(d.url + client.SSOPath + client.Operators)
	provider.PutUser("s1", "ann", "admins")
	d.addUser(store.Host, "root", `[]`)
	d.token = d.want(http.StatusOK, "", "POST /login", credentials("root", password)).header.Get(client.TokenHeader)
	var err error
	d.doc, err = openapi3.NewLoader().LoadFromData([]byte(d.want(http.StatusOK, "", "GET /v1/openapi.json", "").body))
	d.check(err)
	d.check(d.doc.Validate(t.Context()))
	for _, schema := range d.doc.Components.Schemas { // so that a field which the description lacks is a fault
		schema.Value.AdditionalProperties.Has = new(false)
	}
	for path, item := range d.doc.Paths.Map() {
		for method := range item.Operations() {
			d.routes.Handle(method+" "+path, http.NotFoundHandler())
		}
	}
	return d
}

// try makes a request, and returns the route that has served it.
func (d *describedAPI) try(request string, status func(int) bool) (pattern string) {
	if strings.Contains(request, "ANSWER") {
		request = strings.NewReplacer("SECRET", d.last["secret"], "ANSWER", d.provider.SignIn(d.last["url"], "ann")).Replace(request)
	}
	parts := append(strings.SplitN(strings.NewReplacer("JID", d.last["jid"], "TOKEN", d.last["id"], "LINK", path.Base(d.last["url"])).Replace(request), " ", 3), "")
	ctx, cancel := context.WithCancel(d.t.Context())
	defer cancel()
	response := d.open(ctx, d.token, parts[0]+" "+parts[1], parts[2], "Content-Type", client.JSONType)
	defer response.Body.Close()
	_, pattern = d.routes.Handler(response.Request)
	operation := d.doc.Paths.Value(strings.Fields(pattern)[1]).GetOperation(parts[0])
	if parts[2] != "" {
		d.fit(request+": the body", operation.RequestBody.Value.Content[client.JSONType], parts[2])
	}
	described := operation.Responses.Value(strconv.Itoa(response.StatusCode))
	if response.StatusCode >= http.StatusBadRequest {
		described = operation.Responses.Default()
	}
	if described == nil || !status(response.StatusCode) {
		d.t.Errorf("%s gives the status %d", request, response.StatusCode)
		return pattern
	}
	if kind := response.Header.Get("Content-Type"); kind == route.DownloadType && described.Value.Content[kind] != nil {
		return pattern
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, route.MaxBody)
	for lines.Scan() {
		d.fit(request, described.Value.Content[response.Header.Get("Content-Type")], lines.Text())
		if strings.HasSuffix(request, "events") && lines.Text() == "{}" {
			d.try("POST"+acme+`jobs {"tgt": "web01", "fun": "test.ping"}`, status)
		} else if strings.HasSuffix(request, "events") {
			break
		}
	}
	return pattern
}

func (d *describedAPI) fit(what string, content *openapi3.MediaType, text string) {
	var v any
	d.check(json.Unmarshal([]byte(text), &v))
	if content == nil {
		d.t.Errorf("%s: the description has no such content: %.200s", what, text)
	} else if err := content.Schema.Value.VisitJSON(v); err != nil {
		d.t.Errorf("%s: %.1000s does not fit: %.1000v", what, text, err)
	}
	if list, _ := v.([]any); len(list) > 0 {
		v = list[0]
	}
	fields, _ := v.(map[string]any)
	for _, name := range []string{"jid", "id", "url", "secret"} {
		if text, ok := fields[name].(string); ok {
			d.last[name] = text
		}
	}
}

func TestRepliesFitTheOpenAPIDescription(t *testing.T) {
	d := newDescribedAPI(t)
	d.minion("web01")
	d.minion("db01")
	d.key("new", store.Pending)
	d.try("GET"+acme+"jobs/1", func(status int) bool { return status == http.StatusNotFound })
	tried := map[string]bool{}
	succeeds := func(status int) bool { return status < http.StatusMultipleChoices }
	d.whileRootIsEmpty(func() { tried[d.try("POST"+acme+`tree/allow-empty {"name": "salt"}`, succeeds)] = true })
	for _, request := range describedRequests {
		tried[d.try(request, succeeds)] = true
	}
	for _, r := range console.Routes() {
		tried[r.Pattern] = true
	}
	for _, r := range api.Routes() {
		if strings.Contains(r.Pattern, " /v1/") && !tried[r.Pattern] {
			t.Errorf("add a request for %s to describedRequests", r.Pattern)
		}
	}
}

// whileRootIsEmpty takes the files out of acme's file root, and puts them back once excuse has had that accepted.
func (d *describedAPI) whileRootIsEmpty(excuse func()) {
	root, away := filepath.Join(d.dir, "salt"), filepath.Join(d.dir, "away")
	fails := func() bool { return len(d.acme.Setup.CheckSources()) > 0 }
	lab.Eventually(d.t, "the roots to be read", func() bool { return !fails() })
	d.check(os.Rename(root, away))
	d.check(os.Mkdir(root, 0o700))
	lab.Eventually(d.t, "the empty root to fail", func() bool {
		return slices.ContainsFunc(d.acme.Setup.CheckSources(), func(f tenant.SourceFault) bool { return strings.Contains(f.Cause, "is empty") })
	})
	excuse()
	d.check(os.Remove(root))
	d.check(os.Rename(away, root))
	lab.Eventually(d.t, "the files to be back", func() bool {
		files, err := d.acme.Files.Snapshot()
		return err == nil && len(files.Env("base").Paths()) > 0
	})
}
