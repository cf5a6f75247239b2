package master

import (
	"testing"

	"strait/internal/value"
)

func TestPeerRunAllowsOnlyWhatItNames(t *testing.T) {
	r := newRig(t, `[tenant.acme]
auto_accept = true
peer = { ".*" = ["@runner", { "db*" = ["test.ping"] }] }
peer_run = { "ca" = ["match.compound_matches", "pillar.show_pillar", "billing.report", { "mine.get" = { args = ["web01", "ip"] } }] }
`, nil)
	ca, lookalike, web := r.signedIn("ca", 3), r.signedIn("ca2", 3), r.signedIn("web01", 3)
	web.pillar("role", "web")
	web.ask("_mine", "data", value.MapOf("ip", "10.0.0.1", "key", "secret"))
	const refused = `{"error":"` + noRunners + `","success":false}`
	for _, c := range []struct {
		minion *minion
		fun    string
		arg    []any
		want   string
	}{
		{ca, "match.compound_matches", []any{"G@role:web", "web01"}, `{"res":"web01"}`},
		{ca, "match.compound_matches", []any{"G@role:db", "web01"}, `{"res":false}`},
		{ca, "match.compound_matches", []any{"*", "stranger"}, `{"res":false}`},
		{lookalike, "match.compound_matches", []any{"*", "web01"}, refused},
		{ca, "mine.get", []any{"web01", "fun=ip"}, `{"web01":"10.0.0.1"}`},
		{ca, "mine.get", []any{"web01", "key"}, refused},
		{ca, "manage.present", []any{}, refused},            // a right under peer gives no runner
		{ca, "pillar.show_pillar", []any{"web01"}, refused}, // it needs @pillar too
		{ca, "billing.report", []any{}, `{"error":"'billing.report' is not available. Runners that the master lacks need Salt's Python, ` +
			`which the host can allow with the key python.","success":false}`},
	} {
		wantJSON(t, c.fun+value.Repr(c.arg), c.minion.ask("minion_runner", "fun", c.fun, "arg", c.arg), c.want)
	}
	wantJSON(t, "a call under another's id", lookalike.ask("minion_runner", "id", "ca", "fun", "mine.get", "arg", []any{"web01", "ip"}), refused)
}
