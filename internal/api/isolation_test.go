package api_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/enrol"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/ops"
	"strait/internal/runner"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// isoMark is in all that globex has, and in no request.
const isoMark = "classified"

// An isoHost has two tenants. Globex has one of everything; acme has an administrator who knows their names.
type isoHost struct {
	t      *testing.T
	master *master.Server
	url    string
	names  map[string]string // of globex's things, by the wildcard that takes them
}

func (h *isoHost) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func newIsoHost(t *testing.T) *isoHost {
	h, ctx := &isoHost{t: t}, t.Context()
	const both = "trusted_grains = ['role']\ntimeout = '10ms'\ngather_job_timeout = '10ms'\n"
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
		"master.toml": "listen = [\"127.0.0.1:0\"]\ndata_dir = \"data\"\n" +
			"[api]\nlisten = '127.0.0.1:0'\n[tenant.acme]\nnames = ['acme.test']\n" + both,
		"srv/globex/pillar/top.sls":             "base: {'*': [" + isoMark + "]}",
		"srv/globex/pillar/" + isoMark + ".sls": "password: " + isoMark,
		"srv/globex/salt/" + isoMark + ".sls":   isoMark + ": test.nop",
	})
	cfg, err := master.LoadConfig(filepath.Join(dir, "master.toml"))
	h.check(err)
	h.master, err = master.Open(ctx, cfg, zap.NewNop())
	h.check(err)
	t.Cleanup(func() { h.check(h.master.Close()) })
	h.check(h.master.Listen())
	server, err := h.master.OpenAPI()
	h.check(err)
	t.Cleanup(func() { h.check(server.Close()) })
	h.check(server.Listen())
	h.url = "http://" + server.Addr().String()

	h.check(h.master.Registry().Hosting.Add(ctx, "test", "globex", "names = ['globex.test']\ndefault = true\n"+both+"# "+isoMark))
	added, err := h.master.Registry().Tenant("globex")
	h.check(err)
	globex, err := added.Acquire(ctx)
	h.check(err)
	_, pub := lab.KeyPair(t)
	secret, rights := value.MapOf("role", isoMark), wire.Marshal([]any{string(acl.Admin)})
	var serial int64
	h.check(globex.Rows.Ensure(ctx))
	h.check(globex.Rows.Update(ctx, func(tx *store.Tx) (err error) {
		for id, state := range map[string]store.KeyState{"db01": store.Accepted, isoMark + "01": store.Accepted, "new01": store.Pending} {
			h.check(tx.PutMinion(id, state, pub))
		}
		load := value.MapOf("fun", "test.echo", "arg", []any{isoMark}, "tgt", "db01", "tgt_type", "glob", "user", "boss")
		if serial, err = tx.AddJob(store.Job{Load: load}, []string{"db01"}, time.Time{}); err == nil {
			_, err = tx.PutResult(serial, "db01", wire.Marshal(value.MapOf("return", isoMark)), false)
		}
		h.check(tx.PutUser(isoMark, "", rights))
		return err
	}))
	h.check(globex.Trust.Set(ctx, isoMark, "db01", secret))
	_, err = globex.Enrol.CreateToken(ctx, isoMark, enrol.Token{Grains: secret, Uses: 1, Expires: time.Now().Add(time.Hour)})
	h.check(err)
	tokens, err := globex.Enrol.Tokens(ctx)
	h.check(err)
	for _, tenant := range []string{"acme", "globex"} {
		h.check(h.master.Store().Tenant(tenant).Update(ctx, func(tx *store.Tx) error { return tx.PutUser("boss", "", rights) }))
	}
	h.names = map[string]string{
		"minion": "db01", "id": "db01", "jid": jobs.JID(serial), "act": "delete", "tag...": "git", "name": "globex", "$": "",
		"tokens/id": tokens[0].ID, "users/name": "boss",
	}
	return h
}

// login gives the tenant's administrator a session. A request may have ended the last, or deleted the user.
func (h *isoHost) login(tenant string) string {
	token := rand.Text()
	h.check(h.master.Store().Tenant(tenant).Update(h.t.Context(), func(tx *store.Tx) error {
		if err := tx.PutUser("boss", "", wire.Marshal([]any{string(acl.Admin)})); err != nil {
			return err
		}
		return tx.AddSession("boss", hashToken(token), time.Now().Add(time.Hour))
	}))
	return token
}

var isoWildcard = regexp.MustCompile(`(\w*)/\{([^}]+)\}`)

// ask sends a route's request, with globex named wherever a tenant can be hinted at.
func (h *isoHost) ask(token, pattern, tenant string, body *value.Map) (status int, reply string) {
	method, path, _ := strings.Cut(pattern, " ")
	path = isoWildcard.ReplaceAllStringFunc(path, func(part string) string {
		match := isoWildcard.FindStringSubmatch(part)
		names := maps.Clone(h.names)
		names["tenant"], names["fun"] = tenant, cmp.Or(body.Text("fun"), "jobs.list_jobs")
		for _, key := range []string{match[1] + "/" + match[2], match[2]} {
			if name, known := names[key]; known {
				return match[1] + "/" + name
			}
		}
		return match[1] + "/db01"
	})
	timeout := lab.Timeout
	if strings.Contains(path, "/events") { // it never ends
		timeout = 200 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), timeout)
	defer cancel()
	if tenant != "acme" {
		path += "?tenant=globex"
	}
	request, err := http.NewRequestWithContext(ctx, method, h.url+path, strings.NewReader(string(value.JSON(body))))
	h.check(err)
	request.Host = "globex.test"
	request.Header.Set("Content-Type", client.JSONType)
	request.Header.Set(client.TokenHeader, token)
	if tenant != "acme" {
		request.Header.Set(client.TenantHeader, "globex")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil && timeout != lab.Timeout {
		return http.StatusRequestTimeout, ""
	}
	h.check(err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a stream is cut short
	return response.StatusCode, string(text)
}

// othersRows returns every row that is not acme's.
func (h *isoHost) othersRows() (dump []string) {
	db, err := sql.Open("sqlite", h.master.Config().DatabasePath())
	h.check(err)
	defer db.Close()
	query := func(query string) (all [][]any) {
		rows, err := db.QueryContext(h.t.Context(), query)
		h.check(err)
		defer rows.Close()
		columns, _ := rows.Columns()
		for rows.Next() {
			row, into := make([]any, len(columns)), make([]any, len(columns))
			for i := range row {
				into[i] = &row[i]
			}
			h.check(rows.Scan(into...))
			all = append(all, row)
		}
		h.check(rows.Err())
		return all
	}
	for _, table := range query(`SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND (c.name = 'tenant' OR t.name = 'tenants' AND c.name = 'name')`) {
		for _, row := range query(fmt.Sprintf(`SELECT * FROM %s WHERE %s <> 'acme'`, table...)) {
			dump = append(dump, fmt.Sprint(table[0], row))
		}
	}
	return dump
}

// bodies returns what to send to a route: for one that takes a function, a call of each that there is.
func (h *isoHost) bodies(pattern string) (bodies []*value.Map) {
	calls := func(table ops.Table, flat bool) {
		for _, name := range runner.Names(table) {
			usage, _, _ := strings.Cut(runner.Usage(name), "\n")
			args := &value.Map{}
			for param := range strings.FieldsSeq(usage) {
				param, _, _ = strings.Cut(param, "=")
				if v := map[string]any{"jid": h.names["jid"], "tgt": "*", "minion": "db01", "fun": "secret"}[param]; v != nil {
					args.Set(param, v)
				}
			}
			body := value.MapOf("fun", name, "kwarg", args, "match", "*")
			if flat {
				body.Set("client", string(table))
			}
			if !strings.HasPrefix(name, "key.gen") { // these take long, and name nothing that exists
				bodies = append(bodies, body)
			}
		}
	}
	switch {
	case strings.Contains(pattern, "{fun}"):
		calls(ops.Runner, false)
	case pattern == "POST /{$}":
		calls(ops.Runner, true)
		calls(ops.Wheel, true)
	case strings.HasPrefix(pattern, "GET "):
		return []*value.Map{{}}
	}
	return append(bodies, &value.Map{}, value.MapOf("role", "mine"), value.MapOf("client", "local", "tgt", "*", "fun", "test.ping"))
}

func TestNoRouteGivesATenantsUserAnythingOfAnothers(t *testing.T) {
	h := newIsoHost(t)
	// The same requests do find the mark when globex's own user makes them.
	found, own := 0, h.login("globex")
	for _, r := range api.Routes() {
		if strings.HasPrefix(r.Pattern, "GET ") {
			if _, reply := h.ask(own, r.Pattern, "globex", &value.Map{}); strings.Contains(reply, isoMark) {
				found++
			}
		}
	}
	if found < 10 {
		t.Fatalf("only %d routes show globex its own data, so the walk would prove little", found)
	}

	before := h.othersRows()
	for _, r := range api.Routes() {
		for _, tenant := range []string{"globex", client.ImpliedTenant, "acme"} {
			for _, body := range h.bodies(r.Pattern) {
				status, reply := h.ask(h.login("acme"), r.Pattern, tenant, body)
				if strings.Contains(reply, isoMark) {
					t.Errorf("%s for %s with %v gave %s", r.Pattern, tenant, body, reply)
				}
				barred := r.Access == route.Host || tenant == "globex" && strings.Contains(r.Pattern, "{tenant}")
				if barred && status != http.StatusForbidden {
					t.Errorf("%s for %s gave %d, not a refusal: %s", r.Pattern, tenant, status, reply)
				}
			}
		}
		if after := h.othersRows(); !slices.Equal(before, after) {
			t.Fatalf("%s changed rows that are not acme's:\n%q\n%q", r.Pattern, before, after)
		}
	}
}

func TestASuspendedTenantsUsersAreRefusedOnEveryRoute(t *testing.T) {
	h := newIsoHost(t)
	token, usage := h.login("globex"), "GET /v1/tenants/{tenant}/usage"
	h.check(h.master.Registry().Hosting.Suspend(t.Context(), "test", "globex"))
	for _, r := range api.Routes() {
		status, reply := h.ask(token, r.Pattern, "globex", &value.Map{})
		if r.Access != route.Open && status != http.StatusUnauthorized || strings.Contains(reply, isoMark) {
			t.Errorf("%s gave %d: %s", r.Pattern, status, reply)
		}
	}
	h.check(h.master.Registry().Hosting.Resume(t.Context(), "test", "globex"))
	if status, reply := h.ask(token, usage, "globex", &value.Map{}); !strings.Contains(reply, `"minions":2,"pending":1,"connected":0,"jobs":1`) {
		t.Errorf("after resuming: %d, %s", status, reply)
	}
}
