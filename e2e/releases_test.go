//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

const twoTenants = `
proxy_from = ["127.0.0.1"]

[tenant.acme]
names = ["acme.salt.test"]
file_roots = { base = ["acme/salt"] }
pillar_roots = { base = ["acme/pillar"] }
master_sign_pubkey = true
auto_accept = true

[tenant.globex]
names = ["globex.salt.test"]
file_roots = { base = ["globex/salt"] }
pillar_roots = { base = ["globex/pillar"] }
master_sign_pubkey = true
auto_accept = true
`

// tenantTrees gives each tenant a state that writes its own name twice: once from its files, and once from its pillar.
func tenantTrees(tenants ...string) map[string]string {
	files := map[string]string{}
	for _, name := range tenants {
		files[name+"/pillar/top.sls"] = "base:\n  '*': [owner]\n"
		files[name+"/pillar/owner.sls"] = "owner: pillar of " + name + "\n"
		files[name+"/salt/top.sls"] = "base:\n  '*': [motd]\n"
		files[name+"/salt/motd.txt"] = "file of " + name + ", {{ pillar['owner'] }}\n"
		files[name+"/salt/motd.sls"] = "{{ opts['root_dir'] }}/motd:\n  file.managed:\n" +
			"    - source: salt://motd.txt\n    - template: jinja\n"
	}
	return files
}

// verifying returns o changed to reach a tenant through a relay and the edge, and to demand its signed key.
func verifying(t *testing.T, s *strait, edge, tenant string, o lab.MinionOptions) lab.MinionOptions {
	t.Helper()
	o.Config = with(o.Config, map[string]any{"verify_master_pubkey_sign": true, "always_verify_signature": true})
	o.PKI = with(o.PKI, map[string]string{"master_sign.pub": s.must("pki", "master_sign.pub", "--tenant", tenant)})
	return behindRelay(t, fmt.Sprintf("master: %s\nmaster_sni: %s.salt.test\nssl: {ca_certs: ca.crt}\n", edge, tenant),
		map[string]string{"ca.crt": s.must("pki", "ca.crt", "--tenant", tenant)}, o)
}

func wantMotd(t *testing.T, s *strait, tenant string, m *lab.Minion) {
	t.Helper()
	wantApplied(t, s.job(tenant, m.ID, "state.apply").Get(m.ID))
	if got, want := lab.ReadFile(t, m.Dir, "motd"), fmt.Sprintf("file of %s, pillar of %[1]s\n", tenant); got != want {
		t.Errorf("the state wrote %q, want %q", got, want)
	}
}

func TestEveryReleaseReachesItsTenantThroughOnePort(t *testing.T) {
	s := startStrait(t, twoTenants, tenantTrees("acme", "globex"))
	edge := startEdgeFor(t, s.Addr)
	minions := map[string]*lab.Minion{}
	tenantOf := func(i int) string { return []string{"acme", "globex"}[i%2] }
	for i, release := range lab.Releases {
		minions[release] = lab.StartMinion(t, verifying(t, s, edge, tenantOf(i), lab.MinionOptions{Release: release, ID: "m" + release}))
	}
	each := func(name string, test func(t *testing.T, tenant string, m *lab.Minion)) {
		for i, release := range lab.Releases {
			t.Run(name+"/"+release, func(t *testing.T) { test(t, tenantOf(i), minions[release]) })
		}
	}

	each("first contact", func(t *testing.T, tenant string, m *lab.Minion) {
		m.WaitReady()
		wantValue(t, "test.ping", s.job(tenant, m.ID, "test.ping").Get(m.ID), "true")
		wantMotd(t, s, tenant, m)
	})
	each("salt-call beside the daemon, with a cached key that ends in a newline", func(t *testing.T, tenant string, m *lab.Minion) {
		cached := filepath.Join(m.PKIDir, "minion_master.pub")
		if err := os.WriteFile(cached, []byte(strings.TrimSpace(lab.ReadFile(t, cached))+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		result := m.Call("--out=json", "cp.get_file_str", "salt://motd.txt")
		if !strings.Contains(result.Stdout, "file of "+tenant) {
			t.Fatalf("salt-call printed %s%s", result.Stdout, result.Stderr)
		}
		wantValue(t, "test.ping", s.job(tenant, m.ID, "test.ping").Get(m.ID), "true")
	})

	s.Kill()
	s.start()
	each("after kill -9 of the master, with a cached key that has no newline", func(t *testing.T, tenant string, m *lab.Minion) {
		if strings.HasSuffix(lab.ReadFile(t, m.PKIDir, "minion_master.pub"), "\n") {
			t.Fatal("the cached key still ends in a newline, so this shows nothing new")
		}
		s.awaitPing(tenant, m.ID)
	})
}

// The second master has a key of its own. It shares the signing key with the first or, for the other tenant, has only
// a signature from it.
func TestEveryReleaseFailsOverBetweenMasterKeys(t *testing.T) {
	private, public := lab.KeyPair(t)
	pillar := func(key string) map[string]string {
		return map[string]string{"pillar/top.sls": "base: {'*': [own]}", "pillar/own.sls": key + ": true"}
	}
	keys := with(pillar("shared"), map[string]string{"sign.pem": private, "sign.pub": public})
	const tenant = "[tenant.acme]\ndefault = true\nauto_accept = true\nmaster_sign_pubkey = true\npillar_roots = { base = [\"pillar\"] }\n"
	shared := startStrait(t, tenant+`master_sign_key = "sign.pem"`, keys)

	offline := newStrait(t, "", pillar("offline"))
	offline.Addr = shared.Addr
	offline.configure(tenant + "master_sign_key = \"sign.pub\"\nmaster_pubkey_signature = \"signature\"\n")
	offline.write(map[string]string{"sign.pub": public})
	offline.write(map[string]string{"master.pub": offline.must("pki", "master.pub")})
	offline.write(map[string]string{"signature": offline.must("pki", "sign", filepath.Join(shared.Dir, "sign.pem"), filepath.Join(offline.Dir, "master.pub"))})

	var minions []*lab.Minion
	for _, release := range lab.Releases {
		minions = append(minions, lab.StartMinion(t, lab.MinionOptions{
			Release: release, ID: "m" + release, Master: shared.Addr, PKI: map[string]string{"master_sign.pub": public},
			Config: map[string]any{"verify_master_pubkey_sign": true, "always_verify_signature": true},
		}))
	}
	wantServedBy := func(s *strait, pillarKeys string) {
		key := s.must("pki", "master.pub")
		for _, m := range minions {
			m.WaitReady()
			s.awaitPing("acme", m.ID)
			wantValue(t, m.ID+"'s pillar", s.job("acme", m.ID, "pillar.ls").Get(m.ID), pillarKeys)
			if got := lab.ReadFile(t, m.PKIDir, "minion_master.pub"); got != key {
				t.Errorf("%s has cached another key than its master's:\n%s", m.ID, got)
			}
		}
	}
	wantServedBy(shared, `["shared"]`)
	shared.Kill()
	offline.start()
	wantServedBy(offline, `["offline"]`)
	offline.Kill()
	shared.start()
	wantServedBy(shared, `["shared"]`)
}

func TestOneIDInTwoTenantsSharesNothing(t *testing.T) {
	s := startStrait(t, twoTenants, tenantTrees("acme", "globex"))
	edge := startEdgeFor(t, s.Addr)
	private, public := lab.KeyPair(t)
	twin := lab.MinionOptions{ID: "web01", PKI: map[string]string{"minion.pem": private, "minion.pub": public}}
	acme := lab.StartMinion(t, verifying(t, s, edge, "acme", twin))
	twin.Release = lab.Oldest
	globex := lab.StartMinion(t, verifying(t, s, edge, "globex", twin))
	neighbour := lab.StartMinion(t, verifying(t, s, edge, "acme", lab.MinionOptions{Release: lab.Oldest, ID: "web02"}))
	for _, m := range []*lab.Minion{acme, globex, neighbour} {
		m.WaitReady()
	}
	wantMotd(t, s, "acme", acme)
	wantMotd(t, s, "globex", globex)
	s.awaitPing("acme", "web02")

	signIns := func(tenant, id string) int { return len(s.diagnosis(tenant, id).List("attempts")) }
	before := []int{signIns("globex", "web01"), signIns("acme", "web02")}
	s.configure(strings.ReplaceAll(twoTenants, "auto_accept = true", ""))
	s.Signal(syscall.SIGHUP)
	s.WaitFor("reloaded")
	s.must("key", "--tenant", "acme", "-d", "web01", "-y")
	wantValue(t, "the deleted key's streams", len(s.diagnosis("acme", "web01").List("streams")) == 0, "true")

	wantValue(t, "acme's minions", s.job("acme", "*", "test.ping"), `{"web02": true}`)
	wantValue(t, "globex's minions", s.job("globex", "*", "test.ping"), `{"web01": true}`)
	if after := []int{signIns("globex", "web01"), signIns("acme", "web02")}; !slices.Equal(after, before) {
		t.Errorf("the others had signed in %v times before the deletion, and %v times after", before, after)
	}
}

func (s *strait) diagnosis(tenant, who string) *value.Map {
	return parseMap(s.t, s.must("diagnose", "--tenant", tenant, "--json", who), "")
}
