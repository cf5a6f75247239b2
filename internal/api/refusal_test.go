package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

func TestReplacingAKeyNeedsTheRightToDeleteIt(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	_, other := lab.KeyPair(t)
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutDeniedKey("web01", other) }))
	const force = `{client: wheel, fun: key.gen_accept, id_: web01, force: true}`
	maker := f.user("maker", `[{'@wheel': ['key.(gen_accept|accept.*|reject)', {key.delete: {args: ['db.*']}}]}]`)
	before, err := f.acme.Rows.Minion(t.Context(), "web01")
	f.check(err)
	f.refused(maker, force,
		`{client: wheel, fun: key.accept, match: web01, include_denied: true}`,
		`{client: wheel, fun: key.reject, match: web01, include_denied: true}`,
		`{client: wheel, fun: key.accept_dict, match: {minions_denied: [web01]}, include_denied: true}`,
	)
	f.want(http.StatusUnauthorized, maker.Token, "POST /keys", `{mid: web01, force: true}`)
	f.want(http.StatusForbidden, maker.Token, "POST /v1/tenants/-/keys/accept", `[{"id": "web01", "state": "denied"}]`)
	if after, err := f.acme.Rows.Minion(t.Context(), "web01"); after.PublicKey != before.PublicKey || after.State != store.Accepted {
		t.Errorf("the key has become %v (%v)", after, err)
	}
	f.want(http.StatusOK, maker.Token, "POST /keys", `{mid: web02, force: true}`)
	f.wantText("with the right", value.Str(f.low(f.user("owner", `['@key']`), force)), "PRIVATE KEY", true)
}

func TestAHooksEventNamesItsSenderAndASuspendedTenantHasNoHooks(t *testing.T) {
	f := newFixture(t, "webhook_disable_auth = true", `webhook_secret = "shared"`)
	admin := f.user("admin", `['@admin']`).Token
	events := f.open(t.Context(), admin, "GET /v1/tenants/-/events", "")
	defer events.Body.Close()
	f.want(http.StatusOK, f.user("ci", `['@hooks']`).Token, "POST /hook/a", `{user: root}`)
	f.want(http.StatusOK, "", "POST /hook/b", "", gitLabHeader, "shared")
	senders := []any{}
	for decoder := json.NewDecoder(events.Body); len(senders) < 2; {
		var event struct{ Data struct{ User string } }
		f.check(decoder.Decode(&event))
		if event.Data.User != "" {
			senders = append(senders, event.Data.User)
		}
	}
	f.wantValue("the senders", senders, `[acme/ci, 'hook:signed']`)

	for _, status := range []int{http.StatusOK, http.StatusUnauthorized} {
		f.want(status, "", "POST /hook/git", "", gitLabHeader, "shared")
		f.want(status, "", "POST /hook/git", "", "Host", "globex.test")
		for _, tenant := range []string{"acme", "globex"} {
			f.check(f.operator("").Call(t.Context(), "POST", "/v1/tenants/"+tenant+"/suspend", nil, nil))
		}
	}
	f.wantText("its own user", f.want(http.StatusUnauthorized, admin, "GET /v1/tenants/-/keys", "").body, "suspended", true)
	f.wantText("a stranger", f.want(http.StatusUnauthorized, "", "POST /hook/git", "").body, "suspended", false)
}

func TestAFailedFetchReachesTheUserWithItsCause(t *testing.T) {
	host := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(host.Close)
	f := newFixture(t, "webhook_disable_auth = true", fmt.Sprintf("gitfs_remotes = [%q]", host.URL+"/gone.git"))
	token := f.user("admin", `['@admin']`).Token
	for line, body := range map[string]string{
		"POST /hook/git": "", "POST /v1/tenants/-/runners/fileserver.update": "", "POST /": `{client: runner, fun: git_pillar.update}`,
		"POST /v1/tenants/-/runners/fileserver.file_list": "", "POST /v1/tenants/-/runners/fileserver.envs": "",
	} {
		told := f.want(http.StatusBadGateway, token, line, body).body
		f.wantText(line, told, "repository not found", true)
		f.wantText(line, told, f.dir, false)
	}
	diagnosis := f.want(http.StatusOK, token, "GET /v1/tenants/-/diagnose/web01", "").body
	f.wantText("diagnose", diagnosis, "repository not found", true)
	f.wantText("diagnose", diagnosis, f.dir, false)
	f.wantText("an anonymous hook", f.want(http.StatusBadGateway, "", "POST /hook/git", "").body, "gone.git", false)
}

func TestReadsAndLogoutsAreAudited(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `['@admin']`)
	f.want(http.StatusOK, admin.Token, "GET /v1/tenants/-/pillar/db01", "")
	f.want(http.StatusOK, admin.Token, "GET /v1/tenants/-/minions/db02/pillar", "")
	f.low(admin, `{client: runner, fun: pillar.show_pillar, minion: db03}`)
	f.low(admin, `{client: wheel, fun: key.list_all}`)
	f.check(admin.Logout(t.Context()))
	var records []client.AuditRecord
	f.check(f.operator("acme").Call(t.Context(), "GET", "audit?actor=admin", nil, &records))
	got := []any{}
	for _, r := range slices.Backward(records) {
		got = append(got, r.Action+" "+r.Subject)
	}
	f.wantValue("the audit log", got, `[user.login admin, pillar.read db01, pillar.read db02, runner.call pillar.show_pillar, pillar.read db03,
  wheel.call key.list_all, user.logout admin]`)
}

func TestATenantsRootIsNotTheHosts(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.addUser(store.Host, "root", `[]`)
	hosts := &client.Client{Token: f.want(http.StatusOK, "", "POST /login", credentials("root", password)).header.Get(client.TokenHeader)}
	tenants := f.user("root", `[test.*]`)
	f.low(hosts, `{client: local, tgt: web01, fun: test.true}`)
	f.low(tenants, `{client: local, tgt: web01, fun: test.ping}`)
	f.wantValue("its own jobs", pluck(f.read(tenants, "reports").List("jobs"), "fun"), `[test.ping]`)
	f.wantValue("the jobs' users", pluck(f.low(hosts, `{client: runner, fun: jobs.list_jobs_filter, count: 9}`).([]any), "User"), `[root, acme/root]`)
	var records []client.AuditRecord
	f.check(f.operator("acme").Call(t.Context(), "GET", "audit?action=job", nil, &records))
	if len(records) != 2 || records[0].Actor != "acme/root" || records[1].Actor != "root" {
		t.Errorf("the audit log has %v", records)
	}
}

func TestALoginNeverTriesAnotherTenantsUser(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("globex", "ann", `[]`)
	for _, tried := range []string{password, "wrong"} {
		f.want(http.StatusUnauthorized, "", "POST /login", credentials("ann", tried))
	}
	if records, err := f.master.Store().Tenant("globex").Audit(t.Context(), store.AuditFilter{Limit: 9}); len(records) > 0 || err != nil {
		t.Errorf("globex's audit log has %v (%v)", records, err)
	}
	f.want(http.StatusOK, "", "POST /login", credentials("globex/ann", password))
	f.want(http.StatusOK, "", "POST /login", credentials("ann", password), "Host", "globex.test")

	cfg := f.configure("", "")
	cfg.Tenants["acme"].Default = false
	f.check(f.master.Reload(cfg))
	f.wantText("with no tenant", f.want(http.StatusUnauthorized, "", "POST /login", credentials("ann", password)).body, "TENANT/NAME", true)
}

func TestAQuotaReachesTheUserByItsName(t *testing.T) {
	f := newFixture(t, "", "max_minions = 1\nmax_stored_bytes = 1000")
	f.key("web01", store.Accepted)
	f.key("web02", store.Pending)
	token := f.user("admin", `['@admin']`).Token
	for line, body := range map[string]string{
		"POST /v1/tenants/-/keys/accept": `[{"id": "web02", "state": "pending"}]`,
		"POST /":                         `{client: wheel, fun: key.accept, match: web02}`,
		"POST /keys":                     `{mid: web03}`,
	} {
		f.wantText(line, f.want(http.StatusConflict, token, line, body).body, "max_minions", true)
	}
	f.wantText("the keys", f.want(http.StatusOK, token, "GET /keys", "").body, "web03", false)

	f.acme.Quota.Stored.Store(1001)
	for _, line := range []string{"POST /", "POST /v1/tenants/-/jobs"} {
		f.wantText(line, f.want(http.StatusConflict, token, line, pingJob).body, "max_stored_bytes", true)
	}
}
