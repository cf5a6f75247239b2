//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

const (
	topByRun = `base:
  'I@tier:prod': [harden]
  'I@tier:dev': [wipe]
  'N@live': [live]
  '*':
    - {{ salt['config.get']('machine_role', 'default') }}
    - in_{{ opts.get('pillarenv') }}
    - {{ salt['cp.list_states']()|select('equalto', 'listed')|first }}
`
	topByMinion = `base:
  'N@live': [live]
  'N@staged': [wipe]
  '*': [{{ salt['cmd.run']('echo default') }}]
`
	scheduled = `{"heal": {"function": "test.true", "hours": 9}}`
)

// Each expected list is what the same minions run under salt-master.
func TestStockMinionsGetTheTopOfEachRun(t *testing.T) {
	files := map[string]string{
		"salt/top.sls": topByRun, "extra/_modules/site.py": "def name():\n    return 'site'\n",
		"prod/top.sls": "prod: {'*': [tier, jobs]}", "prod/tier.sls": "tier: prod", "prod/jobs.sls": "schedule: " + scheduled,
		"dev/top.sls": "dev: {'*': [tier]}", "dev/tier.sls": "tier: dev",
	}
	for name := range strings.FieldsSeq("harden wipe live default db in_prod in_dev listed") {
		files["salt/"+name+".sls"] = "{{ opts.root_dir }}/applied/{{ sls }}: {file.directory: [makedirs: true]}"
	}
	s := startStrait(t, `[tenant.acme]
default = true
auto_accept = true
file_roots = { base = ["salt"], extra = ["extra"] }
pillar_roots = { prod = ["prod"], dev = ["dev"] }
nodegroups = { live = "web* and ( I@tier:prod or I@tier:canary )", staged = "web* and not N@live" }
`, files)
	config := with(unmasked, map[string]any{"pillarenv": "prod", "machine_role": "db"})
	var daemons []*lab.Minion
	for _, release := range []string{lab.Oldest, lab.Latest} {
		daemons = append(daemons, lab.StartMinion(t, lab.MinionOptions{Release: release, ID: "web" + release, Master: s.Addr, Config: config}))
	}
	for _, m := range daemons {
		m.WaitReady()
		s.awaitPing("acme", m.ID)
	}
	each := func(check func(id string, returned any), args ...string) {
		t.Helper()
		returns := s.job("acme", append([]string{"*"}, args...)...)
		for _, m := range daemons {
			check(m.ID, returns.Get(m.ID))
		}
	}
	want := func(json string, args ...string) {
		t.Helper()
		each(func(id string, returned any) { wantValue(t, id+" "+strings.Join(args, " "), returned, json) }, args...)
	}
	apply := func(args ...string) (applied []string, returns *value.Map) {
		returns = s.job("acme", append([]string{"*", "state.apply"}, args...)...)
		for _, m := range daemons {
			names, _ := filepath.Glob(filepath.Join(m.Dir, "applied", "*"))
			for i, name := range names {
				names[i] = filepath.Base(name)
			}
			applied = append(applied, strings.Join(names, " "))
			if err := os.RemoveAll(filepath.Join(m.Dir, "applied")); err != nil {
				t.Fatal(err)
			}
		}
		return applied, returns
	}
	wantApplies := func(states string, args ...string) *value.Map {
		t.Helper()
		applied, returns := apply(args...)
		if applied[0] != states || applied[1] != states {
			t.Errorf("state.apply %v applied %q, want %q: %s", args, applied, states, value.JSON(returns))
		}
		return returns
	}
	edit := func(path, text, checkSays string) {
		s.write(map[string]string{path: text})
		s.Until("load "+path, func() bool {
			result := s.run("explain", daemons[0].ID)
			return strings.Contains(result.Stdout+result.Stderr, checkSays)
		})
	}

	want(`{"base": ["harden", "live", "db", "in_prod", "listed"]}`, "state.show_top")
	wantApplies("db in_prod listed wipe", "pillar={tier: dev}")
	want(`{"base": ["wipe", "db", "in_dev", "listed"]}`, "state.show_top", "pillarenv=dev")
	if result := s.run("run", "-I", "tier:dev", "test.ping"); result.Code == 0 {
		t.Errorf("a one-off run has changed who is in dev: %s", result.Stdout)
	}
	if answered := s.job("acme", "-I", "tier:prod", "test.ping"); answered.Len() != len(daemons) {
		t.Errorf("in prod are %v", answered)
	}

	stock := lab.NewMaster(t, lab.MasterOptions{Config: map[string]any{"pillar_roots": map[string][]string{
		"base": {filepath.Join(s.Dir, "dev")}, "prod": {filepath.Join(s.Dir, "prod")}, "dev": {filepath.Join(s.Dir, "dev")},
	}}})
	compare := s.command("check", "--against-salt", stock.ConfigDir)
	compare.Env = append(os.Environ(), "PATH="+filepath.Dir(stock.Command("salt-run").Path)+":"+os.Getenv("PATH"))
	if result := lab.Run(t, compare); result.Code != 0 || !strings.Contains(result.Stderr, "same as Salt's for 2 minions") {
		t.Errorf("check --against-salt: %+v", result)
	}

	edit("salt/top.sls", topByMinion, "only the minion knows")
	want(`{"base": ["live", "default"]}`, "state.show_top")
	want(`{"base": ["wipe", "default"]}`, "state.show_top", "pillarenv=dev")

	want(`["modules.site"]`, "saltutil.sync_modules", "saltenv=extra")
	edit("salt/top.sls", "base:\n  '*': [harden]\n  'db*': [{{ typo }}]\n", "top.sls:3")
	for id, returned := range wantApplies("").All() {
		if !strings.Contains(value.Str(returned), "top.sls:3") {
			t.Errorf("%s does not show the line: %v", id, returned)
		}
	}
	for _, m := range daemons {
		if kept, _ := filepath.Glob(filepath.Join(m.Dir, "var/cache/salt/minion/extmods/modules/site.py")); len(kept) == 0 {
			t.Errorf("the broken top has cost %s its modules", m.ID)
		}
	}

	edit("prod/top.sls", "prod: [", "(environment prod)")
	want(`true`, "saltutil.refresh_pillar", "wait=True")
	each(func(id string, returned any) {
		if pillar, _ := returned.(*value.Map); !pillar.Has("_errors") || pillar.Has("tier") || !pillar.Map("schedule").Has("heal") {
			t.Errorf("under a broken top, %s has the pillar %v", id, returned)
		}
	}, "pillar.raw")
}
