package top

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// The top file that a minion is served gives it the states that the real one does, and says nothing more.
func FuzzServe(f *testing.F) {
	f.Add("base:\n  '*': [common]\n  db01: [postgres]\n  os:Debian: [match: grain, apt, common, dev: tools, prod: vault]\ndev:\n  web*: [debug]\n")
	f.Add("include: [more]\nbase:\n  web hosts: [match: target, target: [web01, web02], order: 2, nginx]\n  'not G@os:Arch and E@w.b': [x, 1]\n")
	f.Add("base:\n{% for n in [1, 2] %}\n  web0{{ n }}: [s{{ n }}, ignore_missing: true]\n{% endfor %}\n  80: []\n")
	f.Add("{% from 'more.sls' import a %}{{ salt['cmd.run']('id') }}\ninclude:\n  - m*\n")
	f.Fuzz(func(t *testing.T, text string) {
		serve := func(top string) (string, []string, error) {
			s, req := setup(t, files{"base/top.sls": top, "base/more.sls": "base: {'web*': [more]}", "dev/tools.sls": ""})
			req.Trusted = []string{"roles"}
			served, errServe := s.Serve(t.Context(), req, "base")
			outcome, errHighstate := s.Highstate(t.Context(), req, "")
			if err := errors.Join(errServe, errHighstate); err != nil {
				return "", nil, err
			}
			if s.begin(t.Context(), req).need() != needsNothing {
				return "", nil, errors.New("the served file does not have the matches")
			}
			var states []string
			for _, entry := range outcome.Matches {
				for _, ref := range entry.SLS {
					if ref.Env == "base" || ref.Env == "dev" {
						states = append(states, ref.Env+":"+strings.ToValidUTF8(ref.Name, "\ufffd"))
					}
				}
			}
			slices.Sort(states)
			return string(served), slices.Compact(states), nil
		}
		served, states, err := serve(text)
		if err != nil {
			return
		}
		if again, same, err := serve(served); err != nil || again != served || !slices.Equal(same, states) {
			t.Fatalf("%s stands for %q, but gives %q and %s: %v", served, states, same, again, err)
		}
	})
}
