package sls

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/config"
	"strait/internal/value"
)

func TestFailsByFileLineAndName(t *testing.T) {
	in := inputFor(t, map[string]string{
		"lib/call.jinja": "\n\n{% do salt.vault.read('x') %}", "lib/twice.yaml": "k: 1\n\nk: 2\n", "lib/syntax.jinja": "\n{% if %}",
		"lib/latin.jinja": "caf\xe9",
	})
	for text, want := range map[string]string{
		"#!py\ndef run(): pass":                           `a.sls:1: the renderer "py" is not supported`,
		"#!yaml|jinja\na: 1":                              "a.sls:1: the renderer jinja needs text",
		"\xff\xfe[\x00":                                   "a.sls:1: bad YAML",
		"a: 1\nb: {{ salt['cmd.run']('true') }}":          `a.sls:2: salt["cmd.run"] is not supported`,
		"{% if 'vault.read' in salt %}{% endif %}":        `a.sls:1: salt["vault.read"] is not supported`,
		"{{ salt.saltutil.runner('manage.up') }}":         `a.sls:1: saltutil.runner("manage.up") is not supported`,
		"\n{{ opts.get('pillar_roots', {}) }}":            `a.sls:2: the option "pillar_roots" is not supported`,
		"{{ salt.config.get('file_roots:base', []) }}":    `a.sls:1: the option "file_roots" is not supported`,
		"{{ salt.mine.get('*', 'x') }}":                   "a.sls:1: mine.get is not available",
		"{{ 'x' | file_hashsum }}":                        "a.sls:1: the filter file_hashsum is not supported",
		"{{ salt.pillar.get('a', saltenv='dev') }}":       "a.sls:1: pillar.get with pillarenv or saltenv is not supported",
		"{{ salt.slsutil.deserialize('yaml', '010') }}":   "a.sls:1: slsutil.deserialize: Salt reads a number with a leading zero",
		"{{ 'next week' | strftime }}":                    "a.sls:1: the date 'next week' is not supported by strftime",
		"{% import 'lib/call.jinja' as c %}":              `lib/call.jinja:3: salt["vault.read"]`,
		"{% import 'lib/syntax.jinja' as c %}":            "lib/syntax.jinja:2: ",
		"a: 1\n{% include 'lib/twice.yaml' %}":            `lib/twice.yaml:3: bad YAML: the key "k" is repeated`,
		"\n{% import_yaml 'lib/twice.yaml' as y %}":       `a.sls:2: cannot load YAML: line 3: the key "k"`,
		"{# 1\n2 #}{% for n in 'ab' %}\nk: 1{% endfor %}": `a.sls:3: bad YAML: the key "k"`,
		"#!json\n{\n\"a\": }":                             "a.sls:3: bad JSON",
		"#jinja2: {}\n\n{{ nope }}":                       "a.sls:3: 'nope' is undefined",
		"#jinja2: {\"trim_blocks\": 5}\n":                 "a.sls:1: bad #jinja2 line",
	} {
		in.Text = []byte(text)
		if result, err := renderer(Config{}).Render(t.Context(), in); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q\n got %s\nwant %s", text, shown(result, err), want)
		}
	}
}

func TestReadsOnlyItsOwnTree(t *testing.T) {
	dir := write(t, map[string]string{"tree/inside.txt": "in", "outside.txt": "out"})
	r, files := renderer(Config{}), base(dir+"/tree")
	for _, form := range []string{"{%% import_text %q as v %%}v: {{ v }}", "{%% if salt.pillar.file_exists(%q) %%}v: in{%% endif %%}"} {
		for name, allowed := range map[string]bool{"inside.txt": true, "../outside.txt": false, "x/../../outside.txt": false, dir + "/outside.txt": false} {
			result, err := r.Render(t.Context(), &Input{Files: files, SaltEnv: "base", Text: fmt.Appendf(nil, form, name)})
			if allowed != (err == nil) || allowed && shown(result, err) != "{'v': 'in'}" {
				t.Errorf("%s with %s gives %s", form, name, shown(result, err))
			}
		}
	}
	if _, err := r.Render(t.Context(), &Input{Files: files, SaltEnv: "dev", Path: "inside.txt"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("another environment gives %v", err)
	}
}

func TestStopsAtTheLimits(t *testing.T) {
	in := inputFor(t, map[string]string{"self.jinja": "{% include 'self.jinja' %}"})
	const spin = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"
	for _, text := range []string{
		spin,
		"{% include 'self.jinja' %}",
		"{% set s = '{{ salt.slsutil.renderer(string=s, s=s) }}' %}{{ salt.slsutil.renderer(string=s, s=s) }}",
		"a: [{{ '1,' * 100000 }}]",
		"{{ '::/0' | network_hosts }}",
		"{{ range(20) | permutations | list }}",
		"{{ 'ab' | product(repeat=2 ** 50) | list }}",
		"{{ (2 ** 40) | random_str }}",
		"{{ salt.random.get_str(2 ** 40) }}",
		"{{ ('a' * 5000) | regex_replace('', 'b' * 5000) }}",
		`{{ 'x' | regex_replace('(y)', '\\1' * 100000) }}`,
		"{% set s = 'x' * 100000 %}{% for _ in range(99) %}{% do salt[s][s] %}{% endfor %}",
		"{% set s = ('x' * 100000) | json %}{% for _ in range(99) %}{% do s | load_json %}{% endfor %}",
		"{% set s = 'x' * 100000 %}{% for _ in range(99) %}{% do s | load_yaml %}{% endfor %}",
		"{% do ('[&a !!binary ' ~ 'eHh4' * 25000 ~ ', *a' * 99 ~ ']') | load_yaml %}",
		"{% for n in range(99) %}{% do salt.match.pcre('a' * 999 ~ n) %}{% endfor %}",
		"{{ 1 | json_query('[@, @] | ' * 60 ~ 'to_string(@)') }}",
		"{{ 1 | json_query('(' * 5000) }}",
		"{% set l = [] %}{% do l.append(l) %}{{ l | flatten }}",
		"{% set l = [] %}{% do l.append(l) %}{{ l | yaml }}",
		"{% set d = {} %}{% do d.update(d=d) %}{{ d }}",
		"{% set d = {} %}{% do d.update(d=d) %}{% do salt.slsutil.merge(d, d) %}",
	} {
		in.Text = []byte(text)
		if result, err := renderer(Config{HostConfig: HostConfig{MaxSteps: 200_000, MaxBytes: 1 << 20}}).Render(t.Context(), in); !errors.Is(err, ErrLimit) {
			t.Errorf("%s gives %.200s", text, shown(result, err))
		}
	}
	in.Text = []byte(spin)
	_, err := renderer(Config{HostConfig: HostConfig{MaxSteps: 1 << 50, MaxBytes: 1 << 40, Timeout: config.Duration(time.Millisecond)}}).Render(t.Context(), in)
	if !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), "more than 1ms") {
		t.Errorf("the time-out gives %v", err)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, save := range []func(string) string{
		func(s string) string { return s + "\n" },
		func(s string) string { return s },
		func(s string) string { return "\uFEFF" + strings.ReplaceAll(s+"\n", "\n", "\r\n") },
	} {
		in := inputFor(t, map[string]string{
			"a.sls":  save("#!jinja|json\n#jinja2: {\"trim_blocks\": true}\n{% import_json 'b.json' as b %}\n{% import_text 'c.txt' as c %}\n{{ [b, c] | json }}"),
			"b.json": save("{\n\"k\": 1}"), "c.txt": save("one\ntwo"),
		})
		if got, want := shown(renderer(Config{}).Render(t.Context(), in)), `[{'k': 1}, 'one\ntwo']`; got != want {
			t.Errorf("%q gives %s, want %s", save("x"), got, want)
		}
	}
}

func TestSettings(t *testing.T) {
	const text = "a: |\n  {% if true %}\n  x{{ nope }}\n  {% endif %}\n"
	trimmed := JinjaEnv{TrimBlocks: true, LstripBlocks: true}
	for _, c := range []struct {
		cfg       Config
		sls, want string
	}{
		{Config{}, "a", "a.sls:3: 'nope' is undefined"},
		{Config{OwnConfig: OwnConfig{AllowUndefined: true, JinjaSLSEnv: trimmed}}, "a", `{'a': 'x\n'}`},
		{Config{OwnConfig: OwnConfig{AllowUndefined: true, JinjaSLSEnv: trimmed}}, "", `{'a': '\nx\n'}`},
		{Config{OwnConfig: OwnConfig{AllowUndefined: true, JinjaEnv: trimmed}}, "", `{'a': 'x\n'}`},
		{Config{OwnConfig: OwnConfig{AllowUndefined: true, TrimBlocks: true, LstripBlocks: true}}, "a", `{'a': 'x\n'}`},
		{Config{OwnConfig: OwnConfig{Pipeline: "yaml"}}, "a", `{'a': '{% if true %}\nx{{ nope }}\n{% endif %}\n'}`},
	} {
		if got := shown(renderer(c.cfg).Render(t.Context(), &Input{Path: "a.sls", SLS: c.sls, Text: []byte(text)})); got != c.want {
			t.Errorf("%+v gives %s, want %s", c, got, c.want)
		}
	}
	for _, cfg := range []Config{{OwnConfig: OwnConfig{Pipeline: "mako|yaml"}}, {HostConfig: HostConfig{MaxSteps: -1}}, {OwnConfig: OwnConfig{JinjaEnv: JinjaEnv{NewlineSequence: "x"}}}, {HostConfig: HostConfig{GPGKeyDir: t.TempDir()}}} {
		if _, err := New(cfg, zap.NewNop()); err == nil {
			t.Errorf("%+v is accepted", cfg)
		}
	}
}

// Salt 3008.6 cannot be asked about these: its ifelse fails in a pillar, and the others need a running master.
func TestMineDefaultsAndIfElse(t *testing.T) {
	calls := 0
	in := &Input{ID: "web01", Defaults: mapOf("{tpldir: mine, list: [1]}"), Text: []byte(`
direct: {{ salt.mine.get('web*', 'ip', exclude_minion=True) }}
runner: {{ salt.saltutil.runner('mine.get', tgt='G@a:b', fun='ip', tgt_type='compound').web01 }}
args: {{ salt.saltutil.runner('mine.get', arg=[['a']], kwarg={'fun': 'ip', 'tgt_type': 'list'}).web01 }}
rest: {{ [tpldir, list.pop(), ifelse('db*', 1, 'web*', 2, 3), ifelse(false, 1, true, 2, 3), ifelse('db*', 1, 3)] }}`)}
	in.Mine = func(_ context.Context, tgt, fun any, tgtType string) (*value.Map, error) {
		calls++
		return value.MapOf("web01", []any{tgt, fun, tgtType}, "web02", 2), nil
	}
	const want = "{'direct': {'web02': 2}, 'runner': ['G@a:b', 'ip', 'compound'], 'args': [['a'], 'ip', 'list'], 'rest': ['mine', 1, 2, 2, 3]}"
	r := renderer(Config{})
	for round := range 2 {
		if got := shown(r.Render(t.Context(), in)); got != want || calls != 3*(round+1) {
			t.Errorf("after %d calls\n got %s\nwant %s", calls, got, want)
		}
	}
}

func TestChangesCarryOnlyWhereAsked(t *testing.T) {
	grains := mapOf("{roles: [web]}")
	r, in := renderer(Config{}), &Input{Grains: grains, Text: []byte("{% do grains.roles.append('db') %}db: {{ salt.match.grain('roles:db') }}")}
	result := must(r.Render(t.Context(), in))
	if got := shown(result, nil); got != "{'db': True}" || result.Repeatable {
		t.Errorf("got %s, repeatable: %v", got, result.Repeatable)
	}
	if !result.Carry(in) || in.Grains.String() != "{'roles': ['web', 'db']}" || grains.String() != "{'roles': ['web']}" {
		t.Errorf("carried %s, from %s", in.Grains, grains)
	}
}

func TestLinesAreThoseOfTheSource(t *testing.T) {
	in := inputFor(t, map[string]string{
		"a.sls":     "{# a\nb #}\nbase:\n{% for n in [1, 2] %}\n  web{{ n }}:\n    - x\n{% endfor %}\n{% include 'more.yaml' %}\n",
		"more.yaml": "\n  db: [y]\n",
	})
	in.Lines = true
	result := must(renderer(Config{}).Render(t.Context(), in))
	for want, path := range map[string][]any{"a.sls:5": {"base", "web2"}, "a.sls:6": {"base", "web2", 0}, "more.yaml:2": {"base", "db"}} {
		if file, line := result.Line(path...); fmt.Sprintf("%s:%d", file, line) != want {
			t.Errorf("%v is at %s:%d, want %s", path, file, line, want)
		}
	}
}

func TestLogIsBounded(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	text := "{% for n in range(500) %}{% do salt.log.debug('x') %}{% do salt.log.error('y' * 9000) %}{% endfor %}"
	must(must(New(Config{}, zap.New(core))).Render(t.Context(), &Input{Text: []byte(text)}))
	if logs.FilterField(zap.String("text", strings.Repeat("y", maxLogBytes))).Len() != maxLogLines || logs.Len() != maxLogLines {
		t.Errorf("%d lines were logged", logs.Len())
	}
}

func TestScan(t *testing.T) {
	scan := must(renderer(Config{}).Scan(t.Context(), &Input{Text: []byte(`{{ grains.os.lower() }} {{ grains.items() }}
{% if false %}{{ grains['a'] }} {{ grains.get('b', 'no') }} {{ salt['cmd.run']('x') }}{% endif %}
{{ salt['grains.get']('c:d', 'no') }} {{ salt.grains.filter_by({}) }} {{ salt.grains.filter_by({}, grain='e') }}
{{ salt.match.compound('G@f:1 and I@no:2') }} {{ salt.pillar.get('no') }} {{ salt.vault.read('x') }}`)}))
	if want := []Use{{"os", 1}, {"a", 2}, {"b", 2}, {"c", 3}, {"os_family", 3}, {"e", 3}, {"f", 4}}; !slices.Equal(scan.Grains, want) {
		t.Errorf("grains are %v, want %v", scan.Grains, want)
	}
	if want := []Use{{"cmd.run", 2}, {"vault.read", 4}}; !slices.Equal(scan.Unsupported, want) {
		t.Errorf("unsupported are %v, want %v", scan.Unsupported, want)
	}
}
