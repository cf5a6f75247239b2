//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

func pythonTenant(t *testing.T, settings string) string {
	return fmt.Sprintf(`salt_python = %q
[tenant.acme]
default = true
auto_accept = true
python = "sandbox"
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
%s`, lab.Salt(t, lab.Latest, "python").Path, settings)
}

func wantSaid(t *testing.T, result lab.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			t.Errorf("%q is not in:\n%s%s", text, result.Stdout, result.Stderr)
		}
	}
}

func TestCommandsUsePythonWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	s := newStrait(t, pythonTenant(t, "max_renders = 1\npython_workers = 1"), map[string]string{
		"pillar/top.sls":    "base: {'web*': [plain, runner], 'db*': [code], 'bad*': [bad]}",
		"pillar/plain.sls":  "plain: 1",
		"pillar/code.sls":   "#!py\ndef run(): return {'port': 5432}",
		"pillar/runner.sls": "port: {{ salt['saltutil.runner']('site.port', of='db01', asker=grains.id) }}",
		"pillar/bad.sls":    "#!py\ndef run(:",
		"salt/_runners/site.py": `import salt.cache, salt.utils.minions
def port(of, asker):
    # Vault's runner does these two.
    salt.utils.minions.get_minion_data(asker, __opts__)
    salt.cache.factory(__opts__).store(f'minions/{asker}/site', 'asked', True)
    return __salt__['pillar.show_pillar'](of)['port']`,
	})
	wantSaid(t, s.run("pillar", "web01"), `"port": 5432`, "needed Python: runner.sls:1")
	wantSaid(t, s.run("check"), "error: acme pillar: bad.sls:2: SyntaxError", "Traceback", "needs Python: code.sls:1", "needs Python: runner.sls:1")
	wantSaid(t, s.run("explain", "db01"), "gives base: code", "needed Python: code.sls:1")

	s.start()
	// Each of these pillars has the only turn and the only worker while its runner compiles another.
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			wantSaid(t, s.run("pillar", fmt.Sprint("web", i)), `"port": 5432`, "needed Python: runner.sls:1")
		})
	}
	all.Wait()
	wantSaid(t, s.run("pillar", "bad01"), "bad.sls:2: SyntaxError", "Traceback")
	explained := s.run("explain", "bad01")
	if wantSaid(t, explained, "needed Python: bad.sls:1"); strings.Contains(explained.Stdout, "Traceback") {
		t.Errorf("explain, which needs no right to the pillar, shows a traceback:\n%s", explained.Stdout)
	}
}

func TestAStockMinionGetsMasterTopsAndPythonPillar(t *testing.T) {
	t.Parallel()
	s := startStrait(t, pythonTenant(t, `master_tops = { roles = { prefix = "role_" } }
ext_pillar = [{ claims = {} }]
trusted_grains = ["role"]
policy = "policy.yaml"`), map[string]string{
		"policy.yaml":    "grains: [{target: 'web*', set: {role: web}}]",
		"pillar/top.sls": "base: {}",
		"salt/top.sls":   "base: {'*': [common]}", "salt/common.sls": "", "salt/role_web.sls": "",
		"salt/_pillar/claims.py": "def ext_pillar(minion_id, pillar):\n    return {'roles': [__grains__['role'], __opts__['grains']['role']]}",
		"salt/_tops/roles.py": `def top(opts, grains):
    prefix = __opts__['master_tops']['roles']['prefix']
    return {'base': [prefix + grains['role'], opts['id'] + opts['grains']['role']]}`,
	})
	config := with(unmasked, map[string]any{"grains": map[string]any{"role": "db"}})
	m := lab.StartMinion(t, lab.MinionOptions{Release: lab.Latest, ID: "web01", Master: s.Addr, Config: config})
	m.WaitReady()
	s.awaitPing("acme", m.ID)
	wantValue(t, "the pillar", s.job("acme", m.ID, "pillar.get", "roles", "unmask=True").Get(m.ID), `["web", "web"]`)
	wantValue(t, "the top", s.job("acme", m.ID, "state.show_top").Get(m.ID), `{"base": ["common", "role_web", "web01web"]}`)
	wantSaid(t, s.run("explain", m.ID), "master_tops", "gives base: role_web")

	s.write(map[string]string{"salt/_tops/roles.py": "def top(**_):\n    raise OSError('hunter2')"})
	lab.Eventually(t, "the highstate to fail", func() bool {
		said := value.Str(s.job("acme", m.ID, "state.apply").Get(m.ID))
		if strings.Contains(said, "hunter2") {
			t.Fatalf("the minion was told %s", said)
		}
		return strings.Contains(said, "The state top failed at master_tops")
	})
}
