package sls

import (
	"errors"
	"testing"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
)

func TestCausesAreToldApartByType(t *testing.T) {
	r := renderer(Config{})
	for text, want := range map[string]string{
		"#!mako\na: 1":                                   "not implemented",
		"a: {{ salt['cmd.run']('id') }}":                 "not implemented",
		"a: {{ salt['no.such']() }}":                     "not implemented",
		"a: {{ 'x'.encode('koi8-r') }}":                  "not implemented",
		"a: !custom x":                                   "not implemented",
		"a: {{ '!custom [x]' | load_yaml }}":             "not implemented",
		"a: {{ grains.nope }}":                           "missing",
		"a: {{ [][3] }}":                                 "missing",
		"a: {{ nope }}":                                  "other",
		"it is not supported: 1\nit is not supported: 2": "other",
	} {
		_, err := r.Render(t.Context(), &Input{Text: []byte(text)})
		got := "other"
		if _, missing := errors.AsType[py.MissingError](err); missing {
			got = "missing"
		} else if notimplemented.Is(err) {
			got = "not implemented"
		}
		if err == nil || got != want {
			t.Errorf("%q: %v is %s, want %s", text, err, got, want)
		}
	}
}
