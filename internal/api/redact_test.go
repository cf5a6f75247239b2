package api_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/value"
)

// wantText fails unless a text has, or lacks, some words.
func (f *fixture) wantText(what, text, words string, has bool) {
	f.t.Helper()
	if strings.Contains(text, words) != has {
		f.t.Errorf("%s: that it has %q should be %v: %.2000s", what, words, has, text[max(0, strings.Index(text, words)-300):])
	}
}

func TestTrustedGrainsNeedTheSameRightByEveryWay(t *testing.T) {
	f := newFixture(t, "", "")
	f.askForPillar("web01")
	operator, grains := f.operator("acme"), value.MapOf("stage", "classified")
	f.check(operator.Call(t.Context(), "PATCH", "trust/web01", grains, nil))
	for _, path := range []string{"tokens", "trust/web01/sign"} {
		f.check(operator.Call(t.Context(), "POST", path, client.CredentialRequest{Grains: grains, Uses: 1, TTL: 60}, nil))
	}
	for name, right := range map[string]string{"plain": `'@events'`, "neighbour": `{'db*': ['@trust']}`, "trusted": `'@trust'`} {
		user := f.user(name, `[test.ping, '@runner', '@audit', '@tokens', `+right+`]`)
		for line, body := range map[string]string{
			"POST /": `{client: runner, fun: cache.grains, tgt: web01}`, "POST /v1/tenants/-/runners/cache.grains": `{"arg": ["*"]}`,
			"GET /v1/tenants/-/audit": "", "GET /v1/tenants/-/tokens": "", "GET /v1/tenants/-/minions/web01": "",
		} {
			f.wantText(name+" at "+line, f.want(http.StatusOK, user.Token, line, body).body, "classified", name == "trusted")
		}
		f.wantText("the other grains", value.Str(f.low(user, `{client: runner, fun: cache.grains, tgt: web01}`)), "'id': 'web01'", true)
	}
}

func TestPillarArgumentsNeedTheSameRightByEveryWay(t *testing.T) {
	f := newFixture(t, "", "")
	minion, admin := f.minion("web01"), f.user("admin", `['@admin']`)
	users := map[bool]*client.Client{false: f.user("watcher", `['@jobs', '@events']`), true: f.user("reader", `['@jobs', '@events', '@pillar']`)}
	events := map[bool]*bufio.Scanner{}
	for sees, user := range users {
		response := f.open(t.Context(), user.Token, "GET /events", "")
		defer response.Body.Close()
		events[sees] = bufio.NewScanner(response.Body)
	}
	var jid string
	for _, job := range []string{
		`fun: state.absent, kwarg: {pillar: {a: swordfish}}`,
		`fun: [test.ping, state.absent], arg: [[], ['pillar={a: swordfish}']]`,
		`fun: state.absent, kwarg: {job_kwargs: {pillar: {a: swordfish}}}`,
		`fun: state.absent, arg: [visible, 'pillar={a: swordfish}']`,
	} {
		jid = f.low(admin, `{client: local, tgt: web01, full_return: true, `+job+`}`).(*value.Map).Map("web01").Text("jid")
	}
	for _, load := range []string{
		`{cmd: _return, jid: req, fun: saltutil.running, fun_args: [], return: [{fun: state.apply, arg: ['pillar={a: swordfish}']}]}`,
		`{cmd: _minion_event, tag: the/end, data: {}}`,
	} {
		_, err := minion.Request(t.Context(), f.yaml(load).(*value.Map))
		f.check(err)
	}
	for sees, user := range users {
		for _, path := range []string{"/jobs", "/jobs/" + jid, "/v1/tenants/-/jobs", "/v1/tenants/-/jobs/" + jid, "/v1/tenants/-/reports"} {
			body := f.want(http.StatusOK, user.Token, "GET "+path, "").body
			f.wantText(path, body, "swordfish", sees)
			f.wantText(path, body, "visible", true)
		}
		seen := ""
		for lines := events[sees]; lines.Scan() && lines.Text() != "tag: the/end"; {
			seen += lines.Text()
		}
		f.wantText("the events", seen, "swordfish", sees)
		f.wantText("the events", seen, "saltutil.running", true)
	}
}
