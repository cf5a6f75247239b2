package reaction

import (
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

// newRenderer returns one that renders, for every tag, each of the texts as a file on the host.
func newRenderer(t testing.TB, texts ...string) *Renderer {
	t.Helper()
	templates, err := sls.New(sls.Config{}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for i, text := range texts {
		lab.WriteTree(t, dir, map[string]string{string(rune('a'+i)) + ".sls": text})
	}
	rule, err := ParseRule(value.MapOf("*", "*.sls"))
	if err != nil {
		t.Fatal(err)
	}
	return &Renderer{
		Rules: Rules{rule}, Templates: templates, Path: func(path string) string { return filepath.Join(dir, path) },
		Files: func() (*tree.Snapshot, error) { return tree.Empty("base"), nil },
	}
}

// outcome returns a line for each failure and each reaction.
func outcome(t testing.TB, r *Renderer, data *value.Map) string {
	reactions, failures := r.Render(t.Context(), Event{Tag: "a/b", Data: data, Minion: data.Text("id")})
	var lines []string
	for _, f := range failures {
		lines = append(lines, "FAILED "+f.Err.Error())
	}
	for _, one := range reactions {
		m := one.Map()
		lines = append(lines, string(one.Kind)+"."+one.Fun+" "+value.Repr([]any{m.Get("arg"), m.Get("kwarg"), m.Get("job")}))
	}
	return strings.Join(lines, "\n")
}

func mapOf(t testing.TB, text string) *value.Map {
	data, err := yaml.Load([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return data.(*value.Map)
}

func TestBothStylesOfArguments(t *testing.T) {
	for text, want := range map[string]string{
		"a: {local.state.apply: [tgt: '{{ data.id }}', args: [mods: web, test: true]]}":   `local.state.apply [[], {'mods': 'web', 'test': True}, {'tgt': 'web01'}]`,
		"a: {cmd.cmd.run: [tgt: x, tgt_type: list, arg: ['{{ tag }}'], kwarg: {cwd: /}]}": `local.cmd.run [['a/b'], {'cwd': '/'}, {'tgt': 'x', 'tgt_type': 'list'}]`,
		"a: {local: [test.ping, tgt: x, arg: [ignored], args: {b: 1}]}":                   `local.test.ping [[], {'b': 1}, {'tgt': 'x'}]`,
		"a: {runner.state.orchestrate: [args: [mods: o]]}":                                `runner.state.orchestrate [[], {'mods': 'o'}, None]`,
		"a: {runner.state.orchestrate: [mods: o, pillar: {a: 1}, order: 1]}":              `runner.state.orchestrate [[], {'mods': 'o', 'pillar': {'a': 1}}, None]`,
		"a: {wheel.key.accept: [match: {{ data.id }}]}":                                   `wheel.key.accept [[], {'match': 'web01'}, None]`,
		"a: runner.fileserver.update":                                                     `runner.fileserver.update [[], {}, None]`,
		"a: {runner.x.y: [names: [m, {k: [b: 1]}]]}":                                      "runner.x.y [[], {'name': 'k', 'b': 1}, None]\nrunner.x.y [[], {'name': 'm'}, None]",
		"#!jinja|json\n{\"a\": {\"runner.x.y\": [{\"b\": {{ data | json }}}]}}":           `runner.x.y [[], {'b': {'id': 'web01'}}, None]`,
		"z: runner.a.z\nl: {runner.a.l: [order: last]}\nb: runner.a.b\nf: {wheel.a.f: [order: 1]}": "wheel.a.f [[], {}, None]\nrunner.a.b [[], {}, None]\n" +
			"runner.a.z [[], {}, None]\nrunner.a.l [[], {}, None]",
		"{% if data.id == 'db' %}a: runner.x.y{% endif %}": "",
	} {
		if got := outcome(t, newRenderer(t, text), value.MapOf("id", "web01")); got != want {
			t.Errorf("%s\ngives %s\nwant  %s", text, got, want)
		}
	}
}

func TestAFaultyFileStartsNothingAndStopsNoOther(t *testing.T) {
	for text, want := range map[string]string{
		"[a]":                                    "must give a map",
		"ok: runner.x.y\na: {local.x.y: []}":     "needs a tgt",
		"a: {caller.x.y: []}":                    "minion's own reactor",
		"a: {state.apply: []}":                   "must start with local.",
		"a: {local.x.y: {tgt: x}}":               "needs a list",
		"a: {runner.x.y: [args: [one]]}":         "NAME: VALUE",
		"a: {{ data.absent }}":                   "a.sls:1",
		"#!py\n":                                 `python = "sandbox"`,
		"a: {{ salt['grains.get']('os', 'x') }}": "has none",
		"#!jinja|jinja|yaml\n{{ data.id }}":      "only yaml or json",
	} {
		got := outcome(t, newRenderer(t, text, "b: runner.other.one"), value.MapOf("id", "web01"))
		if failure, rest, _ := strings.Cut(got, "\n"); !strings.Contains(failure, want) || rest != "runner.other.one [[], {}, None]" {
			t.Errorf("%s\ngives %s\nwant a failure with %q", text, got, want)
		}
	}
}

func TestALaterFileReplacesAnID(t *testing.T) {
	if got := outcome(t, newRenderer(t, "a: runner.x.first", "a: runner.x.second"), nil); got != "runner.x.second [[], {}, None]" {
		t.Error(got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for how, text := range lab.Saved("a:\n  runner.x.y:\n    - b: {{ data.id }}\n") {
		if got := outcome(t, newRenderer(t, text), value.MapOf("id", "web01")); got != "runner.x.y [[], {'b': 'web01'}, None]" {
			t.Errorf("%s: %s", how, got)
		}
	}
}

func TestAnIDMeansOneMinion(t *testing.T) {
	r := newRenderer(t, "a:\n  local.x.y:\n    - tgt: {{ data.id }}", "b:\n  wheel.key.accept:\n    - match: {{ data.id }}")
	for _, id := range []string{"web01.example.com", "007", "1.10", "no"} {
		if got := outcome(t, r, value.MapOf("id", id)); strings.Count(got, ": '"+id+"'}") != 2 {
			t.Errorf("%s gives %s", id, got)
		}
	}
	for _, id := range []string{"web*", "web0?", "web[12]", "web,db01", "web or db01"} {
		if got := outcome(t, r, value.MapOf("id", id)); strings.Count(got, "would match other minions") != 2 {
			t.Errorf("%s gives %s", id, got)
		}
	}
}
