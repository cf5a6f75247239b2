//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

// featuresPeriod is how long AES keys last, so every case below also runs across rotations.
const featuresPeriod = 20 * time.Second

var featuresConfig = fmt.Sprintf(`heartbeat = "1s"

[tenant.acme]
default = true
names = ["acme.salt.test"]
gitfs_remotes = ["repo"]
pillar_roots = { base = ["pillar"] }
autosign_file = "autosign"
autoreject_file = "autoreject"
sign_pub_messages = true
publish_session = %q
peer = { "web(1|02)" = ["test.echo"] }
`, featuresPeriod)

var featuresFiles = map[string]string{
	"autosign":       "# whole names\nweb(1|02)\ndbase01\nbad01\n",
	"autoreject":     "bad*\n",
	"pillar/top.sls": "base:\n  '*': [mined]\n",
	"pillar/mined.sls": "direct: {{ salt['mine.get']('*', 'me') | json }}\n" +
		"by_runner: {{ salt.saltutil.runner('mine.get', tgt='*', fun='me') | json }}\n" +
		"guarded: {{ salt['mine.get']('*', 'guarded') | json }}\n",
	"repo/top.sls":           "base:\n  '*': [summary]\n",
	"repo/_modules/shout.py": "def loudly(text):\n    return text.upper()\n",
	"repo/_grains/rack.py":   "def rack():\n    return {'rack': 'r7'}\n",
	"repo/summary.sls": "{{ opts.root_dir }}/summary:\n  file.managed:\n" +
		"    - contents: {{ salt['shout.loudly'](grains.rack) }} {{ salt['mine.get']('*', 'me').values() | sort | join(',') }}\n",
}

func TestWhatMinionsUse(t *testing.T) {
	s := newStrait(t, featuresConfig, featuresFiles)
	for _, args := range []string{"init -q -b master", "add .", "-c user.name=test -c user.email=test@example.com commit -qm first"} {
		lab.Output(t, exec.Command(lab.Program(t, "git", "git"), append([]string{"-C", filepath.Join(s.Dir, "repo")}, strings.Fields(args)...)...))
	}
	s.start()
	wary := map[string]any{"sign_pub_messages": true, "zmq_filtering": true, "log_level": "debug"}
	relay := fmt.Sprintf("master: %s\nmaster_sni: acme.salt.test\nssl: {ca_certs: ca.crt}\n", s.Addr)
	f := &features{strait: s, minions: []*lab.Minion{
		lab.StartMinion(t, lab.MinionOptions{ID: "dbase01", Release: lab.Latest, Master: s.Addr, Transport: "zeromq", Config: wary}),
		lab.StartMinion(t, behindRelay(t, relay, map[string]string{"ca.crt": s.must("pki", "ca.crt")},
			lab.MinionOptions{ID: "web1", Release: lab.Oldest, Transport: "zeromq", Config: wary})),
		lab.StartMinion(t, lab.MinionOptions{ID: "web02", Release: lab.Latest, Master: s.Addr, Config: wary}),
	}}
	for _, m := range f.minions {
		m.WaitReady()
	}
	t.Run("mine", f.mine)
	t.Run("highstate from git", f.highstate)
	t.Run("peer", f.peer)
	t.Run("event.send", f.events)
	t.Run("returns that no job asked for", f.ownReturns)
	t.Run("rotation and presence", f.rotation)
	t.Run("autosign and autoreject", f.enrolment)
	t.Run("revoke_auth", f.revoke)
}

type features struct {
	*strait
	minions []*lab.Minion
}

// all runs a job on every minion, and wants the same JSON from each.
func (f *features) all(t *testing.T, want string, args ...string) {
	t.Helper()
	got := f.job("acme", append([]string{"*"}, args...)...)
	for _, m := range f.minions {
		wantValue(t, m.ID+" "+strings.Join(args, " "), got.Get(m.ID), want)
	}
}

func (f *features) runner(t *testing.T, args ...string) any {
	t.Helper()
	data, err := value.ParseJSON([]byte(f.must(append([]string{"runner", "--out=json"}, args...)...)))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (f *features) keys(t *testing.T) *value.Map {
	return parseMap(t, f.must("key", "-L", "--out=json"), "")
}

func (f *features) mine(t *testing.T) {
	const everyone = `{"dbase01": "dbase01", "web1": "web1", "web02": "web02"}`
	f.all(t, "true", "mine.send", "me", "mine_function=grains.get", "id")
	f.all(t, "true", "mine.send", "guarded", "mine_function=grains.get", "id", "allow_tgt=web*")
	f.all(t, everyone, "mine.get", "*", "me")
	f.all(t, `{"web1": "web1"}`, "mine.get", "G@saltversion:3005* and web*", "me", "compound")
	guarded := f.job("acme", "*", "mine.get", "*", "guarded")
	wantValue(t, "guarded data", guarded, fmt.Sprintf(`{"dbase01": {}, "web1": %s, "web02": %[1]s}`, everyone))

	wantValue(t, "web1's pillar", f.job("acme", "web1", "pillar.items").Get("web1"),
		fmt.Sprintf(`{"direct": %s, "by_runner": %[1]s, "guarded": %[1]s}`, everyone))
	wantValue(t, "dbase01's pillar", parseMap(t, f.must("pillar", "dbase01"), ""),
		fmt.Sprintf(`{"direct": %s, "by_runner": %[1]s, "guarded": {}}`, everyone))

	f.job("acme", "web*", "mine.delete", "guarded")
	wantValue(t, "what is left", f.job("acme", "web02", "mine.get", "*", "guarded").Get("web02"), `{"dbase01": "dbase01"}`)
}

func (f *features) highstate(t *testing.T) {
	synced := f.job("acme", "*", "saltutil.sync_all")
	applied := f.job("acme", "*", "state.apply")
	for _, m := range f.minions {
		wantValue(t, m.ID+"'s new modules", synced.Map(m.ID).Get("modules"), `["modules.shout"]`)
		wantApplied(t, applied.Get(m.ID))
		if got := lab.ReadFile(t, m.Dir, "summary"); got != "R7 dbase01,web02,web1\n" {
			t.Errorf("%s wrote %q", m.ID, got)
		}
	}
	wantValue(t, "a target by the custom grain", f.job("acme", "-G", "rack:r7", "test.ping"), `{"dbase01": true, "web1": true, "web02": true}`)
}

func (f *features) peer(t *testing.T) {
	wantValue(t, "test.echo from each", f.job("acme", "*", "publish.publish", "dbase01", "test.echo", "hello", "timeout=30"),
		`{"dbase01": {}, "web1": {"dbase01": "hello"}, "web02": {"dbase01": "hello"}}`)
	f.all(t, "{}", "publish.publish", "dbase01", "test.ping")
}

func (f *features) events(t *testing.T) {
	listener := lab.Start(t, f.command("runner", "state.event", "deploy/*"))
	listener.Until("hear every minion's event", func() bool { // the first may come before it listens
		f.all(t, "true", "event.send", "deploy/done", "version=7")
		return !slices.ContainsFunc(f.minions, func(m *lab.Minion) bool { return !strings.Contains(listener.Log(), `"id": "`+m.ID+`"`) })
	})
	if log := listener.Log(); !strings.Contains(log, "deploy/done\t{") || !strings.Contains(log, `"version": 7`) {
		t.Errorf("the events are:\n%s", log)
	}
}

func (f *features) ownReturns(t *testing.T) {
	f.job("acme", "*", "schedule.add", "tick", "function=test.echo", "job_args=[scheduled]", "seconds=3600", "run_on_start=True", "return_job=True")
	f.job("acme", "*", "schedule.run_job", "tick")
	want := map[string]bool{}
	for _, m := range f.minions {
		want[m.ID+" scheduled"] = true
	}
	for _, m := range f.minions[1:] {
		m.Call("test.echo", "called")
		want[m.ID+" called"] = true
	}
	seen := map[any]bool{}
	f.Until("store the returns of schedules and of salt-call", func() bool {
		jobs, _ := f.runner(t, "jobs.list_jobs", "search_function=test.echo").(*value.Map)
		for _, jid := range jobs.Keys() {
			if !seen[jid] {
				returns, _ := f.runner(t, "jobs.lookup_jid", value.Str(jid)).(*value.Map)
				for id, returned := range returns.All() {
					seen[jid] = true
					delete(want, fmt.Sprint(id, " ", returned))
				}
			}
		}
		return len(want) == 0
	})
}

func (f *features) rotation(t *testing.T) {
	for start := time.Now(); time.Since(start) < featuresPeriod+2*time.Second; time.Sleep(2 * time.Second) {
		f.all(t, "true", "test.ping")
		wantValue(t, "manage.present", f.runner(t, "manage.present"), `["dbase01", "web02", "web1"]`)
	}
	for _, m := range f.minions {
		if !strings.Contains(m.Log(), "master's aes key has changed") {
			t.Errorf("%s has met no new key, so this shows nothing", m.ID)
		}
	}
}

func (f *features) enrolment(t *testing.T) {
	for _, id := range []string{"bad01", "web021"} {
		lab.NewMinion(t, lab.MinionOptions{ID: id, Master: f.Addr, Config: map[string]any{"acceptance_wait_time": 0}}).Call("test.ping")
	}
	wantValue(t, "the keys", f.keys(t),
		`{"minions": ["dbase01", "web02", "web1"], "minions_pre": ["web021"], "minions_rejected": ["bad01"], "minions_denied": []}`)
}

func (f *features) revoke(t *testing.T) {
	f.write(map[string]string{"autosign": ""})
	f.must("run", "--async", "web*", "saltutil.revoke_auth")
	f.Until("delete the keys", func() bool { return len(f.keys(t).List("minions")) == 1 })
	wantValue(t, "manage.present", f.runner(t, "manage.present"), `["dbase01"]`)
	wantValue(t, "the mine", f.job("acme", "*", "mine.get", "*", "me"), `{"dbase01": {"dbase01": "dbase01"}}`)
}
