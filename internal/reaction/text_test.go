package reaction

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"strait/internal/jobarg"
	"strait/internal/value"
)

const head = "a:\n  local.x.y:\n    - tgt: t\n"

func TestTextIsAcceptedOnlyWhereItStaysOneValue(t *testing.T) {
	const refused = "would not stay one value"
	for _, c := range []struct{ fields, x, want string }{
		{"    - args: [k: {{ data.x }}]", "plain words", "{'k': 'plain words'}"},
		{"    - args: [k: {{ data.x }}]", "'a, runas: root'", refused},
		{"    - args: [k: {{ data.x }}]", "'{a: b}'", refused},
		{"    - args: [k: {{ data.x }}]", "'5'", "{'k': 5}"},
		{"    - args: [k: {{ data.x }}]", "''", "{'k': None}"},
		{"    - args: [k: {{ data.x }}]", "{a: [b]}", "{'k': {'a': ['b']}}"},
		{"    - args: [k: {{ data.x }}]", `["a', 'b\""]`, "FAILED"},
		{"    - args: [k: {{ data.x | json }}]", `"a\n\"'#: {"`, `{'k': 'a\n"\'#: {'}`},
		{"    - args: [k: '{{ data.x | json }}']", "[a]", `{'k': '["a"]'}`},
		{"    - args: [k: '{{ data.x | json }}']", `"', runas: root, z: '"`, refused},
		{"    - args: [k: '{{ data.x | replace(\"'\", \"''\") }}']", `"it's"`, `{'k': "it's"}`},
		{"    - args: [k: \"{{ data.x }}\"]", "'a: b'", "{'k': 'a: b'}"},
		{"    - args: [k: [{{ data.x | join(',') }}]]", "[a, b]", refused},
		{"    - kwarg:\n        {{ data.x | yaml(False) | indent(8) }}", "{a: 1, b: 2}", "{'a': 1, 'b': 2}"},
		{"    - kwarg:\n        k: |\n          {{ data.x | indent(10) }}", `"a\nb: c"`, `{'k': 'a\nb: c'}`},
		{"    - kwarg:\n        k: run {{ data.x }} --safely", "'a #'", refused},
		{"    - ret: {{ data.x }}", `"r\nb: runner.evil.one"`, refused},
		{"    - ret: {{ data.x | upper }}", `"r\n    - tgt: all"`, refused},
		{"# {{ data.x }}", `"\nb: runner.evil.one"`, refused},
		{"    - kwarg: {secret: &s hush, k: {{ data.x }}}", "'*s'", refused},
		{"    {{ '- ret: r' if data.x else '' }}", "yes", "'ret': 'r'"},
		{"{% macro m(v) %}    - ret: {{ v }}{% endmacro %}{{ m(data.x) }}", "r", "'ret': 'r'"},
		{"{% macro m(v) %}    - ret: {{ v }}{% endmacro %}{{ m(data.x) }}", `"r\n    - batch: 1"`, refused},
		{"{% set s %}a: b{% endset %}    - ret: {{ data.x }}", "'a: b'", "FAILED"},
		{"{% set j = data.x | json %}    - kwarg: {{ j }}", "{a: 1}", "{'a': 1}"},
		{"{% load_yaml as k %}a: {{ data.x }}{% endload %}    - kwarg: {{ k | json }}", "b", "{'a': 'b'}"},
		{"{% load_yaml as k %}a: {{ data.x }}{% endload %}    - kwarg: {{ k | json }}", `"b\nrunas: root"`, refused},
		{"    - arg: [{{ data.x | json }}]", "runas=root", refused},
		{"    - arg: [{{ data.x | json }}]", "a=b", useArgs},
		{"    - ret: {{ data.x }}", "'a: b'", useJSON},
		{"    - arg: [{{ data.x | json }}]", "{__kwarg__: true, runas: root}", refused},
		{"    - arg: ['name={{ data.x }}']", "a=b", "['name=a=b']"},
		{"    - arg: ['pillar={\"a\": \"{{ data.x }}\"}']", "b", `['pillar={"a": "b"}']`},
		{"    - arg: ['pillar={\"a\": \"{{ data.x }}\"}']", `'b", "admin": "yes'`, refused},
	} {
		got := outcome(t, newRenderer(t, head+c.fields), mapOf(t, "x: "+c.x))
		if !strings.Contains(got, c.want) || !slices.Contains([]string{refused, "FAILED", useJSON, useArgs}, c.want) && strings.Contains(got, "FAILED") {
			t.Errorf("%s\nwith %s\ngives %s\nwant %s", c.fields, c.x, got, c.want)
		}
	}
}

// places print two strings in each way that YAML and Jinja have. The last can take any text.
var places = []string{
	"    - kwarg:\n        one: {{ data.x }}\n        fixed: kept\n        two: {{ data.y }}\n",
	"    - kwarg: {one: {{ data.x }}, fixed: kept, two: [a{{ data.y }}]}\n",
	"    - kwarg:\n        one: 'a {{ data.x }}'\n        fixed: kept\n        two: \"{{ data.y }} b\"\n",
	"    - kwarg:\n        one: |\n          {{ data.x }}\n        fixed: kept # {{ data.y }}\n        two: >\n          a {{ data.y }}\n",
	"    - kwarg:\n        one: {{ [data.x] }}\n        fixed: kept\n        two: {{ {'k': data.y} }}\n",
	"    - kwarg:\n        one: '{{ data.x | json }}'\n        fixed: kept\n        two: {{ data.y | yaml }}\n",
	"{% macro m(k, v) %}        {{ k }}: {{ v | lower }}\n{% endmacro %}    - kwarg:\n{{ m('one', data.x) }}        fixed: kept\n{{ m('two', 'a' ~ data.y) }}",
	"    - arg:\n      - {{ data.x }}\n      - 'two={\"k\": \"{{ data.y }}\"}'\n    - kwarg: {fixed: kept}\n",
	"    - kwarg:\n        one: {{ data.x | tojson }}\n        fixed: kept\n        two: {{ data.y | yaml_dquote }}\n",
}

// shape returns the reactions as a minion would read them, with each scalar left out unless the author wrote all of it.
func shape(reactions []Reaction) string {
	var all []any
	for _, r := range reactions {
		m := r.Map()
		var args []any
		for _, arg := range r.Args {
			word, _ := arg.(string)
			if name, text, isKeyword := jobarg.Keyword(word); isKeyword {
				arg = value.MapOf(name, jobarg.Type(text))
			}
			args = append(args, arg)
		}
		m.Set("arg", args)
		all = append(all, m)
	}
	return value.Repr(value.MapScalars(all, func(v any, path []any) any {
		if slices.ContainsFunc(path, func(step any) bool { return step == "one" || step == "two" || step == "arg" }) {
			return nil
		}
		return v
	}))
}

// newJudge returns a test of whether two strings leave every place's reactions as they are with plain words, or start nothing.
func newJudge(t testing.TB) func(t *testing.T, x, y string) (accepted int) {
	var renderers []*Renderer
	var shapes []string
	for _, place := range places {
		r := newRenderer(t, head+place+"z:\n  runner.x.y:\n    - last: kept\n")
		reactions, failures := r.Render(t.Context(), Event{Data: value.MapOf("x", "a", "y", "b")})
		if len(reactions) != 2 {
			t.Fatalf("%s gives %v", place, failures)
		}
		renderers, shapes = append(renderers, r), append(shapes, shape(reactions))
	}
	return func(t *testing.T, x, y string) (accepted int) {
		for i, r := range renderers {
			reactions, failures := r.Render(t.Context(), Event{Data: value.MapOf("x", x, "y", y)})
			if len(failures) == 0 {
				accepted++
			}
			if got := shape(reactions); len(failures) == 0 && got != shapes[i] || len(failures) > 0 && len(reactions) > 0 {
				t.Fatalf("%s\nwith %q and %q\ngives %s\nwant  %s", places[i], x, y, got, shapes[i])
			}
		}
		return accepted
	}
}

var fragments = []string{
	"a", "1", " ", "\n", "\r", "\u0085", "\u2028", "\t", "'", `"`, `\`, "#", " #", ":", ": ", ",", "[", "]", "{", "}", "- ", "? ", "|", ">", "&a ", "*a",
	"!!str ", "<<: ", "=", "k=", "---\n", "{{ 1 }}", "~", "\n        ", "\n    - ", "\n      - ", "\n        fixed: evil", "\n        two: ", "\nb: runner.evil.one\n",
	"', ", `", `, `"k2": "`, "\n        fixed: kept", "\n...\n",
}

func TestNoTextAddsAKeyAnArgumentOrAReaction(t *testing.T) {
	judge, random := newJudge(t), rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(5) {
			s += fragments[random.IntN(len(fragments))]
		}
		return s
	}
	const rounds = 300
	accepted, anyText := 0, newRenderer(t, head+places[len(places)-1])
	for range rounds {
		x, y := text(), text()
		accepted += judge(t, x, y)
		reactions, failures := anyText.Render(t.Context(), Event{Data: value.MapOf("x", x, "y", y)})
		if len(failures) > 0 || reactions[0].Kwargs.Get("one") != x || reactions[0].Kwargs.Get("two") != y {
			t.Fatalf("the encoded %q and %q give %v, %v", x, y, reactions, failures)
		}
	}
	if all := rounds * len(places); accepted < all/4 || accepted > all*9/10 {
		t.Errorf("%d of %d were accepted, so the texts test little", accepted, all)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for i, fragment := range fragments {
		f.Add("a"+fragment+"b", fragments[len(fragments)-1-i])
	}
	judge := newJudge(f)
	f.Fuzz(func(t *testing.T, x, y string) { judge(t, x, y) })
}
