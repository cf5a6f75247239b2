package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// storeJob stores a job that has ended. Its minions' outcomes are ok, failed, or anything else for no return.
func (f *fixture) storeJob(load, outcomes string) {
	f.t.Helper()
	byMinion := f.yaml(outcomes).(*value.Map)
	f.check(f.acme.Rows.Update(f.t.Context(), func(tx *store.Tx) error {
		ids := field.Words(byMinion.Keys())
		serial, err := tx.AddJob(store.Job{Load: f.yaml(load).(*value.Map)}, ids, time.Time{})
		for _, id := range ids {
			if outcome := byMinion.Text(id); err == nil && (outcome == "ok" || outcome == "failed") {
				_, err = tx.PutResult(serial, id, wire.Marshal(value.MapOf("return", outcome)), outcome == "failed")
			}
		}
		return err
	}))
}

func TestJobsAreFiltered(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	f.key("db01", store.Accepted)
	f.storeJob(`{fun: state.apply, arg: [a], user: ann}`, `{web01: ok, db01: failed}`)
	f.storeJob(`{fun: state.sls, arg: [b], user: bob}`, `{web01: ok, db01: none}`)
	middle := url.QueryEscape(time.Now().In(time.FixedZone("", 2*3600)).Format(time.RFC3339Nano))
	f.storeJob(`{fun: test.echo, arg: [c], user: ann}`, `{db01: ok}`)
	f.storeJob(`{fun: [test.echo, state.sls], arg: [[d], [d]], user: bob}`, `{web01: failed}`)
	admin, watcher := f.user("admin", `['@admin']`), f.user("watcher", `[{'web*': ['.*']}, '@jobs']`)

	want := func(c *client.Client, query, letters string) {
		t.Helper()
		var inConsole, inAPI string
		for _, args := range pluck(f.read(c, "reports?"+query).List("jobs"), "args") {
			inConsole += strings.Trim(value.Str(args), `[]'" `)[:1]
		}
		for job, err := range c.Stream(t.Context(), "GET", "jobs?"+query, nil) {
			f.check(err)
			inAPI += value.Str(value.AsList(job.List("arg")[0])[0])
		}
		if inConsole != letters || inAPI != letters {
			t.Errorf("%q lists %q in the console and %q in the API, want %q", query, inConsole, inAPI, letters)
		}
	}
	for query, letters := range map[string]string{
		"": "dcba", "fun=state.sls": "db", "fun=state.*": "dba", "fun=*.echo": "dc", "fun=state": "", "user=ann": "ca", "user=an": "",
		"minion=db01": "cba", "minion=db": "", "outcome=failed": "da", "outcome=silent": "b", "outcome=succeeded": "c", "outcome=waiting": "",
		"minion=web01&outcome=succeeded": "ba", "minion=web01&outcome=failed": "d", "user=bob&fun=state.*&minion=db01": "b",
		"since=" + middle: "dc", "until=" + middle: "ba", "since=1h": "dcba", "until=1h": "", "until=1960-01-01T00:00:00Z": "",
	} {
		want(admin, query, letters)
	}
	// What happened on db01 is hidden from the watcher, so it must decide nothing.
	for query, letters := range map[string]string{"": "dba", "minion=db01": "", "outcome=failed": "d", "outcome=silent": "", "outcome=succeeded": "ba"} {
		want(watcher, query, letters)
	}
	for _, path := range []string{"jobs?outcome=bad", "reports?since=yesterday", "jobs?until=2026-13-01T00:00:00Z"} {
		f.want(http.StatusBadRequest, admin.Token, "GET /v1/tenants/-/"+path, "")
	}

	f.storeJob(`{fun: test.arg, arg: [{__kwarg__: true, pillar: {key: swordfish}}], user: ann}`, `{web01: ok}`)
	if listed := value.Str(f.read(watcher, "reports?fun=test.arg")); strings.Contains(listed, "swordfish") || !strings.Contains(listed, "pillar=") {
		t.Errorf("a user without the right to pillar gets %s", listed)
	}
}

// reportHighstate sends a return as a minion's schedule does.
func (f *fixture) reportHighstate(minion *channel.Client, jid, result string) {
	f.t.Helper()
	states := f.yaml(`{'pkg_|-nginx_|-nginx_|-installed': {result: ` + result + `, comment: no such package, __sls__: web}}`)
	answer, err := minion.Request(f.t.Context(), value.MapOf("cmd", "_return", "jid", jid, "fun", "state.apply", "return", states))
	if f.check(err); answer != true {
		f.t.Fatalf("the return was answered with %v", answer)
	}
}

func TestHighstatesFollowRightsAndOutliveTheirJobs(t *testing.T) {
	f := newFixture(t, "", "")
	f.reportHighstate(f.minion("web01"), "req", "false")
	f.reportHighstate(f.minion("web02"), "nocache", "true")
	f.reportHighstate(f.minion("db01"), "req", "false")
	f.key("web03", store.Accepted)
	admin, webber := f.user("admin", `['@admin']`), f.user("webber", `[{'web*': [state.apply]}, '@jobs', '@runner']`)

	if !f.read(admin, "minions/web01/story").Map("highstate").Has("jid") {
		t.Error("the highstate does not name its job")
	}
	f.check(f.acme.Rows.PruneJobs(t.Context(), time.Now().Add(time.Hour)))
	f.wantValue("web01's highstate, once its job has expired", field.Copy(&value.Map{}, f.read(webber, "minions/web01/story").Map("highstate"), "verdict", "jid", "failures"),
		`{verdict: failed, failures: [{sls: web, state: nginx, function: pkg.installed, message: no such package}]}`)

	f.wantValue("the counts", f.read(admin, "fleet/states"), `{failed: 2, would_change: 0, changed: 0, clean: 1, never_run: 1}`)
	const webbersCounts = `{failed: 1, would_change: 0, changed: 0, clean: 1, never_run: 1}`
	f.wantValue("webber's counts", f.read(webber, "fleet/states"), webbersCounts)
	f.wantLow(webber, `{"client": "runner", "fun": "highstate.counts"}`, webbersCounts)
	f.wantLow(webber, `{"client": "runner", "fun": "highstate.last", "tgt": "db01"}`, `{}`)
	f.wantValue("the failing", pluck(f.read(admin, "fleet/states/failing").List("states"), "minions"), `[2]`)
	f.wantValue("webber's failing", pluck(f.read(webber, "fleet/states/failing").List("states"), "messages"), `[[{message: no such package, minions: 1, some: [web01]}]]`)
	f.wantValue("webber's list", pluck(f.read(webber, "fleet/states/minions").List("minions"), "id"), `[web01, web02, web03]`)
	f.wantValue("a page", pluck(f.read(admin, "fleet/states/minions?show=failed&offset=1").List("minions"), "id"), `[web01]`)
	f.want(http.StatusBadRequest, admin.Token, "GET /v1/tenants/-/fleet/states/minions?show=odd", "")
	f.want(http.StatusNotFound, webber.Token, "GET /v1/tenants/-/minions/db01/story", "")

	for name, rights := range map[string]string{
		"pinger": `[test.ping, '@jobs']`, "applier": `[state.apply]`, "limited": `[{'*': [{state.apply: {args: [web]}}]}, '@jobs']`,
	} {
		user := f.user(name, rights)
		f.want(http.StatusForbidden, user.Token, "GET /v1/tenants/-/fleet/states/failing", "")
		if story := f.read(user, "minions/web01/story"); story.Has("highstate") || story.Map("verdict").Text("code") == "" {
			t.Errorf("%s is told %v", name, story)
		}
	}

	f.key("db01", store.Rejected)
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.DeleteMinion("web01") }))
	f.key("web01", store.Accepted)
	f.wantValue("the counts after a key is rejected and one replaced", f.read(admin, "fleet/states"), `{failed: 0, would_change: 0, changed: 0, clean: 1, never_run: 2}`)
}

// A fleet of this size has its claims cached, and a job for all of it is listed without reading every minion.
func TestALargeFleetIsSearchedAndListed(t *testing.T) {
	f := newFixture(t, "", "")
	claim := func(tx *store.Tx, id, rack string) error {
		return tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(value.MapOf("rack", rack, "os", rack))})
	}
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) (err error) {
		var ids []string
		for i := range 5000 {
			ids = append(ids, fmt.Sprintf("m%04d", i))
			if i < 2000 {
				err = errors.Join(err, tx.PutMinion(ids[i], store.Accepted, "a key"), claim(tx, ids[i], fmt.Sprint("r", i%2)))
			}
		}
		serial, errJob := tx.AddJob(store.Job{Load: value.MapOf("fun", "test.ping", "tgt", "*")}, ids, time.Time{})
		_, errSeen := tx.PutResult(serial, "m0001", wire.Marshal(&value.Map{}), false)
		_, errHidden := tx.PutResult(serial, "m0010", wire.Marshal(&value.Map{}), true)
		return errors.Join(err, errJob, errSeen, errHidden)
	}))
	admin, watcher := f.user("admin", `['@admin']`), f.user("watcher", `[{'m000[0-2]': ['.*']}, '@jobs']`)
	lab.Eventually(t, "the keys to be loaded", func() bool { return f.read(admin, "fleet").Int("accepted") == 2000 })

	job := f.read(watcher, "reports").List("jobs")[0].(*value.Map)
	f.wantValue("the watcher's part", []any{job.Get("tgt"), field.Copy(&value.Map{}, job.Map("tally"), "failed", "silent", "succeeded")},
		`['m0000,m0001,m0002', {failed: 0, silent: 2, succeeded: 1}]`)

	const search = "minions?tgt_type=grain&tgt=rack:r1"
	f.wantValue("the minions in a rack", f.read(admin, search).Get("matched"), "1000")
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return claim(tx, "m0000", "r1") }))
	lab.Eventually(t, "the search to follow a change", func() bool { return f.read(admin, search).Int("matched") == 1001 })
	f.wantValue("the census", pluck(f.read(admin, "fleet/census").List("systems"), "count"), `[1001, 999]`)
}
