package master

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/jobs"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

const ownPort = "listen = [\"127.0.0.1:0\"]\nauto_accept = true\n"

func (r *rig) addTenant(name, settings string) *tenant.Tenant {
	r.t.Helper()
	check(r.t, r.registry.Hosting.Add(r.t.Context(), "test", name, settings))
	owner := must(r.registry.Tenant(name))
	must(owner.Rows().EnsureSecret(r.t.Context(), keyring.MasterKey, func() ([]byte, error) { return auth.PrivateText(rsaKeys()[2]), nil }))
	return owner
}

// minionOf signs in on a tenant's own port.
func (r *rig) minionOf(owner, id string) *minion {
	r.t.Helper()
	m := r.minion(id, 3)
	m.dial = func() net.Conn { return r.dialFrom("127.0.0.1", owner) }
	check(r.t, m.signIn())
	return m
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

var globexTrees = map[string]string{
	"srv/globex/pillar/top.sls": "base: {'*': [a]}", "srv/globex/pillar/a.sls": "owner: classified",
	"srv/globex/salt/plan.txt": "classified", "srv/globex/policy.yaml": "groups: {db: 'db*'}",
}

func TestAnAddedTenantServesAtOnceAndAfterARestart(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nauto_accept = true\n", globexTrees)
	before := r.acme().Setup()
	other := must(Inspect(t.Context(), must(LoadConfig(filepath.Join(r.dir, "master.toml"))), zap.NewNop()))
	defer other.Close()

	r.addTenant("globex", ownPort)
	wantJSON(t, "the pillar", r.minionOf("globex", "db01").pillar(), `{"owner":"classified"}`)
	r.signedIn("web01", 3) // the lone tenant is still the default
	if r.acme().Setup() != before {
		t.Error("adding one tenant rebuilt another")
	}
	lab.Eventually(t, "another process to follow", func() bool { return len(other.Registry().Tenants()) == 2 })

	m := r.minionOf("globex", "db01")
	r.write("elsewhere/top.sls", "base: {}")
	check(t, r.registry.Hosting.Update(t.Context(), "test", "globex", ownPort+"pillar_roots.base = ['elsewhere']"))
	wantJSON(t, "the pillar on the old connection", m.pillar(), `{}`)

	r.restart()
	if got := r.keys("globex"); !slices.Equal(got, []string{"db01 accepted"}) {
		t.Errorf("after a restart, the keys are %v", got)
	}
}

func TestAnAddedTenantIsCheckedAsTheConfigurationIs(t *testing.T) {
	r := newRig(t, openTenant+"names = ['acme.test']", map[string]string{"bad.yaml": "groups: ["})
	r.addTenant("globex", "")
	for _, c := range []struct{ name, settings, want string }{
		{"acme", "", "is defined in"},
		{"globex", "", "already"},
		{"../up", "", "a tenant's name"},
		{"new", "\nauto_acept = true", `<tenant new>:2: `},
		{"new", "names = ['ACME.test']", "also a name of the tenant acme"},
		{"Globex", "", "letter case"},
		{"new", "default = true", "the default already"},
		{"new", "listen = ['" + r.registry.Addr("").String() + "']", "address already in use"},
		{"new", "file_roots.base = ['.']", "whose keys every minion could then fetch"},
		{"new", "policy = 'bad.yaml'", "bad.yaml"},
		{"new", "cert = 'none.pem'\nkey = 'none.pem'", "none.pem"},
	} {
		err := r.registry.Hosting.Add(t.Context(), "test", c.name, c.settings)
		if wantFailure(t, err, c.want); !refusal.Is(err, refusal.Invalid) {
			t.Errorf("%v does not blame the request", err)
		}
	}
	if got := must(r.registry.DescribeTenants(t.Context())); len(got) != 2 {
		t.Errorf("the tenants are %v", got)
	}

	clash := must(r.load(openTenant + "names = ['globex']"))
	wantFailure(t, r.Reload(clash), "also a name of the tenant acme")
	r.restart() // which an added tenant may not prevent
	wantFailure(t, errors.New(must(r.registry.DescribeTenant(t.Context(), "globex")).Fault), "also a name of the tenant acme")
	check(t, r.registry.Hosting.Update(t.Context(), "test", "globex", "names = ['globex.test']"))
	must(r.registry.Tenant("globex"))
}

func TestSuspensionClosesAndRefusesWithoutAnAnswer(t *testing.T) {
	r := newRig(t, openTenant, globexTrees)
	r.addTenant("globex", ownPort)
	m, bystander, stranger := r.signedIn("web01", 3), r.minionOf("globex", "db01"), r.signedIn("web02", 3)
	m.pillar()
	stream := m.subscribe()

	check(t, r.registry.Hosting.Suspend(t.Context(), "test", "acme"))
	for _, conn := range []net.Conn{m.conn, stream, stranger.conn} {
		wantClosed(t, conn)
	}
	wantJSON(t, "another tenant's pillar", bystander.pillar(), `{"owner":"classified"}`)
	r.restart()
	err := r.minion("web01", 3).signIn()
	if _, answered := errors.AsType[auth.Refusal](err); err == nil || answered {
		t.Errorf("a sign-in got %v, not a closed connection", err)
	}
	r.refused(refusal.Suspended)
	if _, err := r.registry.Tenant("acme"); !refusal.Is(err, refusal.Suspended) {
		t.Errorf("got %v", err)
	}

	check(t, r.registry.Hosting.Resume(t.Context(), "test", "acme"))
	m.frames = nil
	wantJSON(t, "the pillar under the keys from before", m.pillar(), `{}`)
}

func TestRemovalLeavesNothingForTheNamesNextOwner(t *testing.T) {
	r := newRig(t, openTenant, globexTrees)
	globex := r.addTenant("globex", ownPort+"file_recv = true")
	m, port := r.minionOf("globex", "db01"), r.registry.Addr("globex").String()
	r.signedIn("web01", 3)
	wantJSON(t, "a push", m.ask("_file_recv", "path", []any{"log"}, "loc", 0, "data", []byte("x")), "true")
	pushed := filepath.Join(globex.Files().PushDir("db01"), "log")
	must(os.Stat(pushed))

	wantFailure(t, r.registry.Hosting.Remove(t.Context(), "test", "acme"), "delete its table there")
	for _, name := range []string{"globx", "", "..", "."} {
		if err := r.registry.Hosting.Remove(t.Context(), "test", name); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("removing %q: %v", name, err)
		}
	}
	check(t, r.registry.Hosting.Remove(t.Context(), "test", "globex"))
	wantClosed(t, m.conn)
	if _, err := os.Stat(pushed); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the pushed file: %v", err)
	}
	must(os.Stat(filepath.Join(r.dir, "srv/globex/salt/plan.txt")))
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", port); err == nil {
		conn.Close()
		t.Error("its port is still open")
	}
	if _, err := globex.Acquire(t.Context()); err == nil || len(must(globex.Rows().Secrets(t.Context()))) > 0 {
		t.Error("the removed tenant still has keys, or woke again")
	}
	r.addTenant("globex", "")
	if got := append(r.keys("globex"), r.keys("acme")...); !slices.Equal(got, []string{"web01 accepted"}) {
		t.Errorf("the keys are %v", got)
	}

	check(t, r.Reload(must(r.load(""))))
	check(t, r.registry.Hosting.Remove(t.Context(), "test", "acme"))
	if tally := must(r.store.Tenant("acme").Tally(t.Context())); tally != (store.Tally{}) {
		t.Errorf("a tenant that left the configuration kept %v", tally)
	}
}

// age makes a tenant's last use lie in the past.
func age(t *tenant.Tenant, by time.Duration) { t.Activity.LastUsed.Add(-int64(by)) }

func TestAnIdleTenantRestsButForgetsNeitherPolicyNorRoots(t *testing.T) {
	r := newRig(t, openTenant, globexTrees)
	globex := r.addTenant("globex", ownPort)
	m := r.minionOf("globex", "db01")
	m.pillar()
	wantJSON(t, "the files", m.ask("_file_list", "saltenv", "base"), `["plan.txt"]`)
	good := must(globex.Setup().PolicySource.Current())

	age(globex, time.Hour)
	if r.registry.TrimCaches(); globex.CacheSize() != 0 || r.registry.Active()["globex"] == nil {
		t.Errorf("with a connection, it must drop its caches (%d bytes) and stay awake", globex.CacheSize())
	}
	wantJSON(t, "the pillar", m.pillar(), `{"owner":"classified"}`)
	m.conn.Close()
	lab.Eventually(t, "the tenant to sleep", func() bool {
		age(globex, time.Hour)
		r.registry.TrimCaches()
		return r.registry.Active()["globex"] == nil
	})

	r.write("srv/globex/policy.yaml", "groups: [")
	check(t, os.RemoveAll(filepath.Join(r.dir, "srv/globex/salt")))
	lab.Eventually(t, "the bad policy to be seen", func() bool { return globex.Setup().PolicySource.Fault() != nil })
	m.frames = nil
	wantJSON(t, "the pillar after waking", m.pillar(), `{"owner":"classified"}`)
	m.wantNotice(filesFailedNotice, "_file_list", "saltenv", "base")
	if must(globex.Setup().PolicySource.Current()) != good {
		t.Error("the last good policy was lost")
	}
}

func TestOnlySomeTenantsWithoutConnectionsKeepTheirCaches(t *testing.T) {
	t.Parallel()
	const kept = 64
	var tables strings.Builder
	for i := range kept + 2 {
		fmt.Fprintf(&tables, "[tenant.t%02d]\nnames = ['t%02[1]d.test']\nfile_roots.base = ['salt']\n", i)
	}
	r := newRig(t, tables.String(), map[string]string{"salt/motd": "hello"})
	all := r.registry.Tenants()
	connected, oldest, next := all[0], all[1], all[2]
	connected.Activity.Connections.Add(1)
	defer connected.Activity.Connections.Add(-1)
	for _, owner := range all {
		must(owner.Files().Snapshot())
	}
	if r.registry.TrimCaches(); connected.CacheSize() == 0 || oldest.CacheSize() != 0 || next.CacheSize() == 0 {
		t.Errorf("the caches hold %d, %d and %d bytes", connected.CacheSize(), oldest.CacheSize(), next.CacheSize())
	}
	if _, found := must(oldest.Files().Snapshot()).Env("base").Lookup("motd"); !found {
		t.Error("the tenant does not read its files again")
	}
}

func TestTheLargestBusyTenantPaysForTheBudget(t *testing.T) {
	files := maps.Clone(globexTrees)
	files["big/top.sls"], files["big/a.sls"] = "base: {'*': [a]}", "text: {{ 'x' * 300000 }}"
	r := newRig(t, "memory_budget = '200KiB'\n"+openTenant+"pillar_roots.base = ['big']", files)
	globex := r.addTenant("globex", ownPort)
	r.minionOf("globex", "db01").pillar()
	m := r.signedIn("web01", 3)
	for range 2 {
		if got := len(m.pillar().Text("text")); got != 300000 {
			t.Fatalf("the text has %d bytes", got)
		}
		if r.registry.TrimCaches(); r.acme().CacheSize() > 200<<10 || globex.CacheSize() == 0 {
			t.Errorf("the caches hold %d and %d bytes", r.acme().CacheSize(), globex.CacheSize())
		}
	}
}

func TestUsageIsCountedAndNoMinionAddsASeries(t *testing.T) {
	r := newRig(t, openTenant, globexTrees)
	globex := r.addTenant("globex", ownPort)
	countSeries := func() (n int) {
		for _, family := range must(r.metrics.Gather()) {
			if strings.HasPrefix(family.GetName(), "strait_master_tenant_") {
				n += len(family.GetMetric())
			}
		}
		return n
	}
	series := countSeries()
	m := r.minionOf("globex", "db01")
	m.hello(m.dial())
	m.pillar()
	m.pillar()
	m.ask("_return", "jid", "req", "fun", "test.ping", "return", true)
	lab.Eventually(t, "the stream", func() bool { return must(globex.Usage(t.Context())).Connected == 1 })
	u := must(globex.Usage(t.Context()))
	if u.Minions != 1 || u.Jobs != 1 || u.Requests != 4 || u.Renders < 2 || u.RenderSeconds <= 0 || u.StoredBytes <= 0 {
		t.Errorf("the usage is %+v", u)
	}
	if u := must(r.acme().Usage(t.Context())); u != (tenant.Usage{}) || r.registry.Active()["acme"] != nil {
		t.Errorf("an unused tenant has %+v, or was woken", u)
	}
	const verdicts = 5 // of highstates, which only a tenant that is loaded has
	if now := countSeries(); now != series+verdicts || series != 2*len(allUsageSeries) {
		t.Errorf("there were %d series, and are %d", series, now)
	}
}

func TestNoCommandGivesAMinionAnythingOfAnotherTenants(t *testing.T) {
	const rights = "file_recv = true\npeer = { '.*' = ['.*'] }\n"
	r := newRig(t, openTenant+rights, globexTrees)
	globex := r.addTenant("globex", ownPort+rights)
	victim := r.minionOf("globex", "db01")
	victim.pillar("secret", "classified")
	victim.ask("_mine", "data", value.MapOf("secret", "classified"))
	published := victim.ask("minion_pub", "fun", "test.ping", "arg", []any{}, "tgt", "*", "tgt_type", "glob").(*value.Map)
	jid := published.Text("jid")
	victim.ask("_return", "jid", jid, "fun", "test.ping", "return", "classified")
	load := func(cmd string) *value.Map {
		load := value.MapOf("cmd", cmd, "tenant", "globex", "saltenv", "base", "path", "plan.txt", "loc", 0, "grains", &value.Map{},
			"tgt", "*", "tgt_type", "glob", "fun", "secret", "arg", []any{}, "jid", jid, "return", "forged", "tag", "forged",
			"data", value.MapOf("secret", "forged"))
		if cmd == "_file_recv" {
			load.Set("path", []any{"plan.txt"})
			load.Set("data", []byte("forged"))
		}
		return load
	}
	// What the victim sees must hold the mark, and stay as it is.
	sight := func() string {
		var seen []any
		for _, cmd := range []string{"_serve_file", "_mine_get", "pub_ret"} {
			if seen = append(seen, victim.request(load(cmd))); !strings.Contains(value.Repr(seen[len(seen)-1]), "classified") {
				t.Fatalf("%s gave the victim %v", cmd, seen)
			}
		}
		_, pushed := os.Stat(globex.Files().PushDir("db01"))
		tally := must(globex.Rows().Tally(t.Context()))
		result := must(globex.Rows().Result(t.Context(), must(jobs.Serial(jid)), "db01"))
		return value.Repr(append(seen, pushed == nil, tally.Accepted, tally.Jobs, tally.StoredBytes, result, must(acquire(globex).Trust.Claimed(t.Context(), "db01"))))
	}
	before := sight()

	for _, cmd := range slices.Sorted(maps.Keys(commands)) {
		twin := r.signedIn("db01", 3) // the same id and the same key, in another tenant
		abroad := *twin
		abroad.frames, abroad.dial = nil, victim.dial
		for _, version := range []int{2, 3} {
			if abroad.version = version; abroad.request(load(cmd)) != signInAgain {
				t.Errorf("%s, version %d, was answered under another tenant's keys", cmd, version)
			}
		}
		if got := value.Repr(twin.request(load(cmd))); strings.Contains(got, "classified") || strings.Contains(got, "plan.txt") {
			t.Errorf("%s gave %s", cmd, got)
		}
		if after := sight(); after != before {
			t.Fatalf("%s changed %s to %s", cmd, before, after)
		}
	}
	twin := r.signedIn("db01", 3)
	wantClosed(t, twin.hello(victim.dial()))
}

func TestTheAuditLogOfASleepingTenantIsPruned(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nmax_audit_records = 2\n", nil)
	rows := r.acme().Rows()
	for range 5 {
		check(t, rows.Update(t.Context(), func(tx *store.Tx) error { return tx.Audit(store.Record{Action: "user.login"}) }))
	}
	r.registry.Sweep()
	if left := must(rows.Audit(t.Context(), store.AuditFilter{Limit: 10})); len(left) != 2 || r.registry.Active()["acme"] != nil {
		t.Errorf("%d records are left, or the tenant woke", len(left))
	}
}
