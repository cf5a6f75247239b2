package reaction

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestCheckFindsSlipsInATemplate(t *testing.T) {
	const start = "a:\n  local.x.y:\n    - tgt: {{ data.id }}\n"
	for text, want := range map[string]string{
		start + "   - arg: [a\n":            "bad YAML",
		start + "\t- arg: [a]\n":            "bad YAML",
		start + start:                       "bad YAML",
		start + "    - ret: {{ dta.id }}\n": "a.sls:4: 'dta' is undefined",
		start + "    - ret: {{ data.post['ref'].strip() }}\n  x\n   y:": "bad YAML",
		start + "    - ret: {{ data.data.text }}{{ tga }}\n":            "'tga' is undefined",
	} {
		_, faults := newRenderer(t, text).Check(t.Context(), "a.sls")
		if err := errors.Join(faults...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v\nwant  %s", text, err, want)
		}
	}
}

func TestCheckPassesAFileThatOnlyLacksItsEvent(t *testing.T) {
	for _, text := range []string{
		"a: {local.x.y: [tgt: {{ data.post.tgt }}, tgt_type: {{ data.post.kind }}, kwarg: {{ data.post.all | json }}]}",
		"{% for id in data.data.ids %}\n{{ id }}: runner.x.y\n{% endfor %}",
		"{% for k, v in data.post.items() %}\n{{ k }}: runner.x.y\n{% endfor %}",
		"{% set post = data.get('post', {}) %}{% if post.key == 'a' %}a: runner.x.y{% endif %}",
		"a:\n  runner.x.y:\n    - pillar:\n        {{ data.post | yaml(False) | indent(8) }}\n    - n: {{ data.n + 1 }}",
		"{% if data.act == 'pend' %}{% set who = data.id %}{% endif %}\na: {wheel.key.accept: [match: {{ who }}]}",
		"{% if 'act' in data %}{% set who = data.id %}{% endif %}\na: {wheel.key.accept: [match: {{ who }}]}",
	} {
		if _, faults := newRenderer(t, text).Check(t.Context(), "a.sls"); faults != nil {
			t.Errorf("%s\ngives %v", text, faults)
		}
	}
}

func TestFieldsThatHaveNoEffectAreNamed(t *testing.T) {
	for text, want := range map[string][]string{
		"a: {local.state.apply: [tgt: x, mods: web, pillar: {a: 1}]}":               {"mods", "pillar"},
		"a: {local.state.apply: [tgt: x, arg: [web], args: [test: true]]}":          {"arg"},
		"a: {runner.state.orch: [mods: web, args: [test: true]]}":                   {"mods"},
		"a: {runner.state.orch: [mods: web, order: 1]}":                             nil,
		"a: {local.x.y: [tgt: x, tgt_type: list, ret: r, arg: [a], kwarg: {b: 1}]}": nil,
	} {
		reactions, faults := newRenderer(t, text).Check(t.Context(), "a.sls")
		if len(reactions) != 1 || !slices.Equal(reactions[0].Ignored, want) {
			t.Errorf("%s\ngives %+v, %v\nwant  %v", text, reactions, faults, want)
		}
	}
}
