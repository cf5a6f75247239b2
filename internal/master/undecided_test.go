package master

import (
	"strings"
	"testing"

	"strait/internal/pillar"
	"strait/internal/value"
)

// wantNotice sends a command whose answer must have a notice in place of its nonce.
func (m *minion) wantNotice(notice, cmd string, fields ...any) {
	m.rig.t.Helper()
	load := value.MapOf(append([]any{"cmd", cmd}, fields...)...)
	box, _ := must(m.exchange(m.envelope(load))).([]byte)
	if _, err := m.requestKey().Open(notice, box); err != nil || len(notice) != len(load.Text("nonce")) {
		m.rig.t.Errorf("%s did not fail with %q: %v", cmd, notice, err)
	}
}

const (
	filesFailedNotice = "(files failed; see master's log)"
	undecidedNotice   = "(target failed: see master log.)"
)

func TestAMinionThatCannotBeJudgedNeverLooksAbsent(t *testing.T) {
	r := newRig(t, openTenant+`pillar_roots = { base = ["pillar"] }
file_roots = { base = ["salt"] }
peer = { lb1 = ["test.ping"], lb2 = [{ "web2" = ["test.ping"] }] }
`, map[string]string{
		"pillar/top.sls": "base: {'web*': [web], web1: [typo], lb2: [backends]}", "pillar/web.sls": "role: web", "pillar/typo.sls": "a: [",
		"pillar/backends.sls": "backends: {{ salt['mine.get']('role:web', 'ip', 'pillar') | list }}",
		"salt/top.sls":        "base: {'*': {{ salt['mine.get']('role:web', 'ip', 'pillar') | list }} }",
	})
	web1, web2, lb1 := r.signedIn("web1", 3), r.signedIn("web2", 3), r.signedIn("lb1", 3)
	private := func(to, kind string) any {
		return value.MapOf("__saltmine_acl__", 1, "__data__", 1, "allow_tgt", to, "allow_tgt_type", kind)
	}
	web1.ask("_mine", "data", value.MapOf("ip", 1, "private", private("nobody", "glob")))
	web2.ask("_mine", "data", value.MapOf("ip", 2, "private", 2, "own", 2, "forWeb", private("role:web", "pillar")))

	lb1.wantNotice(undecidedNotice, "_mine_get", "tgt", "role:web", "tgt_type", "pillar", "fun", "ip")
	lb1.wantNotice(undecidedNotice, "_mine_get", "tgt", "web* and not I@role:db", "tgt_type", "compound", "fun", "ip")
	web1.wantNotice(undecidedNotice, "_mine_get", "tgt", "web2", "fun", "forWeb")
	lb1.wantNotice(undecidedNotice, "minion_pub", "tgt", "role:web", "tgt_type", "pillar", "fun", "test.ping")
	lb2 := r.signedIn("lb2", 3)
	if _, err := r.handle().Pillar.Compile(t.Context(), lb2.ID, nil, pillar.Query{}); err == nil || !strings.Contains(err.Error(), "matches web1") {
		t.Errorf("a pillar that reads the mine gives the error %v", err)
	}
	if top := lb1.ask("_serve_file", "saltenv", "base", "path", "top.sls", "loc", 0).(*value.Map); !strings.Contains(string(top.Bytes("data")), "The state top failed") {
		t.Errorf("a state top that reads the mine is served as %s", top.Bytes("data"))
	}

	// The minion fails no call whose answer it could not have been in.
	for _, c := range [][2]string{{"I@role:web", "own"}, {"I@role:web", "private"}, {"I@role:web and not web1", "ip"}} {
		wantJSON(t, c[0]+" "+c[1], lb1.ask("_mine_get", "tgt", c[0], "tgt_type", "compound", "fun", c[1]), `{"web2":2}`)
	}
	job := lb2.ask("minion_pub", "tgt", "role:web", "tgt_type", "pillar", "fun", "test.ping").(*value.Map)
	wantJSON(t, "the minions of a narrow peer", job.Get("minions"), `["web2"]`)
}
