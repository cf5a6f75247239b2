package fileserver

import (
	"context"
	"errors"
	"strings"
	"testing"

	"strait/internal/value"
)

const stateTop = `base:
  '*': [common]
  N@web: [nginx]
  databases:
    - match: target
    - target: G@roles:db
    - postgres
prod:
  '*': [billing]
`

func topFiles(top string) map[string]string {
	return map[string]string{
		"policy.yaml":  "groups: {web: [web01, web02]}\nfiles: [{env: base, path: '**', allow: 'not outcast'}, {env: prod, path: '**', allow: 'G@roles:db'}]",
		"base/top.sls": top, "base/copy": "-> top.sls", "prod/billing.sls": "",
	}
}

func served(json string) string { return "#!json\n" + json + "\n" }

func TestEachMinionGetsItsOwnTop(t *testing.T) {
	x := start(t, roots+"file_buffer_size = 8", topFiles(stateTop))
	web := served(`{"base":{"*":["common","nginx"]}}`)
	x.expect(minion("web01"), "base", map[string]string{"top.sls": web, "|./top.sls": web, "copy": absent, "top.sls?saltenv=prod": absent})
	x.expect(minion("web03", "db"), "base", map[string]string{"top.sls": served(`{"base":{"*":["common","postgres"]},"prod":{"*":["billing"]}}`)})
	x.expect(minion("outcast"), "base", map[string]string{"top.sls": absent})

	outcome, err := x.StateTop(t.Context(), minion("web01"), "")
	must(t, err)
	if len(outcome.Matches) != 2 || outcome.Matches[1].Place.Line != 3 {
		t.Errorf("matches: %+v", outcome.Matches)
	}

	x = start(t, roots+"state_top_on_master = false", topFiles(stateTop))
	x.expect(minion("web01"), "base", map[string]string{"top.sls": stateTop, "copy": stateTop})
	x.expect(minion("outcast"), "base", map[string]string{"top.sls": absent})
}

// inRun returns the answer to _master_tops for a run with the given options.
func (x *tenant) inRun(m Minion, opts ...any) string {
	states, err := x.MasterTops(context.Background(), m, value.MapOf(opts...))
	if err != nil {
		return "error: " + err.Error()
	}
	return states.String()
}

func TestARunGetsTheTopOfItsOwnPillar(t *testing.T) {
	x, m := start(t, roots, topFiles("base: {'I@app:shop': [shop], 'I@app:blog': [blog]}")), minion("web01")
	m.Pillar = func(context.Context) (*value.Map, error) { return nil, errors.New("no pillar today") }
	equal(t, x.get(m, "base", "top.sls"), served(`{"base":{"not *":[]}}`))
	equal(t, x.inRun(m, "pillar", value.MapOf("app", "shop")), "{'base': ['shop']}")
	equal(t, x.inRun(m, "pillar", value.MapOf("app", "shop"), "state_top", "salt://other.sls"), "{}")
	equal(t, x.inRun(minion("outcast"), "pillar", value.MapOf("app", "shop")), "{}")

	x = start(t, roots+"state_top_on_master = false", topFiles("base: {'I@app:shop': [shop]}"))
	equal(t, x.inRun(m, "pillar", value.MapOf("app", "shop")), "{}")
}

func TestNothingInARunStandsInForATrustedGrain(t *testing.T) {
	x := start(t, roots, topFiles(`base:
  I@trusted_grains:roles:db: [by_pillar]
  '*': [{{ 'by_config' if 'db' in salt['config.get']('roles', []) else 'none' }}, {{ 'by_opts' if opts.grains.get('roles') else 'none' }}]`))
	db, liar := minion("db01", "db"), minion("web01")
	db.TrustedNames, liar.TrustedNames = []string{"roles"}, []string{"roles"}
	roles := value.MapOf("roles", []any{"db"})
	equal(t, x.inRun(db, "roles", "web"), "{'base': ['by_pillar', 'by_config', 'by_opts']}")
	equal(t, x.inRun(liar, "roles", []any{"db"}, "grains", roles, "pillar", value.MapOf("trusted_grains", roles)), "{'base': ['none', 'none']}")
	if got := x.inRun(liar, "pillar", roles); !strings.Contains(got, "would take the run's pillar for the trusted grain roles") {
		t.Error(got)
	}
	liar.Pillar = func(context.Context) (*value.Map, error) { return roles, nil }
	equal(t, x.inRun(liar, "pillar", roles), "{'base': ['by_config', 'none']}")
}

func TestAllGrainsAreFetchedOnlyForTopsAndGroups(t *testing.T) {
	x, m := start(t, roots+"nodegroups = {arm = 'G@cpu:arm'}", topFiles("base: {'G@cpu:arm': [arm]}")), minion("web01", "db")
	m.AllGrains = func(context.Context) (*value.Map, error) { return value.MapOf("cpu", "arm"), nil }
	equal(t, x.get(m, "base", "top.sls"), served(`{"base":{"*":["arm"]}}`))
	opts, err := x.MasterOpts(t.Context(), m)
	must(t, err)
	equal(t, opts.Map("nodegroups").Text("arm"), "*")

	m.AllGrains = func(context.Context) (*value.Map, error) { return nil, errors.New("the store is down") }
	fails(t, x.get(m, "base", "top.sls"), "the store is down")
	equal(t, x.get(m, "prod", "billing.sls"), "")
}

func TestABrokenTopIsAnsweredWithItsLine(t *testing.T) {
	for _, top := range []string{"base: [", "base: {'*': [{{ nope }}]}", "{% include 'nothing' %}"} {
		x, m, reported := start(t, roots, topFiles(top)), minion("web01"), 0
		m.TopFailed = func(error) { reported++ }
		for _, got := range []string{x.get(m, "base", "top.sls"), x.inRun(m, "saltenv", nil)} {
			if strings.HasPrefix(got, "error") || !strings.Contains(got, "The state top failed at top.sls:") || reported == 0 {
				t.Errorf("%s gives %s, and is reported %d times", top, got, reported)
			}
		}
	}
}

func TestMasterOptsTellOfNoOtherMinion(t *testing.T) {
	x := start(t, roots+"state_aggregate = ['pkg']\nnodegroups = {db = 'db01', live = 'L@web01,web02 and I@tier:prod'}", topFiles(stateTop))
	opts, err := x.MasterOpts(t.Context(), minion("web01"))
	must(t, err)
	for key, want := range map[string]string{
		"file_roots": `{"base":[]}`, "nodegroups": `{"db":"E@(?!)","live":"I@tier:prod","web":"*"}`, "state_top": `"top.sls"`, "renderer": `"jinja|yaml"`,
		"state_aggregate": `["pkg"]`, "jinja_env": `{}`, "state_auto_order": "true",
	} {
		equal(t, string(value.JSON(opts.Get(key))), want)
	}
}
