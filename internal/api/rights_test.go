package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"strait/internal/api"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/minion/channel"
	"strait/internal/store"
	"strait/internal/value"
)

// CVE-2022-22941: rights are checked against the resolved minions.
func TestJobsNeedEveryFunctionOnEveryMinion(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("db01")
	oncall := f.user("oncall", `[{'web*': [test.ping, {test.echo: {args: [hi]}}]}, {'db*': [test.ping]}]`)

	f.wantLow(oncall, `{client: local, tgt: '*', fun: test.ping}`, `{web01: true, db01: true}`)
	f.wantLow(oncall, `{client: local, tgt: 'w.*', tgt_type: pcre, fun: [test.ping, test.echo], arg: [[], [hi]]}`, `{web01: {test.ping: true, test.echo: hi}}`)
	f.wantLow(oncall, `{client: local, tgt: 'none*', fun: test.ping}`, `{}`)
	f.refused(oncall,
		`{client: local, tgt: '*', fun: test.echo, arg: [hi]}`,
		`{client: local, tgt: 'web* or db01', tgt_type: compound, fun: test.echo, arg: [hi]}`,
		`{client: local_async, tgt: [web01, db01], tgt_type: list, fun: test.echo, arg: [hi]}`,
		`{client: local_batch, tgt: '*', fun: test.echo, arg: [hi]}`,
		`{client: local_subset, tgt: '*', fun: test.echo, arg: [hi], subset: 1}`,
		`{client: local, tgt: web01, fun: test.echo, arg: [bye]}`,
		`{client: local, tgt: web01, fun: test.echo, arg: [hi], kwarg: {text: bye}}`,
		`{client: local, tgt: web01, fun: [test.ping, cmd.run], arg: [[], [id]]}`,
		`{client: local, tgt: 'none*', fun: cmd.run}`,
		`{client: local, tgt: web01, fun: test.ping, module_executors: [sudo]}`,
		`{client: runner, fun: manage.up}`,
		`{client: wheel, fun: key.list_all}`,
	)
	if echoes, programs := f.jobCount("test.echo"), f.jobCount("cmd.run"); echoes != 1 || programs != 0 {
		t.Errorf("%d echoes and %d programs were published", echoes, programs)
	}
	if records, err := f.acme.Rows.Audit(t.Context(), store.AuditFilter{Actor: "oncall", Refusals: true, Limit: 99}); len(records) != 12 {
		t.Errorf("the audit log has %d refusals (%v)", len(records), err)
	}
}

func TestScopesRestOnTrustedFacts(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("liar")
	f.check(f.acme.Trust.Set(t.Context(), "test", "web01", value.MapOf("stage", "prod")))
	oncall := f.user("oncall", `[{'G@stage:prod': [test.ping]}]`)
	f.wantLow(oncall, `{client: local, tgt: web01, fun: test.ping}`, `{web01: true}`)
	f.refused(oncall, `{client: local, tgt: liar, fun: test.ping}`)

	for _, target := range []string{"G@os:Debian", "S@10.0.0.0/8", "web* and I@a:b", "N@unknown"} {
		err := f.operator("acme").Call(t.Context(), "PATCH", "users/oncall", value.MapOf("rights", []any{value.MapOf(target, ".*")}), nil)
		if err == nil || !strings.Contains(err.Error(), "cannot give rights") {
			t.Errorf("a right over %s: %v", target, err)
		}
	}
	// Once the grain is only a claim again, the right over it is void.
	cfg := f.configure("", "")
	cfg.Tenants["acme"].TrustedGrains = nil
	f.check(f.master.Reload(cfg))
	f.refused(oncall, `{client: local, tgt: liar, fun: test.ping}`)
}

func TestPillarNeedsItsOwnRight(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("db01")
	const show = `{client: runner, fun: pillar.show_pillar, minion: db01}`
	runner, reader, web := f.user("a", `[test.ping, '@runner']`), f.user("b", `[test.ping, '@pillar']`), f.user("c", `[{'web*': ['@pillar']}]`)
	f.wantLow(reader, show, `{secret: swordfish}`)
	f.wantLow(web, `{client: runner, fun: pillar.show_pillar, arg: [web01]}`, `{}`)
	f.refused(runner, show, `{client: runner, fun: pillar.show_top}`)
	f.refused(web, show, `{client: runner, fun: pillar.show_pillar, arg: [web01, id=db01]}`)

	const guess = `{client: local, tgt: 'secret:sw*', tgt_type: pillar, fun: test.ping}`
	f.wantLow(reader, guess, `{db01: true}`)
	f.wantLow(runner, guess, `{}`)
	f.wantLow(runner, `{client: local, tgt: 'J@secret:sw.*', tgt_type: compound, fun: test.ping}`, `{}`)
	f.wantLow(runner, `{client: local, tgt: 'secret:swordfish', tgt_type: pillar, fun: test.ping}`, `{db01: true}`)
}

func TestRightsNarrowJobs(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("db01")
	admin, oncall, watcher := f.user("admin", `['@admin']`), f.user("oncall", `[{'web*': ['test.*']}, '@runner']`), f.user("watcher", `['@jobs']`)
	run := func(fun string) string {
		returns := f.low(admin, `{client: local, tgt: 'web01,db01', tgt_type: list, full_return: true, fun: `+fun+`}`)
		return returns.(*value.Map).Map("db01").Text("jid")
	}
	ping, items := run("test.ping"), run("pillar.items")
	lookUp := func(jid string) string { return `{client: runner, fun: jobs.lookup_jid, jid: '` + jid + `'}` }

	f.wantLow(admin, lookUp(items), `{web01: {}, db01: {secret: swordfish}}`)
	f.wantLow(watcher, lookUp(ping), `{web01: true, db01: true}`)
	f.wantLow(watcher, lookUp(items), `{}`)
	f.wantLow(oncall, lookUp(ping), `{web01: true}`)
	f.wantLow(oncall, lookUp(items), `{}`)
	f.wantLow(oncall, `{client: runner, fun: jobs.status, jid: '`+ping+`'}`, `{web01: returned}`)
	f.wantLow(oncall, `{client: runner, fun: manage.up}`, `[web01]`)
	f.want(http.StatusNotFound, oncall.Token, "GET /v1/tenants/acme/jobs/"+items, "")
	for _, path := range []string{"/jobs", "/jobs/" + ping, "/v1/tenants/-/jobs", "/v1/tenants/-/jobs/" + ping} {
		if body := f.want(http.StatusOK, oncall.Token, "GET "+path, "").body; !strings.Contains(body, ping) || strings.Contains(body, "db01") || strings.Contains(body, items) {
			t.Errorf("%s shows %s", path, body)
		}
	}
	if grains := f.low(oncall, `{client: runner, fun: cache.grains, tgt: '*'}`).(*value.Map); grains.Len() != 1 || !grains.Has("web01") {
		t.Errorf("cache.grains shows %v", grains.Keys())
	}
}

// CVE-2026-41865: any token could read the whole event bus.
func TestRightsNarrowEvents(t *testing.T) {
	f := newFixture(t, "", "")
	web, db := f.minion("web01"), f.minion("db01")
	admin := f.user("admin", `['@admin']`)
	listen := func(c *client.Client) func() string {
		response := f.open(t.Context(), c.Token, "GET /events", "")
		t.Cleanup(func() { response.Body.Close() })
		return func() (seen string) {
			for lines := bufio.NewScanner(response.Body); lines.Scan() && lines.Text() != "tag: the/end"; {
				seen += lines.Text() + "\n"
			}
			return seen
		}
	}
	all, oncall := listen(admin), listen(f.user("oncall", `[{'web*': [test.ping]}, '@events']`))
	leaver := f.user("leaver", `['@admin']`)
	left := listen(leaver)
	f.check(leaver.Logout(t.Context()))

	f.low(admin, `{client: local, tgt: '*', fun: test.ping}`)
	f.low(admin, `{client: local, tgt: web01, fun: test.echo, arg: [private]}`)
	f.low(admin, `{client: runner, fun: pillar.show_pillar, minion: db01}`)
	f.key("new01", store.Pending)
	f.low(admin, `{client: wheel, fun: key.accept, match: new01}`)
	f.want(http.StatusOK, admin.Token, "POST /hook/deploy", `{a: 1}`)
	for _, event := range []struct {
		from *channel.Client
		tag  string
	}{{db, "from/db"}, {web, "from/web"}, {web, "the/end"}} {
		_, err := event.from.Request(t.Context(), value.MapOf("cmd", "_minion_event", "tag", event.tag, "data", &value.Map{}))
		f.check(err)
	}

	everything, narrowed := all(), oncall()
	for text, bobToo := range map[string]bool{
		"/new\n": true, "/ret/web01\n": true, "from/web": true, `"fun":"test.ping"`: true,
		"db01": false, "private": false, "salt/run/": false, "salt/key": false, "salt/wheel/": false, "hook/deploy": false,
	} {
		if !strings.Contains(everything, text) || strings.Contains(narrowed, text) != bobToo {
			t.Errorf("%q: the admin saw\n%s\nand oncall saw\n%s", text, everything, narrowed)
		}
	}
	if strings.Contains(everything, "swordfish") || strings.Contains(everything, admin.Token) {
		t.Errorf("a secret is among the events:\n%s", everything)
	}
	if seen := left(); strings.Contains(seen, "test.ping") {
		t.Errorf("after the logout came %s", seen)
	}
}

func TestRulesAboutKeysHoldForEachID(t *testing.T) {
	f := newFixture(t, "", "")
	for _, id := range []string{"web01", "web02", "web03", "db01"} {
		f.key(id, store.Pending)
	}
	oncall := f.user("oncall", `[{'@wheel': [{key.accept: {args: ['web.*']}}]}]`)
	f.refused(oncall,
		`{client: wheel, fun: key.accept, match: 'web01,db01'}`,
		`{client: wheel, fun: key.accept, match: '*'}`,
		`{client: wheel, fun: key.accept, match: web01, include_denied: true}`,
		`{client: wheel, fun: key.accept_dict, match: {minions_pre: [db01]}}`,
		`{client: wheel, fun: key.delete, match: web01}`,
	)
	f.want(http.StatusForbidden, oncall.Token, "POST /v1/tenants/-/keys/accept", `[{"id": "db01", "state": "pending"}]`)
	f.want(http.StatusOK, oncall.Token, "POST /v1/tenants/-/keys/accept", `[{"id": "web02", "state": "pending"}]`)
	f.want(http.StatusOK, oncall.Token, "POST /v1/tenants/-/keys/accept", `[{"id": "web03", "state": "pending", "fingerprint": "00"}]`)
	f.low(oncall, `{client: wheel, fun: key.accept, match: web01}`)
	keys := f.low(f.user("admin", `['@key']`), `{client: wheel, fun: key.glob_match, match: '*'}`).(*value.Map)
	f.wantValue("the keys", keys.Map("data").Get("return"), `{minions_pre: [db01, web03], minions: [web01, web02]}`)
}

// CVE-2026-47805, -47808 and -47824: paths in the arguments of runners and of the wheel.
func TestNoArgumentNamesAFile(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `['@admin']`)
	f.wantLow(admin, `{client: runner, fun: fileserver.file_list}`, `[motd]`)
	f.wantLow(admin, `{client: runner, fun: fileserver.file_list, saltenv: ../pillar}`, `[]`)
	f.wantLow(admin, `{client: runner, fun: jobs.lookup_jid, jid: ../../master.toml}`, `{}`)
	for _, command := range []string{
		`{client: wheel, fun: file_roots.read, path: master.toml}`,
		`{client: wheel, fun: config.apply, key: a, value: b}`,
		`{client: wheel, fun: key.gen_accept, id_: ../x}`,
		`{client: runner, fun: salt.cmd, arg: [cmd.run, id]}`,
		`{client: runner, fun: pillar.show_pillar, minion: ../x}`,
		`{client: ssh, tgt: '*', fun: test.ping}`,
	} {
		f.want(http.StatusBadRequest, admin.Token, "POST /", command)
	}
}

var pathPart = regexp.MustCompile(`\{[^}]*\}`)

func TestEveryRouteIsClosed(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `['@admin']`)
	for _, r := range api.Routes() {
		if r.Access == route.Open {
			continue
		}
		at := func(tenant string) string {
			return pathPart.ReplaceAllString(strings.NewReplacer("{tenant}", tenant, "{$}", "").Replace(r.Pattern), "x")
		}
		f.want(http.StatusUnauthorized, "", at("acme"), "")
		f.want(http.StatusUnauthorized, strings.Repeat("0", 64), at("acme"), "")
		switch {
		case strings.Contains(r.Pattern, "{tenant}"):
			if known, unknown := f.want(http.StatusForbidden, admin.Token, at("globex"), ""), f.want(http.StatusForbidden, admin.Token, at("globez"), ""); known.body != unknown.body {
				t.Errorf("%s tells that globex exists: %s", r.Pattern, unknown.body)
			}
		case r.Access == route.Host:
			f.want(http.StatusForbidden, admin.Token, at(""), "")
		case !strings.Contains(r.Pattern, " /v1/") && !strings.Contains(r.Pattern, "logout"):
			f.want(http.StatusUnauthorized, admin.Token, at(""), "{}", client.TenantHeader, "globex")
		}
	}
	inGlobex := fmt.Sprintf(`{client: wheel, fun: key.list_all, tenant: globex, token: '%s'}`, admin.Token)
	for _, line := range []string{"POST /", "POST /run", "POST /minions", "POST /keys", "POST /hook?tenant=globex"} {
		f.want(http.StatusUnauthorized, admin.Token, line, inGlobex)
	}
	if refusal, _ := errors.AsType[*client.Error](admin.Call(t.Context(), "GET", "/v1/tenants/%20/keys", nil, nil)); refusal == nil {
		t.Error("a blank tenant was served")
	}
}
