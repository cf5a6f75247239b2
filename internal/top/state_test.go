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

func serves(t *testing.T, s State, req Request, env, want string) *Outcome {
	t.Helper()
	text, outcome, err := s.Serve(t.Context(), req, env)
	if err != nil {
		t.Fatal(err)
	}
	body, isJSON := strings.CutPrefix(string(text), "#!json\n")
	if got, err := value.ParseJSON([]byte(body)); !isJSON || err != nil || value.Repr(got) != want {
		t.Errorf("%s is served %s\nwant %s", req.Minion.ID, text, want)
	}
	return outcome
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
  '*': [x]`,
		"base/tops/web.sls": "base:\n  web hosts: [match: target, target: [web01, web02], nginx]",
		"dev/tools.sls":     "", "prod/top.sls": "",
	})
	req.MayUse = func(env string) bool { return env != "prod" }
	outcome := serves(t, s, req, "base", "{'base': {'*': ['common', 'apt', {'dev': 'tools'}, 'nginx']}, 'dev': {}}")
	var places []string
	for _, entry := range outcome.Matches {
		places = append(places, entry.Place.String())
	}
	if got := fmt.Sprint(places); got != "[top.sls:3 top.sls:5 tops/web.sls:2]" {
		t.Errorf("matches: %s", got)
	}
	req.Minion = target.Minion{ID: "web03"}
	serves(t, s, req, "base", "{'base': {'*': ['common']}, 'dev': {}}")

	if again := serves(t, s, req, "base", "{'base': {'*': ['common']}, 'dev': {}}"); again.Matches[0] != outcome.Matches[0] {
		t.Error("the top file was compiled again")
	}
}

func TestSectionInBaseStillSilencesOwnTop(t *testing.T) {
	s, req := setup(t, files{"base/top.sls": "dev: {db*: [a]}", "dev/top.sls": "dev: {'*': [b]}"})
	serves(t, s, req, "base", "{'dev': {'not *': []}}")
	serves(t, s, req, "dev", "{'dev': {'*': ['b']}}")
}

func TestPillarIsAskedForOnlyIfNeeded(t *testing.T) {
	for text, wantCalls := range map[string]int{
		"base: {'G@os:{{ grains.os }}': [web]}":                         0,
		"base: {'I@role:web': [web], 'I@role:db': [db]}":                1,
		"base: {'*': [{{ pillar.role }}]}":                              1,
		"base: {'*': [{{ salt['pillar.get']('role', 'nobody') }}]}":     1,
		"base: {'*': [{{ 'web' if salt.match.pillar('role:web') }}]}\n": 1,
	} {
		s, req := setup(t, files{"base/top.sls": text})
		calls, failure := 0, error(nil)
		req.Pillar = func() (*value.Map, error) { calls++; return value.MapOf("role", "web"), failure }
		if serves(t, s, req, "base", "{'base': {'*': ['web']}}"); calls != wantCalls {
			t.Errorf("%s: %d calls", text, calls)
		}
		failure = errors.New("no pillar")
		if _, _, err := s.Serve(t.Context(), req, "base"); errors.Is(err, failure) != (wantCalls > 0) {
			t.Errorf("%s: with a failing pillar: %v", text, err)
		}
	}
}

func TestBadStateTopIsNeverServedAsEmpty(t *testing.T) {
	for text, want := range map[string]string{
		"base:\n  '*': [{{ nope }}]":                 "top.sls:2: ",
		"{# a\n comment #}\nbase:\n  '*':":           `top.sls:4: target "*" must hold a list`,
		"base:\n  '*':\n    - subfilter: {a: [b]}\n": "top.sls:3: subfilter is not implemented",
	} {
		s, req := setup(t, files{"base/top.sls": text})
		if served, _, err := s.Serve(t.Context(), req, "base"); served != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %s, %v", text, served, err)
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
