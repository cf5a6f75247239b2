//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestATenantsLifeByCommand(t *testing.T) {
	s := startStrait(t, "[tenant.acme]\n", map[string]string{
		"srv/globex/pillar/top.sls": "base: {'*': [a]}", "srv/globex/pillar/a.sls": "owner: globex",
		"globex.toml": "\ufeff[tenant.globex]\r\nauto_accept = true\r\n[tenant.globex.nodegroups]\r\nweb = 'web*'\r\n",
		"grains.json": "{}", "typo.toml": "\nauto_acept = true\n",
	})
	wantText := func(got string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("%q is not in:\n%s", part, got)
			}
		}
	}
	wantRefusal := func(result lab.Result, parts ...string) {
		t.Helper()
		if wantText(result.Stderr, parts...); result.Code == 0 {
			t.Errorf("the command succeeded: %s", result.Stdout)
		}
	}

	wantRefusal(s.run("tenant", "add", "globex", "--file", filepath.Join(s.Dir, "typo.toml")), "typo.toml:2", "auto_accept")
	wantRefusal(s.run("tenant", "add", "globex", "--set", "max_minions=many"), "max_minions")
	port := lab.FreeAddr(t)
	welcome := s.must("tenant", "add", "globex", "--listen", port, "--set", "max_minions=5", "--set", "timeout=7s",
		"--file", filepath.Join(s.Dir, "globex.toml"))
	wantText(welcome, port, "minion join ", strings.TrimSpace(s.must("pki", "ca_fingerprint", "--tenant", "globex")))
	wantText(s.must("pillar", "web01", "--tenant", "globex", "--grains", filepath.Join(s.Dir, "grains.json")), "owner")
	s.must("check", "--tenant", "globex")
	wantText(s.must("tenant", "add", "initech", "--json"), `"address": "`+s.Addr+`"`)

	minion := lab.StartMinion(t, lab.MinionOptions{ID: "web01", Master: port, Config: map[string]any{"auth_timeout": 5}})
	minion.WaitReady()
	s.awaitPing("globex", "web01")
	wantText(s.must("tenant", "list"), "acme", "globex", "initech")
	wantText(s.must("tenant", "show", "globex"), "1 accepted, 0 pending, 1 connected")

	s.must("tenant", "suspend", "globex")
	s.WaitFor("tenant_suspended")
	wantRefusal(s.run("run", "--tenant", "globex", "*", "test.ping"), "master tenant resume globex")
	s.must("tenant", "resume", "globex")
	s.awaitPing("globex", "web01")

	// One that starts during a suspension must wait too, and not exit.
	s.must("tenant", "suspend", "globex")
	minion.Stop()
	s.Stop()
	s.start()
	minion.Start()
	s.WaitForCount("tenant_suspended", 3)
	s.must("tenant", "resume", "globex")
	s.awaitPing("globex", "web01")

	wantRefusal(s.run("tenant", "remove", "acme", "-y"), "master.toml:3", "reload")
	wantRefusal(s.run("tenant", "remove", "globex"), "1 minion", "nothing was removed")
	remove := s.command("tenant", "remove", "globex")
	remove.Stdin = strings.NewReader("y\n")
	lab.Output(t, remove)
	wantRefusal(s.run("tenant", "show", "globex"), "not found")
}
