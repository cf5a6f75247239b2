package api_test

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/value"
)

// request sends a minion's load, which is given in YAML.
func (f *fixture) request(minion *channel.Client, load string) {
	f.t.Helper()
	_, err := minion.Request(f.t.Context(), f.yaml(load).(*value.Map))
	f.check(err)
}

func (f *fixture) claimRole(minion *channel.Client, role string) {
	f.t.Helper()
	_, err := minion.Pillar(f.t.Context(), value.MapOf("grains", value.MapOf("role", role)))
	f.check(err)
}

// minionWithData has sent its grains, with a role, and has two entries in the mine.
func (f *fixture) minionWithData(id, role string) *channel.Client {
	f.t.Helper()
	minion := f.minion(id)
	f.claimRole(minion, role)
	f.request(minion, `{cmd: _mine, data: {address: `+id+`.test, key: mined-secret}}`)
	return minion
}

// nextEvent returns the line of data of the next event whose tag starts so.
func (f *fixture) nextEvent(events *bufio.Scanner, tag string) string {
	f.t.Helper()
	for events.Scan() {
		if strings.HasPrefix(events.Text(), "tag: "+tag) && events.Scan() {
			return events.Text()
		}
	}
	f.t.Fatalf("the events ended before %s: %v", tag, events.Err())
	return ""
}

func (f *fixture) followEvents(c *client.Client) *bufio.Scanner {
	response := f.open(f.t.Context(), c.Token, "GET /events/", "")
	f.t.Cleanup(func() { response.Body.Close() })
	return bufio.NewScanner(response.Body)
}

func TestCachedPillarAndMineKeepToTheCallersRights(t *testing.T) {
	f := newFixture(t, "", "")
	f.minionWithData("db01", "db")
	f.minionWithData("web01", "web")
	f.key("db02", "accepted")
	admin := f.user("admin", `['@admin']`)
	events := f.followEvents(admin)
	const pillars, mine = `{client: runner, fun: cache.pillar}`, `{client: runner, fun: cache.mine, tgt: '*1'}`

	f.wantLow(admin, pillars, `{db01: {secret: swordfish}, db02: {}, web01: {}}`)
	f.wantLow(admin, mine, `{db01: {address: db01.test, key: mined-secret}, web01: {address: web01.test, key: mined-secret}}`)
	for range 4 { // the start and the end of each call
		event := f.nextEvent(events, "salt/run/")
		f.wantText("an event", event, "swordfish", false)
		f.wantText("an event", event, "mined-secret", false)
	}
	f.wantText("the audit log", f.want(http.StatusOK, admin.Token, "GET /v1/tenants/-/audit?action=pillar.read", "").body, "of 3 minions", true)

	f.refused(f.user("plain", `['.*', '@runner']`), pillars)
	web := f.user("web", `[{'web*': [test.ping, '@pillar']}, '@runner']`)
	f.wantLow(web, pillars, `{web01: {}}`)
	f.wantLow(web, mine, `{web01: {address: web01.test, key: mined-secret}}`)
	f.wantLow(f.user("wide", `[test.ping, {'web*': ['@pillar']}, '@runner']`), pillars, `{web01: {}}`)

	lab.WriteTree(t, f.dir, map[string]string{"pillar/db.sls": "{{ 1 / 0 }}"})
	lab.Eventually(t, "the broken pillar", func() bool { return f.low(admin, pillars).(*value.Map).Map("db01").Has("_errors") })
}

func TestClearingTheCache(t *testing.T) {
	f := newFixture(t, "", "")
	db := f.minionWithData("db01", "db")
	f.minionWithData("web01", "web")
	admin := f.user("admin", `['@admin']`)
	const mine, notDB = `{client: runner, fun: cache.mine}`, `{client: local, tgt: 'not G@role:db', tgt_type: compound, fun: test.ping}`

	f.wantLow(admin, `{client: runner, fun: cache.clear_all}`, `false`)
	f.wantLow(admin, `{client: runner, fun: cache.clear_mine_func, tgt: '*'}`, `false`)
	f.wantLow(admin, `{client: runner, fun: cache.clear_mine_func, tgt: 'db*', clear_mine_func_flag: key}`, `true`)
	f.wantLow(admin, mine, `{db01: {address: db01.test}, web01: {address: web01.test, key: mined-secret}}`)
	f.wantLow(f.user("web", `[{'web*': [test.ping]}, '@cache']`), `{client: runner, fun: cache.clear_mine, tgt: '*'}`, `true`)
	f.wantLow(admin, mine, `{db01: {address: db01.test}, web01: {}}`)

	f.wantLow(admin, `{client: runner, fun: cache.clear_all, tgt: db01}`, `true`)
	f.wantLow(admin, mine, `{db01: {}, web01: {}}`)
	f.wantLow(admin, `{client: runner, fun: cache.grains, tgt: '*'}`, `{db01: {id: db01}, web01: {id: web01, role: web}}`)
	returns := f.low(admin, notDB).(*value.Map)
	f.wantValue("the other minion", returns.Get("web01"), `true`)
	f.wantText("a minion without grains", returns.Text("db01"), "its grains were cleared", true)

	f.claimRole(db, "db")
	f.wantLow(admin, notDB, `{web01: true}`)
}

func TestMineUpdateNeedsTheRightToItsJob(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	user := f.user("miner", `[{'web*': [{mine.update: {kwargs: {clear: null}}}]}, '@mine']`)
	f.refused(user, `{client: runner, fun: mine.update, tgt: web01, mine_functions: {cmd.run: [id]}}`)
	if returns := f.low(user, `{client: runner, fun: mine.update, tgt: web01, clear: true}`).(*value.Map); !returns.Has("web01") {
		t.Errorf("got %s", returns)
	}
	if n := f.jobCount("mine.update"); n != 1 {
		t.Errorf("%d jobs ran", n)
	}
}

func TestLastRunIsTheNewestJobThatMatches(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	admin := f.user("admin", `['@admin']`)
	for _, job := range []string{`arg: [first], metadata: {ticket: 1}`, `arg: [second], metadata: {ticket: 2}`} {
		f.low(admin, `{client: local, tgt: 'web*', fun: test.echo, `+job+`}`)
	}
	f.low(admin, `{client: local, tgt: web01, fun: test.ping}`)
	for search, want := range map[string]string{``: `true`, `function: 'test.e*'`: `second`, `target: 'web?'`: `second`, `metadata: {ticket: 1}`: `first`} {
		found := f.low(admin, `{client: runner, fun: jobs.last_run, `+search+`}`).(*value.Map)
		f.wantValue(search, found.Map(found.Keys()[0]).Map("Result").Map("web01").Get("return"), want)
	}
	f.wantLow(admin, `{client: runner, fun: jobs.last_run, function: cmd.run}`, `false`)
	f.wantLow(f.user("other", `[cmd.run, '@jobs']`), `{client: runner, fun: jobs.last_run}`, `false`)
	f.want(http.StatusBadRequest, admin.Token, "POST /", `{client: runner, fun: jobs.last_run, metadata: ticket}`)
}

func TestASentEventCannotPassForTheMastersOrAMinions(t *testing.T) {
	f := newFixture(t, "", `max_event_size = "1KiB"`)
	admin, user := f.user("admin", `['@admin']`), f.user("sender", `['@event']`)
	events := f.followEvents(admin)
	send := func(tag string) string { return `{client: runner, fun: event.send, arg: ['` + tag + `', {build: 7}]}` }

	f.refused(user, send("salt/auth"), send("/salt/key"), send("salt/minion/web01/start"), send("salt/job/1/ret/web01"), send("salt/netapi/hook/x"))
	for _, bad := range []string{
		send("strait/node/update_sources"), `{client: runner, fun: event.send, tag: "a\nb"}`, `{client: runner, fun: event.send, tag: a, data: text}`,
	} {
		f.want(http.StatusBadRequest, admin.Token, "POST /", bad)
	}
	f.want(http.StatusConflict, admin.Token, "POST /", `{client: runner, fun: event.send, tag: a, data: {a: `+strings.Repeat("x", 2000)+`}}`)

	f.wantLow(user, send("salt/deploy/done"), `true`)
	f.wantText("the event", f.nextEvent(events, "salt/deploy/done"), `"build":7`, true)
	f.wantLow(admin, send("salt/minion/web01/start"), `true`)
	f.nextEvent(events, "salt/minion/web01/start")
}

func TestFileserverRunners(t *testing.T) {
	f := newFixture(t, "", "")
	user := f.user("files", `['@fileserver']`)
	f.wantLow(user, `{client: runner, fun: fileserver.symlink_list}`, `{}`)
	f.check(os.Symlink("motd", filepath.Join(f.dir, "salt/issue")))
	f.wantLow(user, `{client: runner, fun: fileserver.clear_file_list_cache}`, `{roots: [base]}`)
	f.wantLow(user, `{client: runner, fun: fileserver.symlink_list}`, `{issue: motd}`) // with no wait
	f.wantLow(user, `{client: runner, fun: fileserver.symlink_list, saltenv: absent}`, `{}`)
	f.wantLow(user, `{client: runner, fun: fileserver.clear_file_list_cache, saltenv: dev}`, `{}`)
	f.wantLow(user, `{client: runner, fun: fileserver.clear_file_list_cache, backend: git}`, `{}`)
	f.wantLow(user, `{client: runner, fun: fileserver.clear_cache}`, `No cache was cleared`)
}

func TestConfigValuesGivesNoSecret(t *testing.T) {
	f := newFixture(t, "", `
		webhook_secret = "hook-swordfish"
		state_output = "mixed"
		nodegroups = { fronts = "web*" }
		ext_pillar = [{ cmd_json = "fetch --key swordfish" }]
		salt_options = { vault = { token = "swordfish" }, site = "swordfish", saltgui_preview_grains = ["os"] }`)
	answer := f.low(f.user("gui", `[{'@wheel': [config.values]}]`), `{client: wheel, fun: config.values}`).(*value.Map)
	f.wantValue("the options", answer.Map("data").Get("return"), `{
  nodegroups: {fronts: 'web*'}, reactor: [], state_output: mixed, state_verbose: true, timeout: 60.0, gather_job_timeout: 10.0,
  keep_jobs_seconds: 86400, order_masters: false, syndic_master: '', saltgui_preview_grains: [os]}`)
}

func TestAsyncCallsAreJobsThatKeepTheirSecrets(t *testing.T) {
	f := newFixture(t, "", "")
	f.minionWithData("db01", "db")
	f.key("new01", "pending")
	starter := f.user("starter", `[test.ping, '@runner', '@wheel', '@pillar']`)
	others := []*client.Client{f.user("watcher", `['@jobs', '@events']`), f.user("colleague", `['.*', '@runner', '@wheel']`)}
	for _, c := range []struct{ command, tag, has string }{
		{`{client: runner_async, fun: cache.pillar, tgt: db01}`, "salt/run/", "swordfish"},
		{`{client: wheel_async, fun: key.accept, match: new01}`, "salt/wheel/", `{"minions":["new01"]}`},
		{`{client: wheel_async, fun: key.gen}`, "salt/wheel/", "PRIVATE KEY"},
	} {
		f.refused(others[0], c.command)
		started := f.low(starter, c.command).(*value.Map)
		jid := started.Text("jid")
		f.wantValue(c.command, started, `{jid: '`+jid+`', tag: `+c.tag+jid+`}`)
		lab.Eventually(t, "the result of "+c.command, func() bool {
			return strings.Contains(f.want(http.StatusOK, starter.Token, "GET /jobs/"+jid+"/", "").body, c.has)
		})
		for _, other := range others {
			if c.has != `{"minions":["new01"]}` {
				f.wantText("another user's view", f.want(http.StatusOK, other.Token, "GET /jobs/"+jid, "").body, c.has, false)
			}
		}
	}
	for _, bad := range []string{`{client: runner_async, fun: no.such}`, `{client: wheel_async, fun: key.accept}`} {
		f.want(http.StatusBadRequest, starter.Token, "POST /", bad)
	}
}

func TestSyncRefusesModulesThatTheMasterWouldNotLoad(t *testing.T) {
	f := newFixture(t, "", "")
	user := f.user("sync", `['@saltutil']`)
	f.wantValue("the runners", f.low(user, `{client: runner, fun: saltutil.sync_all}`).(*value.Map).Get("runners"), `[]`)
	f.wantLow(user, `{client: runner, fun: saltutil.sync_pillar, saltenv: base}`, `[]`)
	for _, more := range []string{`saltenv: dev`, `saltenv: 'base,dev'`, `extmod_blacklist: {runners: [a]}`} {
		f.want(http.StatusBadRequest, user.Token, "POST /", `{client: runner, fun: saltutil.sync_all, `+more+`}`)
	}
}

func TestRunnersAboutSaltMastersFoldersNeverReachPython(t *testing.T) {
	f := newFixture(t, "", `python = "host"`)
	token := f.user("admin", `['@admin']`).Token
	for _, fun := range []string{"pki.status", "manage.key_regen"} {
		f.wantText(fun, f.want(http.StatusBadRequest, token, "POST /", `{client: runner, fun: `+fun+`}`).body, "salt-master's own folders", true)
	}
}
