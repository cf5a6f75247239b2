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

func TestPillarIsFetchedOnlyForATopThatNeedsIt(t *testing.T) {
	good, bad := minion("web01"), minion("web01")
	good.Pillar = func(context.Context) (*value.Map, error) { return value.MapOf("app", "shop"), nil }
	bad.Pillar = func(context.Context) (*value.Map, error) { return nil, errors.New("no pillar today") }
	if got := start(t, roots, topFiles(stateTop)).get(bad, "base", "top.sls"); !strings.Contains(got, "nginx") {
		t.Error(got)
	}
	for _, top := range []string{"base: {'I@app:shop': [shop]}", "base: {'*': [{{ pillar.get('app', 'none') }}]}"} {
		x := start(t, roots, topFiles(top))
		equal(t, x.get(good, "base", "top.sls"), served(`{"base":{"*":["shop"]}}`))
		fails(t, x.get(bad, "base", "top.sls"), "no pillar today")
	}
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

func TestABrokenTopFails(t *testing.T) {
	for _, top := range []string{"base: [", "base: {'*': [{{ salt['cmd.run']('id') }}]}", "{% include 'nothing' %}"} {
		fails(t, start(t, roots, topFiles(top)).get(minion("web01"), "base", "top.sls"), "top.sls")
	}
}

func TestMasterOptsTellOfNoOtherMinion(t *testing.T) {
	x := start(t, roots+"state_aggregate = ['pkg']\nnodegroups = {db = 'db01'}", topFiles(stateTop))
	opts, err := x.MasterOpts(t.Context(), minion("web01"))
	must(t, err)
	for key, want := range map[string]string{
		"file_roots": `{"base":[]}`, "nodegroups": `{"db":"E@(?!)","web":"*"}`, "state_top": `"top.sls"`, "renderer": `"jinja|yaml"`,
		"state_aggregate": `["pkg"]`, "jinja_env": `{}`, "state_auto_order": "true",
	} {
		equal(t, string(value.JSON(opts.Get(key))), want)
	}
}
