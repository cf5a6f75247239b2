package top

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
)

type files = map[string]string

// setup returns a request by web01 over files, whose first folder is their environment.
func setup(t *testing.T, content files) (State, Request) {
	t.Helper()
	dir, roots := lab.WriteTree(t, t.TempDir(), content), map[string][]string{}
	for path := range content {
		env, _, _ := strings.Cut(path, "/")
		roots[env] = []string{filepath.Join(dir, env)}
	}
	source := tree.Watch(roots, zap.NewNop())
	t.Cleanup(source.Close)
	snapshot, err := source.Current()
	if err != nil {
		t.Fatal(err)
	}
	renderer, err := sls.New(sls.Config{}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	minion := target.Minion{ID: "web01", Grains: value.MapOf("id", "web01", "os", "Debian")}
	return State{Renderer: renderer}, Request{Minion: minion, Snapshot: snapshot}
}

func serves(t *testing.T, s State, req Request, env, want string) {
	t.Helper()
	text, err := s.Serve(t.Context(), req, env)
	if err != nil {
		t.Fatal(err)
	}
	body, isJSON := strings.CutPrefix(string(text), "#!json\n")
	if got, err := value.ParseJSON([]byte(body)); !isJSON || err != nil || value.Repr(got) != want {
		t.Errorf("%s is served %s\nwant %s", req.Minion.ID, text, want)
	}
}

func matchesOf(t *testing.T, s State, req Request) []*Entry {
	t.Helper()
	outcome, err := s.Highstate(t.Context(), req, "")
	if err != nil {
		t.Fatal(err)
	}
	return outcome.Matches
}

func TestServeShowsOnlyOwnMatches(t *testing.T) {
	s, req := setup(t, files{
		"base/top.sls": `include: [tops.*]
base:
  '*': [common]
  db01: [postgres]
  os:Debian: [match: grain, apt, common, dev: tools, prod: vault]
dev:
  db*: [debug]
prod:
  '*': [secrets]
gone:
  db*: [x]`,
		"base/tops/web.sls": "base:\n  web hosts: [match: target, target: [web01, web02], nginx]",
		"dev/tools.sls":     "", "prod/top.sls": "",
	})
	req.MayUse = func(env string) bool { return env != "prod" }
	serves(t, s, req, "base", "{'base': {'*': ['common', 'apt', {'dev': 'tools'}, 'nginx']}, 'dev': {}}")
	matches := matchesOf(t, s, req)
	var places []string
	for _, entry := range matches {
		places = append(places, entry.Place.String())
	}
	if got := fmt.Sprint(places); got != "[top.sls:3 top.sls:5 tops/web.sls:2]" {
		t.Errorf("matches: %s", got)
	}
	req.Minion = target.Minion{ID: "web03"}
	serves(t, s, req, "base", "{'base': {'*': ['common']}, 'dev': {}}")

	if matchesOf(t, s, req)[0] != matches[0] {
		t.Error("the top file was compiled again")
	}
}

func TestSectionInBaseStillSilencesOwnTop(t *testing.T) {
	s, req := setup(t, files{"base/top.sls": "dev: {db*: [a]}", "dev/top.sls": "dev: {'*': [b]}"})
	serves(t, s, req, "base", "{'dev': {'not *': []}}")
	serves(t, s, req, "dev", "{'dev': {'*': ['b']}}")
}

func TestASectionForNoEnvironmentFailsWhomItMatches(t *testing.T) {
	s, req := setup(t, files{"base/top.sls": "base: {'*': [a]}\nprdo: {web*: [b]}"})
	serves(t, s, req, "base", "{'base': {'*': ['a']}, 'prdo': {'*': ['b']}}")
}

func TestOwnPillarIsCompiledOnlyIfNeeded(t *testing.T) {
	for text, wantCalls := range map[string]int{
		"base: {'G@os:{{ grains.os }}': [web]}":                         0,
		"base: {'*': [{{ 'web' if salt.match.glob('web*') }}]}":         0,
		"base: {'I@role:web': [web], 'I@role:db': [db]}":                1,
		"base: {'*': [{{ pillar.role }}]}":                              1,
		"base: {'*': [{{ salt['pillar.get']('role', 'nobody') }}]}":     1,
		"base: {'*': [{{ 'web' if salt.match.pillar('role:web') }}]}\n": 1,
	} {
		s, req := setup(t, files{"base/top.sls": text})
		calls, failure := 0, error(nil)
		req.NoRun, req.OwnPillar = true, func() (*value.Map, error) { calls++; return value.MapOf("role", "web"), failure }
		if matches := matchesOf(t, s, req); len(matches) != 1 || matches[0].SLS[0].Name != "web" || calls != wantCalls {
			t.Errorf("%s: %v after %d calls", text, matches, calls)
		}
		failure = errors.New("no pillar")
		if _, err := s.Highstate(t.Context(), req, ""); errors.Is(err, failure) != (wantCalls > 0) {
			t.Errorf("%s: with a failing pillar: %v", text, err)
		}
	}
}

func TestATopThatReadsTheRunIsAnsweredByMasterTops(t *testing.T) {
	for _, text := range []string{
		"base: {'I@tier:prod': [right], 'I@tier:dev': [wrong]}",
		"base: {'tier:prod': [match: pillar, right], db*: [wrong]}",
		"base: {'*': [{{ 'right' if pillar.tier == 'prod' else 'wrong' }}]}",
		"base: {'*': [{{ 'right' if opts.get('pillarenv') == 'prod' else 'wrong' }}]}",
		"base: {'*': [{{ salt['config.get']('machine_role', 'wrong') }}]}",
		"base: {ours: [match: target, target: 'web* and G@os:Debian', {{ opts.machine_role }}]}",
		"base: {'*': [{{ salt['cp.list_states']()|first }}]}",
		"include: [more]",
	} {
		s, req := setup(t, files{"base/top.sls": text, "base/more.sls": "base: {'I@tier:prod': [right]}", "dev/top.sls": "dev: {'*': [d]}"})
		req.List = func(string) ([]string, error) { return []string{"right/init.sls", "top.sls", "README"}, nil }
		serves(t, s, req, "base", "{'base': {'not *': []}}")
		serves(t, s, req, "dev", "{'dev': {'not *': []}}")
		req.Opts, req.Minion.Pillar = value.MapOf("pillarenv", "prod", "machine_role", "right"), value.MapOf("tier", "prod")
		for saltenv, want := range map[string]string{"": "{'base': ['right'], 'dev': ['d']}", "dev": "{'dev': ['d']}"} {
			if states, err := s.MasterTops(t.Context(), req, saltenv); err != nil || states.String() != want {
				t.Errorf("%s in %q: %v, %v", text, saltenv, states, err)
			}
		}
	}
}

func TestATopThatNeedsTheMinionIsHandedOverIfThatIsSafe(t *testing.T) {
	const call = "{% set n = salt['cmd.run']('true') %}\n"
	for text, refusal := range map[string]string{
		call + "base: {'G@os:Debian': [roles.db], 'I@roles:db': [b], N@web: [c], {{ grains.id }}: [d]}": "",
		call + "# no G@roles:db here\nbase: {'*': [{{ pillar.get('roles') }}]}":                         "",
		"{% if opts.get('x') %}" + call + "{% endif %}base: {}":                                         "",
		"{% if 'site.role' in salt %}{% endif %}base: {}":                                               "",
		"{% if salt['zfs.list'] is defined %}{% endif %}base: {}":                                       "",
		"{% do grains.update({'a': 1}) %}base: {'G@a:1': [a]}":                                          "",
		"#!py\ndef run(): return {}":                                                                    "",
		"base: {'*': [{match: glob, subfilter: {a: [b]}}]}":                                             "",
		"base: {'a:b': [match: data, a]}":                                                               "",

		call + "base: {'G@roles:db': [a]}":                             "top.sls:2: a minion would take its own word for the trusted grain roles",
		call + "base:\n  roles:db: [match: grain, a]":                  "top.sls:3: a minion would take its own word for the trusted grain roles",
		call + "{{ grains.get('roles') }}":                             "the trusted grain roles",
		call + "{{ salt['config.get']('roles:a') }}":                   "the trusted grain roles",
		call + "{{ salt.grains.filter_by({}, grain='roles') }}":        "the trusted grain roles",
		call + "{{ 'roles' in grains }}":                               "the trusted grain roles",
		"#!py\ndef run(): return __grains__['roles']":                  "the trusted grain roles",
		call + "{{ grains[n] }}":                                       "may be a trusted one",
		call + "{{ salt['grains.get'](n) }}":                           "may be a trusted one",
		call + "{% set g = grains %}":                                  "may be a trusted one",
		call + "base: {'G@{{ n }}:db': [a]}":                           "may be a trusted one",
		call + "base: {'I@trusted_grains:roles:db': [a]}":              "the trusted grain roles",
		call + "{% include n %}":                                       "top.sls:2: the file that is named here",
		call + "{% from 'roles.jinja' import roles %}":                 "roles.jinja:1: a minion would take",
		call + "include:\n  - tops.*":                                  "tops/db.sls:1: a minion would take",
		call + "include: [hidden]":                                     "hidden.sls: a file rule hides",
		call + "base: {ours: [match: target, target: web*, a]}":        "top.sls:2: a minion cannot read a named entry",
		call + "base:\n  L@" + strings.Repeat("web01,", 200) + ": [a]": "top.sls:3: a minion cannot read so long a key",
	} {
		s, req := setup(t, files{
			"base/top.sls": text, "base/roles.jinja": "{% set roles = grains.roles %}", "base/tops/db.sls": "base: {'G@roles:db': [a]}",
			"base/hidden.sls": "",
		})
		req.Trusted, req.MayRead = []string{"roles"}, func(_, path string) bool { return path != "hidden.sls" }
		served, err := s.Serve(t.Context(), req, "base")
		states, errTops := s.MasterTops(t.Context(), req, "")
		if refusal == "" && (string(served) != text || err != nil || errTops != nil || states.Len() > 0) {
			t.Errorf("%s\nis served as %s, then %v: %v, %v", text, served, states, err, errTops)
		}
		if refusal != "" && (err == nil || errTops == nil || !strings.Contains(forMinion(err), refusal)) {
			t.Errorf("%.100s\ngives %v and %v, want %s", text, err, errTops, refusal)
		}
	}
}

func TestABrokenTopTellsTheMinionItsLineAndNothingMore(t *testing.T) {
	for text, want := range map[string]string{
		"base:\n  '*': [{{ secret }}]":                    "top.sls:2.",
		"{# a\n comment #}\nbase:\n  secret:":             "top.sls:4.",
		"base:\n  '*': [{{ pillar.tier }}]\n secret: [a]": "top.sls:3.",
		"include: [more]":                                 "more.sls:1.",
	} {
		s, req := setup(t, files{"base/top.sls": text, "base/more.sls": "{% secret %}"})
		req.Minion.Pillar = value.MapOf("tier", "prod")
		_, err := s.MasterTops(t.Context(), req, "")
		if told := forMinion(err); err == nil || !strings.Contains(told, want) || strings.Contains(told, "secret") {
			t.Errorf("%s: %v, of which the minion is told: %s", text, err, told)
		}
	}
}

func TestABrokenTopFailsOnlyTheRunsThatReadIt(t *testing.T) {
	s, req := setup(t, files{"base/top.sls": "base: {'*': [a]}\ndev: {db*: [b]}", "dev/top.sls": "dev: ["})
	serves(t, s, req, "base", "{'base': {'*': ['a']}, 'dev': {'not *': []}}")
	for saltenv, fails := range map[string]bool{"": true, "dev": true, "base": false} {
		if _, err := s.MasterTops(t.Context(), req, saltenv); (err != nil) != fails {
			t.Errorf("in %q: %v", saltenv, err)
		}
	}
}

func TestHighstate(t *testing.T) {
	s, req := setup(t, files{
		"base/top.sls": "base: {'*': [b]}\ndev: {'*': [bd]}\nqa: {'*': [bq]}",
		"dev/top.sls":  "dev: {'*': [d]}\nbase: {'*': [db]}", "qa/x.sls": "", "prod/top.sls": "prod: {'*': [p]}",
	})
	for _, c := range []struct {
		settings      Settings
		saltenv, want string
	}{
		{Settings{}, "", "[b bd bq p]"},
		{Settings{}, "dev", "[d]"},
		{Settings{EnvOrder: []string{"prod", "dev"}}, "", "[p d]"},
		{Settings{StateTopSaltenv: "base"}, "", "[b bd bq]"},
		{Settings{MergingStrategy: "same"}, "", "[b d p bq]"},
		{Settings{MergingStrategy: "merge_all"}, "", "[b db bd d bq p]"},
	} {
		s.Settings = c.settings
		outcome, err := s.Highstate(t.Context(), req, c.saltenv)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, entry := range outcome.Matches {
			for _, ref := range entry.SLS {
				names = append(names, ref.Name)
			}
		}
		if got := fmt.Sprint(names); got != c.want {
			t.Errorf("%+v in %q: %s, want %s", c.settings, c.saltenv, got, c.want)
		}
	}
}
