package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// read gets a path below the user's tenant.
func (f *fixture) read(c *client.Client, path string) *value.Map {
	f.t.Helper()
	answer := &value.Map{}
	f.check(answer.UnmarshalJSON([]byte(f.want(http.StatusOK, c.Token, "GET /v1/tenants/-/"+path, "").body)))
	return answer
}

// pluck returns one field of each map in a list.
func pluck(list []any, field string) []any {
	values := []any{}
	for _, item := range list {
		values = append(values, item.(*value.Map).Get(field))
	}
	return values
}

// finishReport runs a job as the console does, and returns its path once nobody is waited for.
func (f *fixture) finishReport(c *client.Client, job string) (path string) {
	f.t.Helper()
	var started struct{ JID string }
	f.check(c.Call(f.t.Context(), "POST", "reports", strings.NewReader(job), &started))
	path = "reports/" + started.JID
	lab.Eventually(f.t, "the job to end", func() bool { return f.read(c, path).Map("job").Map("tally").Int("waiting") == 0 })
	return path
}

func TestOnlyABrowserIsSentToTheConsole(t *testing.T) {
	f := newFixture(t, "", "")
	if to := f.want(http.StatusFound, "", "GET /", "", "Sec-Fetch-Dest", "document").header.Get("Location"); to != "/console/" {
		t.Errorf("a browser is sent to %q", to)
	}
	f.want(http.StatusFound, "", "GET /", "", "Upgrade-Insecure-Requests", "1")
	if body := f.want(http.StatusOK, "", "GET /", "").body; !strings.Contains(body, "Welcome") {
		t.Errorf("a client gets %s", body)
	}
}

func TestMinionsArePagedWithinReach(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("db01")
	f.key("web02", store.Accepted)
	f.key("web03", store.Pending)
	admin, oncall := f.user("admin", `['@admin']`), f.user("oncall", `[{'web*': [test.ping]}]`)

	f.wantValue("the fleet", f.read(admin, "fleet"), `{accepted: 3, connected: 2, false_claims: 2, pending: 1}`)
	f.wantValue("oncall's fleet", f.read(oncall, "fleet"), `{accepted: 2, connected: 1, false_claims: 0, pending: 0}`)
	f.wantValue("oncall's census", pluck(f.read(oncall, "fleet/census").List("versions"), "count"), `[1]`)
	for query, want := range map[string]string{
		"": `[web01, web02]`, "tgt=*01": `[web01]`, "tgt=db01": `[]`, "show=lost": `[web02]`, "show=false": `[]`,
		"limit=1": `[web01]`, "offset=1": `[web02]`, "offset=9": `[]`,
	} {
		f.wantValue("oncall's "+query, pluck(f.read(oncall, "minions?"+query).List("minions"), "id"), want)
	}
	for path, status := range map[string]int{
		"minions?limit=0": 400, "minions?offset=-1": 400, "minions?show=odd": 400, "minions?tgt=(&tgt_type=pcre": 400,
		"minions/db01": 404, "minions/web03": 404, "minions/web01/pillar": 403, "fleet/keys": 403, "fleet/activity": 403,
	} {
		f.want(status, oncall.Token, "GET /v1/tenants/-/"+path, "")
	}
	f.wantValue("false claims", f.read(admin, "minions/web01").Get("false"), `[{key: stage, text: prod}]`)
	f.wantValue("oncall's view of grains", field.Copy(&value.Map{}, f.read(oncall, "minions/web01"), "claimed", "trusted", "false"),
		`{claimed: null, trusted: null, 'false': null}`)
}

func TestASearchIsReusedOnlyWhenAskedAndByItsOwner(t *testing.T) {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	release, oncall := f.user("release", `[test.ping]`), f.user("oncall", `[test.ping]`)
	f.wantValue("a search", f.read(release, "minions?tgt=web*").Get("matched"), "1")
	f.key("web02", store.Accepted)
	f.wantValue("its next page", f.read(release, "minions?tgt=web*&again=true").Get("matched"), "1")
	f.wantValue("another's", f.read(oncall, "minions?tgt=web*&again=true").Get("matched"), "2")
	f.wantValue("a new one", f.read(release, "minions?tgt=web*").Get("matched"), "2")
}

func TestReportsFollowRights(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("db01")
	admin, oncall := f.user("admin", `['@admin']`), f.user("oncall", `[test.*, pillar.get]`)
	watcher := f.user("watcher", `[{'web*': [test.*]}, '@jobs']`)

	theirs := f.finishReport(admin, `{"tgt": "*", "fun": "test.arg", "words": ["1", "pillar={key: swordfish}"]}`)
	if text := value.Str(pluck(f.read(admin, theirs).List("outcomes"), "text")[0]); !strings.Contains(text, "args:\n  - 1\n") {
		t.Errorf("the words were not typed: %s", text)
	}
	f.wantValue("the minions in reach", pluck(f.read(watcher, theirs).List("outcomes"), "id"), `[web01]`)
	f.wantValue("their tally", pluck(f.read(watcher, "reports").List("jobs"), "tally"), `[{failed: 0, silent: 0, succeeded: 1, waiting: 0, cancelled: 0}]`)
	f.wantValue("the arguments", f.read(watcher, theirs).Map("job").Get("args"), `1 pillar=…`)
	f.want(http.StatusNotFound, watcher.Token, "GET /v1/tenants/-/"+theirs+"/db01", "")
	f.want(http.StatusNotFound, oncall.Token, "GET /v1/tenants/-/"+theirs, "")

	own := f.finishReport(oncall, `{"tgt": "db01", "fun": "pillar.get", "words": ["secret"]}`)
	f.wantValue("without @pillar", f.read(oncall, own+"/db01"), `{id: db01, ending: succeeded, withheld: true}`)
	f.wantValue("with it", f.read(admin, own+"/db01"), `{id: db01, ending: succeeded, text: swordfish, blocks: [{text: swordfish}]}`)
	f.want(http.StatusForbidden, oncall.Token, "GET /v1/tenants/-/"+own+"/db01/text", "")
	f.want(http.StatusNotFound, watcher.Token, "GET /v1/tenants/-/"+theirs+"/db01/text", "")
	f.wantValue("its download", f.want(http.StatusOK, admin.Token, "GET /v1/tenants/-/"+own+"/db01/text", "").body, "swordfish")
	f.wantValue("oncall's jobs", pluck(f.read(oncall, "reports").List("jobs"), "fun"), `[pillar.get]`)

	newest := f.read(admin, "reports?limit=1")
	f.wantValue("the older job", pluck(f.read(admin, "reports?before="+newest.Text("next")).List("jobs"), "fun"), `[test.arg]`)
	f.want(http.StatusForbidden, oncall.Token, "POST /v1/tenants/-/reports", `{"tgt": "*", "fun": "cmd.run", "words": ["id"]}`)
	f.want(http.StatusBadRequest, oncall.Token, "POST /v1/tenants/-/reports", `{"tgt": "nobody", "fun": "test.ping"}`)
}

func TestAMinionsOwnJobIsListedWithoutLargeArguments(t *testing.T) {
	f := newFixture(t, "", "")
	minion, admin, watcher := f.minion("web01"), f.user("admin", `['@admin']`), f.user("watcher", `[{'web*': [test.*]}, '@jobs']`)
	for _, n := range []int{1, 10_000} {
		_, err := minion.Request(t.Context(), value.MapOf("cmd", "_return", "jid", "req", "fun", "test.arg", "fun_args", slices.Repeat([]any{"a"}, n)))
		f.check(err)
	}
	arguments := func(c *client.Client) []any {
		listed, _ := f.low(c, `{client: runner, fun: jobs.list_jobs_filter, count: 9}`).([]any)
		return pluck(listed, "Arguments")
	}
	f.wantValue("all", arguments(admin), `[[a], ["`+jobs.LeftOut+`"]]`)
	f.wantValue("for one whose rights may rest on arguments", arguments(watcher), `[[a]]`)
}

func TestFailedMinionsComeFirst(t *testing.T) {
	f := newFixture(t, "", "")
	var serial int64
	f.check(f.acme.Rows.Ensure(t.Context()))
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) (err error) {
		serial, err = tx.AddJob(store.Job{Load: value.MapOf("fun", "cmd.run")}, []string{"a", "b", "c"}, time.Time{})
		return err
	}))
	for id, failed := range map[string]bool{"a": false, "c": true} {
		_, err := f.acme.Rows.PutResult(t.Context(), serial, id, wire.Marshal(value.MapOf("return", strings.Repeat("x", 1000))), failed)
		f.check(err)
	}
	admin, path := f.user("admin", `['@admin']`), "reports/"+jobs.JID(serial)
	outcomes := f.read(admin, path).List("outcomes")
	f.wantValue("the order", pluck(outcomes, "id"), `[c, b, a]`)
	f.wantValue("the endings", pluck(outcomes, "ending"), `[failed, silent, succeeded]`)
	f.wantValue("what is cut", pluck(outcomes, "partial"), `[true, null, true]`)
	f.wantValue("the whole", pluck(f.read(admin, path+"/c").List("blocks"), "text")[0], strings.Repeat("x", 1000))
	f.wantValue("a page", pluck(f.read(admin, path+"?offset=1&limit=1").List("outcomes"), "id"), `[b]`)
	f.wantValue("a filter", pluck(f.read(admin, path+"?show=succeeded").List("outcomes"), "id"), `[a]`)
	f.wantValue("the list's tally", pluck(f.read(admin, "reports").List("jobs"), "tally"), `[{failed: 1, silent: 1, succeeded: 1, waiting: 0, cancelled: 0}]`)
}
