package pillar

import (
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/sls"
)

const howToTurnOn = `python = "sandbox" or "host"`

func TestWithoutPythonWhatNeedsItSaysHowToTurnItOn(t *testing.T) {
	for text, want := range map[string]string{
		"#!py\ndef run(): return {}":          `a.sls:1: the renderer "py"`,
		"a: 1\nb: {{ salt['cmd.run']('x') }}": `a.sls:2: salt["cmd.run"]`,
		"a: {{ salt['site.rack']() }}":        `a.sls:1: salt["site.rack"]`,
		"a: {{ 1 | shout }}":                  `a.sls:1: no filter named 'shout'`,
		"a: {{ 'ls' | which }}":               `a.sls:1: the filter which`,
	} {
		f := setup(t, "", files{"top.sls": "base: {'*': [a]}", "a.sls": text})
		f.fails(as("web01"), want)
		f.fails(as("web01"), howToTurnOn)
	}

	f := setup(t, "", files{"top.sls": "base: {'*': [a]}", "a.sls": "a: {{ nothing }}"})
	if _, err := f.compile(as("web01")); err == nil || strings.Contains(err.Error(), howToTurnOn) {
		t.Errorf("a slip that Python would not mend gives %v", err)
	}
}

func TestWithoutPythonItsSettingsAreRefused(t *testing.T) {
	renderer, err := sls.New(sls.Config{}, zap.NewNop())
	check(t, err)
	for kind, want := range map[string]string{"cmd_jsn": `did you mean "cmd_json"`, "vault": "ext_pillar 1 (vault): this needs Salt's Python"} {
		var source ExtPillar
		check(t, source.UnmarshalTOML(map[string]any{kind: "a"}))
		_, err := New(Config{OwnConfig: OwnConfig{ExtPillar: []ExtPillar{source}}}, Options{Renderer: renderer})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), howToTurnOn) {
			t.Errorf("%s: %v", kind, err)
		}
	}
	if _, err := sls.New(sls.Config{OwnConfig: sls.OwnConfig{Pipeline: "mako|yaml"}}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), howToTurnOn) {
		t.Errorf("a default renderer that needs Python: %v", err)
	}
}
