package jinja

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"strait/internal/jinja/py"
	"strait/internal/jinja/syntax"
	"strait/internal/value"
)

func parse(t testing.TB, env *Env, source string) *Template {
	t.Helper()
	tmpl, err := env.Parse("main", source, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return tmpl
}

func render(t testing.TB, tmpl *Template, in Input) *Output {
	t.Helper()
	out, err := tmpl.Render(newThread(t), in)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func vars(m map[string]any) func(string) (any, bool) {
	return func(name string) (any, bool) {
		v, ok := m[name]
		return v, ok
	}
}

func TestErrorsSayWhereAndWhat(t *testing.T) {
	files := map[string]string{
		"lib":    "\n{% macro m(a) %}\n{{ a.b }}{% endmacro %}",
		"broken": "\n\n{% if %}",
	}
	for source, want := range map[string]string{
		"a\r\n{{ nothing }}":                        "main:2: 'nothing' is undefined",
		"{% set d = {\n'a': 1,\n'b': {}.c + 1} %}":  "main:3: 'dict object' has no attribute 'c'",
		"{% if 0 %}\n{% elif 'a' > 1 %}{% endif %}": "main:2: '>' not supported between instances of 'str' and 'int'",
		"{# \n #}{{ 1 -}}\n\n{{ [][0] }}":           "main:4: list object has no element 0",
		"{{ 'ab' is sameas('a' ~ 'b') }}":           "main:1: sameas cannot tell whether two equal values of the type str are one object, which in Python depends on how they were made; use ==",
		"\n{{ 1 | nothing }}":                       "main:2: no filter named 'nothing'",
		"\n{% for x in y %}\n\n":                    "main:2: this 'for' is never closed with 'endfor'",
		"{% if 1 %}\n{% endfor %}":                  "main:2: unknown tag 'endfor'; the 'if' of line 1 is waiting for 'endif' or 'elif' or 'else'",
		"\n{{ 'a }}\n":                              "main:2: this string is never closed",
		"a\n\xff":                                   "main:2: the text is not UTF-8",
		"{% trans %}":                               "main:1: unknown tag 'trans'",
		"\n{% include 'absent' %}":                  `main:2: template "absent": file does not exist`,
		"{% include 'broken' %}":                    "broken:3: expected an expression, got the end of the statement",
		"{% from 'lib' import m %}{{ m(1) }}":       "lib:3: 'int object' has no attribute 'b'",
		"{% from 'lib' import m %}{{ m(1, 2) }}":    "main:1: macro 'm' takes not more than 1 argument(s)",
		"{{ 'a' | indent([]) }}":                    "main:1: indent(): 'width' must be an integer, not list",

		// Jinja gives these a result, but none that could be meant or matched.
		"{{ [1] | map('string') }}":  "main:1: a generator cannot be printed; add '| list' or '| join'",
		"{{ {'keys': 1}.keys }}":     "main:1: a method cannot be printed; call it, or for a key such as 'items' or 'values', write ['items']",
		"{{ (-1) ** 0.5 }}":          "main:1: complex numbers are not implemented",
		"{{ (1).to_bytes() }}":       "main:1: int.to_bytes is not implemented",
		"{{ 'a'.encode('cp1252') }}": `main:1: the encoding "cp1252" is not implemented`,
		"{% set x %}{% include 'lib' without context %}{% endset %}": "main:1: 'include' without context is not supported " +
			"in a macro or a captured block, where Jinja misplaces its text",
	} {
		_, err := testCase{source: source, files: files}.render(newThread(t))
		if _, ok := errors.AsType[*Error](err); !ok || err.Error() != want {
			t.Errorf("%q\n got %v\nwant %s", source, err, want)
		}
	}
}

// modules answers both functions['a.b'] and functions.a.b.
type modules struct{ prefix string }

func (modules) TypeName() string { return "modules" }

func (m modules) Item(t *py.Thread, key any) (any, bool) { return m.Attr(t, t.Str(key)) }

func (m modules) Attr(_ *py.Thread, name string) (any, bool) {
	if m.prefix+name != "dict.mark" {
		return modules{name + "."}, name == "dict"
	}
	return py.NewFunc("mark(d, key='seen')", func(t *py.Thread, a py.Args) any {
		a.Dict(0).Set(t, a.At(1), t.Host)
		return nil
	}), true
}

func TestHostExtensions(t *testing.T) {
	env := &Env{
		Filters: map[string]*py.Func{
			"upper": py.NewFunc("upper(s)", func(*py.Thread, py.Args) any { return "replaced" }),
			"words": py.NewFunc("words(s)", func(t *py.Thread, a py.Args) any { return t.FromValue(strings.Fields(t.Str(a.At(0)))) }),
		},
		Tests:   map[string]*py.Func{"short": py.NewFunc("short(s, n=2)", func(_ *py.Thread, a py.Args) any { return len(a.Str(0)) < a.Int(1) })},
		Globals: map[string]any{"functions": modules{}},
		Tags: map[string]syntax.Tag{
			"import_words": {Kind: syntax.ImportTag, Filter: "words"},
			"load_words":   {Kind: syntax.CaptureTag, Filter: "words", End: "endload"},
			"timed":        {Kind: syntax.LabelTag, End: "endtimed"},
		},
		Finalize: func(_ *py.Thread, v any) any {
			if v == nil {
				return "null"
			}
			return v
		},
	}
	for source, want := range map[string]string{
		"{{ 'a' | upper }} {{ ['a'] | map('upper') | list }}":                                           "replaced ['replaced']",
		"{{ 'a' is short }} {{ ['a', 'abc', 'abcd'] | select('short', n=4) | list }}":                   "True ['a', 'abc']",
		"{% set x = 1 %}{% import_words 'f' as a %}{% import_words 'f' as b with context %}{{ a + b }}": "['w', '0', 'w', '1']",
		"{% load_words as a %}x {{ 1 }}{% endload %}{{ a }}":                                            "['x', '1']",
		"{% timed as 'label' %}{% set a = 1 %}x{% endtimed %}{{ a }}":                                   "x1",
		"{{ none }} {{ [none] }}": "null [None]",
		"{% set d = {} %}{% do functions['dict.mark'](d) %}{% do functions.dict.mark(d, key=1) %}{{ d }} {{ functions.a is defined }}": "{'seen': 'host', 1: 'host'} False",
	} {
		thread := newThread(t)
		thread.Host = "host"
		out, err := parse(t, env, source).Render(thread, Input{Load: loader(env, map[string]string{"f": "w {{ x | d(0) }}"}, Options{})})
		if err != nil || out.Text != want {
			t.Errorf("%s\n got %v, %v\nwant %s", source, out, err, want)
		}
	}
}

func TestPanicInAFunctionFailsOnlyTheRender(t *testing.T) {
	env := &Env{Globals: map[string]any{"f": py.NewFunc("f()", func(*py.Thread, py.Args) any { panic("slip") })}}
	_, err := parse(t, env, "\n{{ f() }}").Render(newThread(t), Input{})
	if !errors.Is(err, errBug) || !strings.HasPrefix(err.Error(), "main:2: ") {
		t.Errorf("got %v", err)
	}
}

func TestLoaderGlobalsReachOnlyTemplatesWithoutContext(t *testing.T) {
	var env Env
	var asked []string
	load := loader(&env, map[string]string{"a": "{% import 'b' as b %}{{ file }}>{{ b }}", "b": "{{ file }}"}, Options{})
	out := render(t, parse(t, &env, "{% import 'a' as a %}{{ a }} {% include 'a' %} {{ file }}"), Input{
		Vars: vars(map[string]any{"file": "main"}),
		Load: func(name, from string) (*Template, map[string]any, error) {
			asked = append(asked, from+":"+name)
			tmpl, _, err := load(name, from)
			return tmpl, map[string]any{"file": name}, err
		},
	})
	if want := "a>b main>b main"; out.Text != want || !slices.Equal(asked, []string{"main:a", "a:b"}) {
		t.Errorf("got %q after loading %v, want %q", out.Text, asked, want)
	}
}

func TestWatchNotesWhatWasRead(t *testing.T) {
	data := func() *value.Map { return value.MapOf("os", "Debian", "roles", []string{"web"}, "id", "a") }
	for _, c := range []struct {
		source, text, keys string
		whole, changed     bool
	}{
		{source: "{{ g is mapping }}{% set h = g %}{{ h | d(1) is defined }}", text: "TrueTrue"},
		{source: "{{ g.os }} {{ g['os'] }} {{ g.get('rack') }} {{ 'id' in g }} {{ g.rack is defined }}", text: "Debian Debian None True False", keys: "os rack id"},
		{source: "{{ '%(os)s' % g }} {{ '{0.id}'.format(g) }} {{ [g] | map(attribute='roles.0') | join }}", text: "Debian a web", keys: "os id roles"},
		{source: "{{ g.id }}{{ g | list }}", text: "a['os', 'roles', 'id']", keys: "id", whole: true},
		{source: "{{ g | length }}", text: "3", whole: true},
		{source: "{% if g %}{% endif %}", whole: true},
		{source: "{{ g == {} }}", text: "False", whole: true},
		{source: "{{ g.get(1) }}", text: "None", whole: true},
		{source: "{% do g.roles.append('db') %}{{ g.roles }}", text: "['web', 'db']", keys: "roles", changed: true},
		{source: "{% do g.roles.pop() %}{{ g.values() | list }}", text: "['Debian', [], 'a']", keys: "roles", whole: true, changed: true},
		{source: "{% do g.update(os='Debian') %}", whole: true},
		{source: "{% do g.pop('os') %}", whole: true, changed: true},
		{source: "{% do g.clear() %}{{ g.os is defined }}", text: "False", whole: true, changed: true},
		{source: "{% do g.update(os=g.pop('os')) %}", whole: true, changed: true},
	} {
		shared := data()
		w := py.NewWatch(shared)
		out := render(t, parse(t, &Env{}, c.source), Input{Vars: vars(map[string]any{"g": w.Dict})})
		keys, changed := strings.Trim(fmt.Sprint(w.Keys), "[]"), w.Changed(newThread(t))
		if out.Text != c.text || keys != c.keys || w.Whole != c.whole || changed != c.changed {
			t.Errorf("%s: got %q, keys %q, whole %v, changed %v", c.source, out.Text, keys, w.Whole, changed)
		}
		if !value.Equal(shared, data()) {
			t.Errorf("%s changed the shared data to %v", c.source, shared)
		}
	}
}

func TestVarsAreAskedForOnceAndOnlyIfMentioned(t *testing.T) {
	asked := map[string]int{}
	tmpl := parse(t, &Env{}, "{% set own = 1 %}{% for i in [1, 2] %}{{ own }}{{ a }}{{ b is defined }}{% endfor %}")
	render(t, tmpl, Input{Vars: func(name string) (any, bool) {
		asked[name]++
		return "", name == "a"
	}})
	if !maps.Equal(asked, map[string]int{"a": 1, "b": 1}) {
		t.Errorf("asked for %v", asked)
	}
}

func TestChanceMakesARenderUnrepeatable(t *testing.T) {
	for source, want := range map[string]bool{
		"{{ [1, 2] | random }}": true, "{{ lipsum() }}": true, "{{ [[1]] | map('random') | list }}": true,
		"{{ [1, 2] | random if false }}": false,
	} {
		thread := newThread(t)
		if _, err := (testCase{source: source}).render(thread); err != nil || thread.Unrepeatable != want {
			t.Errorf("%s: unrepeatable is %v, error %v", source, thread.Unrepeatable, err)
		}
	}
}

func TestOutputKnowsItsSource(t *testing.T) {
	out, err := testCase{
		source: `{# one
two #}base:
{%- for host in ['a', 'b'] %}
  {{ host }}:
    - {{ 'x\n    - y' }}
{%- endfor %}
  {% include 'more' %}
  last`,
		files: map[string]string{"more": "{# c #}\n\n{{- 'c' }}:\n    - z"},
	}.render(newThread(t))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for i, text := range strings.Split(out.Text, "\n") {
		name, line := out.Source(i + 1)
		got = append(got, fmt.Sprintf("%s %s:%d", strings.Trim(text, " -:"), name, line))
	}
	want := "base main:2, a main:4, x main:5, y main:5, b main:4, x main:5, y main:5, c more:3, z more:4, last main:8"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestLookups(t *testing.T) {
	got := parse(t, &Env{}, `{{ grains['a'].b }}{% if false %}{{ grains.get('c', grains.d, k=1).e }}{% endif %}
{% macro m(grains) %}{{ grains.own }}{{ salt['grains.get']('f:g') }}{% endmacro %}
{% set local = {} %}{{ local.a }}{{ grains[local.b] }}{% for x in y if pillar.h[x].i %}{% endfor %}`).Lookups()
	want := []Lookup{
		{Line: 1, Root: "grains", Path: []string{"a", "b"}},
		{Line: 1, Root: "grains", Path: []string{"get"}, Called: true, Args: []any{"c", nil}, Named: map[string]any{"k": int64(1)}},
		{Line: 1, Root: "grains", Path: []string{"d"}},
		{Line: 2, Root: "salt", Path: []string{"grains.get"}, Called: true, Args: []any{"f:g"}},
		{Line: 3, Root: "pillar", Path: []string{"h"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

const users = `{% set defaults = {'shell': '/bin/sh', 'groups': []} %}
{%- macro user(name, uid) %}
  {%- set u = defaults.copy() %}{% do u.update(uid=uid, home='/home/%s' % name) %}
  {{ name }}:
  {%- for key, v in u | dictsort %}
    {{ key }}: {{ v | tojson }}
  {%- endfor %}
{%- endmacro %}
{%- do defaults.groups.append(id.split('.')[0] | upper) %}
users:
{%- for n in range(20) if n is not divisibleby 7 %}{{ user('user{:02d}'.format(n), 1000 + loop.index) }}{% endfor %}
`

func TestRendersShareNothing(t *testing.T) {
	tmpl := parse(t, &Env{}, users)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			out, err := tmpl.Render(newThread(t), Input{Vars: vars(map[string]any{"id": fmt.Sprintf("web%d.example", i)})})
			if want := fmt.Sprintf(`groups: ["WEB%d"]`, i); err != nil || strings.Count(out.Text, want) != 17 {
				t.Errorf("render %d gave %v, %v", i, out, err)
			}
		})
	}
	wg.Wait()
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		parse(b, &Env{}, users)
	}
}

func BenchmarkRender(b *testing.B) {
	tmpl, in := parse(b, &Env{}, users), Input{Vars: vars(map[string]any{"id": "web01.example"})}
	for b.Loop() {
		render(b, tmpl, in)
	}
}

func TestHanNumeralsAreNumeric(t *testing.T) {
	out := render(t, parse(t, &Env{}, "{{ '三十'.isnumeric() }} {{ '三山'.isnumeric() }} {{ '三'.isdigit() }}"), Input{})
	if out.Text != "True False False" {
		t.Errorf("got %s", out.Text)
	}
}
