//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

// pushedSite needs Python for its pillar and its orchestration, which a reactor starts.
var pushedSite = map[string]string{
	"pillar/top.sls":       "base: {'*': [read]}",
	"pillar/read.sls":      "#!py\ndef run():\n    return {'read': __salt__['cp.get_file_str']('salt://word')}\n",
	"pillar/word":          "one",
	"salt/word":            "one",
	"salt/_pillar/site.py": "def ext_pillar(minion_id, pillar):\n    return {'module': 'one'}\n",
	"salt/reactor/go.sls":  "deploy:\n  runner.state.orchestrate:\n    - args:\n      - mods: orch.deploy\n",
	"salt/orch/deploy.sls": "web:\n  salt.state:\n    - tgt: web01\n    - sls: deploy\n    - queue: True\n",
	"salt/deploy.sls":      "{{ opts.root_dir }}/deployed:\n  file.managed:\n    - source: salt://deployed.j2\n    - template: jinja\n",
	"salt/deployed.j2":     "{{ pillar.module }} {{ pillar.read }}",
}

func TestTwoNodesRunAPushedTreesPythonForATenantWithNoFolder(t *testing.T) {
	t.Parallel()
	host := fmt.Sprintf("store = %q\nstore_key = 'store.key'\nsalt_python = %q\n", lab.StartPostgres(t).NewDatabase(t), lab.Salt(t, lab.Latest, "python").Path)
	tenant := "[tenant.acme]\ndefault = true\nself_service = true\npython = 'sandbox'\nauto_accept = true\n"
	key := map[string]string{"store.key": strings.Repeat("k", 64)}
	a, b := startStrait(t, host+tenant, key), startStrait(t, host+tenant, key)
	dir := lab.WriteTree(t, lab.Dir(t), pushedSite)
	a.must("tree", "push", dir)
	a.must("settings", "set", `ext_pillar=[{site = {}}]`, `reactor=[{deploy = "salt://reactor/go.sls"}]`)

	web := lab.StartMinion(t, lab.MinionOptions{ID: "web01", Master: b.Addr})
	web.WaitReady()
	b.awaitPing("acme", web.ID)
	a.must("runner", "event.send", "deploy")
	b.Until("have orchestrated", func() bool {
		text, _ := os.ReadFile(filepath.Join(web.Dir, "deployed"))
		return strings.TrimSpace(string(text)) == "one one"
	})

	awaitPillar := func(s *strait, want string) {
		s.Until("serve the pillar of "+want, func() bool {
			pillar := parseMap(t, s.must("pillar", web.ID), "")
			if pillar.Text("module") != pillar.Text("read") {
				t.Fatalf("two pushes are mixed in %v", pillar)
			}
			return pillar.Text("module") == want
		})
	}
	for _, name := range []string{"pillar/word", "salt/word", "salt/_pillar/site.py"} {
		lab.WriteTree(t, dir, map[string]string{name: strings.Replace(pushedSite[name], "one", "two", 1)})
	}
	a.must("tree", "push", dir)
	awaitPillar(b, "two")
	b.must("tree", "rollback")
	b.must("tree", "prune")
	awaitPillar(a, "one")
}
