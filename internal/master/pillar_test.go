package master

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/lab"
	"strait/internal/pillar"
	"strait/internal/store"
	"strait/internal/value"
)

const tiersTenant = openTenant + "pillar_roots = { prod = [\"prod\"], dev = [\"dev\"] }\n"

var tiers = map[string]string{
	"prod/top.sls": "prod: {'*': [tier]}", "prod/tier.sls": "tier: prod",
	"dev/top.sls": "dev: {'*': [tier]}", "dev/tier.sls": "tier: dev",
}

// pillarIn asks for a pillar as the process with the given pid, or one of its jobs, would.
func (m *minion) pillarIn(env string, pid int, fields ...any) *value.Map {
	m.rig.t.Helper()
	return m.ask("_pillar", append([]any{"grains", value.MapOf("pid", pid), "pillarenv", env}, fields...)...).(*value.Map)
}

func (m *minion) announceStart() { m.ask("_minion_event", "tag", "salt/minion/"+m.ID+"/start") }

func (r *rig) resolveAll(target string) string {
	return fmt.Sprint(must(r.handle().Fleet.ResolveAll(r.t.Context(), must(r.handle().Fleet.Compile(fleet.Selector{Target: target, Kind: "compound"})))))
}

func TestPillarTargetsUseEachMinionsOwnEnvironment(t *testing.T) {
	r := newRig(t, tiersTenant+"nodegroups = { live = 'I@tier:prod' }", tiers)
	m := r.signedIn("web01", 3)
	wantTier := func(after, tier string) {
		t.Helper()
		prod, dev := r.resolve("nodegroup", "live"), r.resolve("pillar", "tier:dev")
		if len(prod)+len(dev) != 1 || (len(prod) == 1) != (tier == "prod") {
			t.Errorf("after %s: prod is %v and dev is %v, but the minion is in %s", after, prod, dev, tier)
		}
		wantJSON(t, "the pillar after "+after, must(r.handle().Pillar.Compile(t.Context(), m.ID, nil, pillar.Query{})).Data.Get("tier"), `"`+tier+`"`)
	}
	if got := r.resolveAll("I@tier:dev"); !strings.Contains(got, "[] [{web01 "+envsAreUnknown) {
		t.Errorf("before any request: %s", got)
	}

	m.pillarIn("dev", 1)
	wantTier("a salt-call", "dev")
	m.pillarIn("prod", 2)
	wantTier("a salt-call with a new configuration", "prod")
	wantJSON(t, "a job's pillar", m.pillarIn("dev", 2), `{"tier":"dev"}`)
	wantTier("that salt-call's job", "prod")

	m.pillarIn("prod", 3)
	m.announceStart()
	m.pillarIn("prod", 4)
	m.pillarIn("dev", 3)
	wantTier("a daemon's job", "prod")
	m.pillarIn("prod", 3, "pillar_override", value.MapOf("tier", "dev"))
	wantTier("an override", "prod")

	m.ask("_mine", "data", value.MapOf("ips", "10.0.0.1"))
	wantJSON(t, "the mine of prod", m.ask("_mine_get", "tgt", "tier:prod", "tgt_type", "pillar", "fun", "ips"), `{"web01":"10.0.0.1"}`)
	wantJSON(t, "the mine of dev", m.ask("_mine_get", "tgt", "tier:dev", "tgt_type", "pillar", "fun", "ips"), `{}`)

	r.restart()
	wantTier("a restart of the master", "prod")
	m = r.signedIn("web01", 3)
	m.pillarIn("dev", 3) // in a container, the pid is the same at each start
	m.announceStart()
	wantTier("a restart of the daemon", "dev")
	m.pillarIn("prod", 3, "clean_cache", true)
	m.announceStart() // as when it reconnects
	wantTier("a refresh", "prod")

	r.changeKey(enrol.Delete, m.ID, store.Accepted)
	if own := must(r.handle().Pillar.Environments(t.Context(), m.ID)); own != (store.Environments{}) {
		t.Errorf("the id's next owner would have %v", own)
	}
}

func TestOwnEnvironmentIsBoundByPillarEnvs(t *testing.T) {
	files := map[string]string{"policy.yaml": "pillar_envs: {prod: 'db*', dev: '*'}"}
	r := newRig(t, tiersTenant+"policy = \"policy.yaml\"", with(tiers, files))
	r.signedIn("web01", 3).pillarIn("prod", 1)
	r.signedIn("db01", 3).pillarIn("prod", 1)
	wantJSON(t, "prod", r.resolve("pillar", "tier:prod"), `["db01"]`)
}

func with(a, b map[string]string) map[string]string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}

func TestAPillarTargetNamesTheMinionsThatItCannotJudge(t *testing.T) {
	r := newRig(t, treesTenant, with(trees, map[string]string{
		"pillar/top.sls": "base: {'*': [good], 'web01': [bad]}", "pillar/good.sls": "a: 1", "pillar/bad.sls": "{{ nope }}",
	}))
	r.signedIn("web01", 3).pillar()
	r.signedIn("db01", 3).pillar()
	for target, want := range map[string]string{
		"I@a:1": "{[db01] [{web01 " + pillarIsBroken + "}]", "not I@a:1": "{[] [{web01 " + pillarIsBroken + "}]",
		"db* and I@a:1": "{[db01] []", "web* or I@a:2": "{[web01] []",
	} {
		if got := r.resolveAll(target); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", target, got, want)
		}
	}
}

func TestAFailedPillarKeepsTheSchedule(t *testing.T) {
	const schedule = `{"heal":{"function":"state.apply"}}`
	good := with(trees, map[string]string{
		"pillar/top.sls": "base: {'*': [jobs, secret, other]}", "pillar/jobs.sls": "schedule: " + schedule,
		"pillar/secret.sls": "password: hunter2", "pillar/other.sls": "", "policy.yaml": "{}", "trust.sh": "echo {}",
	})
	for file, want := range map[string]string{
		"pillar/other.sls": "_errors password schedule", "pillar/jobs.sls": "_errors password schedule",
		"pillar/top.sls": "_errors schedule", "policy.yaml": "_errors schedule", "trust.sh": "_errors schedule",
	} {
		t.Run(file, func(t *testing.T) {
			r := newRig(t, treesTenant+"policy = 'policy.yaml'\ntrusted_grains = ['roles']\ntrusted_command = 'sh trust.sh'\n", good)
			wantJSON(t, "the first schedule", r.signedIn("web01", 3).pillar().Get("schedule"), schedule)
			lab.WriteTree(t, r.dir, map[string]string{file: "{{ ["})
			r.restart()
			got := r.signedIn("web01", 3).pillar()
			wantJSON(t, "the schedule", got.Get("schedule"), schedule)
			var keys []string
			for key := range got.All() {
				keys = append(keys, value.Str(key))
			}
			if slices.Sort(keys); strings.Join(keys, " ") != want {
				t.Errorf("the minion got %v, want the keys %s", got, want)
			}
		})
	}
}
