package api_test

import (
	"strings"
	"testing"

	"strait/internal/cli"
	"strait/internal/master"
	"strait/internal/value"
)

func TestStatesAreShownByTheTenantsDefaultsUnlessAFlagSays(t *testing.T) {
	f := newFixture(t, "", "state_output = \"Terse\"\nstate_verbose = false")
	f.request(f.minion("web01"), `{cmd: _return, jid: req, fun: state.apply, out: highstate, return: {
  a_|-calm_|-calm_|-b: {__run_num__: 0, result: true, comment: c, changes: {}},
  a_|-busy_|-busy_|-b: {__run_num__: 1, result: true, comment: c, changes: {d: e}}}}`)
	user := f.user("reader", `['@jobs']`)
	jid := value.Str(f.low(user, `{client: runner, fun: jobs.last_run}`).(*value.Map).Keys()[0])
	for flag, c := range map[string]struct{ has, lacks string }{
		"--no-color":           {"Name: busy - ", "calm"},
		"--state-output=full":  {"ID: busy", "calm"},
		"--state-verbose=True": {"Name: calm - ", "ID: "},
	} {
		var out strings.Builder
		root := cli.Root("master")
		root.SetArgs([]string{"runner", "jobs.lookup_jid", jid, flag, "--url", f.url, "--token", user.Token})
		root.SetOut(&out)
		f.check(root.ExecuteContext(t.Context()))
		f.wantText(flag, out.String(), c.has, true)
		f.wantText(flag, out.String(), c.lacks, false)
	}
}

func TestSlipsInTheKeysForClientsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[tenant.a]\nstate_output = 'brief'":               "state_output is one of",
		"[tenant.a]\npublisher_acl = { ann = 'test.*' }":   "needs a list",
		"[tenant.a]\npublisher_acl = { ann = ['*'] }":      "write '.*'",
		"[tenant.a]\npublisher_acl = { ann = ['“test”'] }": "curly quotes",
		"[api]\nstatic_path = 'static'":                    "must start with a slash",
	} {
		if _, err := master.ParseConfig(t.TempDir()+"/master.toml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
