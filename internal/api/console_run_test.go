package api_test

import (
	"net/http"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/store"
	"strait/internal/value"
)

// post sends JSON to a path below the user's tenant, and returns the first line of the answer.
func (f *fixture) post(c *client.Client, path, body string) *value.Map {
	f.t.Helper()
	first, _, _ := strings.Cut(f.want(http.StatusOK, c.Token, "POST /v1/tenants/-/"+path, body).body, "\n")
	answer := &value.Map{}
	f.check(answer.UnmarshalJSON([]byte(first)))
	return answer
}

func TestAListInOneTextIsReadAsAfterDashL(t *testing.T) {
	f := newFixture(t, "", "")
	for _, id := range []string{"web01", "web02", "old box"} {
		f.key(id, store.Accepted)
	}
	admin := f.user("admin", `['@admin']`)
	for text, want := range map[string]string{
		"web01,web02": `[web01, web02]`, "web01, web02": `[web01, web02]`, " web01 ,web02, ": `[web01, web02]`,
		"web01 web02": `[web01, web02]`, "web01,\r\n\tweb02\n": `[web01, web02]`,
		"old box": `[old box]`, "web01, old box": `[old box, web01]`, "web0 1": `[]`,
	} {
		target := string(value.JSON(value.MapOf("tgt", text, "tgt_type", "list")))
		f.wantValue("/v1 "+target, f.post(admin, "targets", target).List("minions"), want)
		f.wantValue("the console's "+target, pluck(f.post(admin, "previews", target).List("minions"), "id"), want)
	}
	started, _ := f.low(admin, `{client: local_async, tgt: "web01, web02", tgt_type: list, fun: test.ping}`).(*value.Map)
	f.wantValue("salt-api", started.Get("minions"), `[web01, web02]`)
	f.wantValue("a real list", f.post(admin, "targets", `{"tgt": ["web01", " web02"], "tgt_type": "list"}`).Get("minions"), `[web01]`)
}

func TestAPreviewStaysWithinReach(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("db01")
	f.key("web02", store.Accepted)
	admin, oncall := f.user("admin", `['@admin']`), f.user("oncall", `[{'web*': [test.ping]}]`)
	f.wantValue("a list", f.post(oncall, "previews", `{"tgt": "web01, web02, web03, db01", "tgt_type": "list"}`), `{
		matched: 2, connected: 1, left_out: 1, reasons: [{id: web03, reason: it has no accepted key}], untried: 0,
		minions: [{id: web01, connected: true}, {id: web02, connected: false}]}`)

	jid := strings.TrimPrefix(f.finishReport(admin, `{"tgt": "web01", "fun": "test.ping"}`), "reports/")
	afterDryRun := `{"tgt": "*", "dry_run": "` + jid + `"}`
	f.wantValue("those without a result", f.post(admin, "previews", afterDryRun).Get("untried"), "2")
	f.want(http.StatusNotFound, oncall.Token, "POST /v1/tenants/-/previews", afterDryRun)
}

func TestARequestToRunStartsOneJob(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	admin, other := f.user("admin", `['@admin']`), f.user("other", `['@admin']`)
	press := func(c *client.Client, request string) string {
		return f.post(c, "reports", `{"tgt": "web01", "fun": "test.ping", "request": "`+request+`"}`).Text("jid")
	}
	first := press(admin, "a")
	if press(admin, "b") == first || press(other, "a") == first {
		t.Error("another request, or another user's, did not start a job")
	}
	if again := press(admin, "a"); again != first {
		t.Errorf("the same request started %s and %s", first, again)
	}
}

func TestAJobIsOfferedAgainOnlyIfTheFormCanSayAllOfIt(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	admin := f.user("admin", `['@admin']`)
	for job, want := range map[string]string{
		`"tgt": ["web01", "db01"], "tgt_type": "list", "fun": "test.arg", "arg": ["a b", "1"], "kwarg": {"n": 1}`: `{
			tgt: "web01,db01", tgt_type: list, fun: test.arg, args: "'a b' '\"1\"' n=1"}`,
		`"tgt": "*", "fun": ["test.ping", "test.echo"], "arg": [[], ["a"]]`: `{
			tgt: "*", tgt_type: glob, fun: "test.ping,test.echo", args: " , a", obstacle: it has several functions}`,
		`"tgt": "*", "fun": "test.ping", "ret": "syslog", "delimiter": ";"`: `{
			tgt: "*", tgt_type: glob, fun: test.ping, args: "", options: "delimiter, ret", obstacle: it has options that the form lacks}`,
	} {
		jid := f.post(admin, "jobs", `{"async": true, `+job+`}`).Text("jid")
		f.wantValue(job, f.read(admin, "reports/"+jid+"?call=true").Get("call"), want)
	}
	f.want(http.StatusBadRequest, admin.Token, "POST /v1/tenants/-/reports", `{"tgt": "*", "fun": "state.apply", "words": ["pillar=…"]}`)
}

func TestATabIsRefusedOnceItsUserHasChanged(t *testing.T) {
	f := newFixture(t, "", "")
	token := f.user("admin", `['@admin']`).Token
	for expected, status := range map[string]int{"": 200, "acme%2Fadmin": 200, "acme%2Foncall": 401, "%2Fadmin": 401, "%": 401} {
		f.want(status, token, "GET /v1/abilities", "", "X-Expected-User", expected)
	}
}
