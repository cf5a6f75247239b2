package policy

import (
	"strings"
	"testing"

	"strait/internal/value"
	"strait/internal/yaml"
)

// A policy is refused with its place. In one that loads, nothing that a minion claims changes what it may read.
func FuzzPolicy(f *testing.F) {
	f.Add(strings.NewReplacer("{% for n in [1, 2] %}pay0{{ n }}", "pay01", "{% endfor %}", "", "{#", "#", "   takes", "#").Replace(sample), "salt://top.sls?saltenv=prod")
	f.Add("groups: {a: 'G@os:Debian', b: [N@a, or, x]}\nfiles: [{path: '{id}/**', allow: 'not G@roles:db'}]\nfiles_mode: audit", "salt://web01/key")
	f.Add("pillar_envs: {'p*': ['G@stage:prod', 'L@a,b']}", "pillar://prod")
	claims := value.MapOf("id", "pay01.example.com", "os", "Debian", "stage", "prod", "roles", []string{"frontend", "db"})
	f.Fuzz(func(t *testing.T, text, subject string) {
		data, err := yaml.Load([]byte(text))
		if err != nil {
			return
		}
		at := func(...any) Position { return Position{"policy.yaml", 1} }
		p, err := parse(document{data, at}, Config{OwnConfig: OwnConfig{TrustedGrains: []string{"roles", "stage"}}})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "policy.yaml:1: ") {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		allowed := func(claims *value.Map) bool {
			belief, err := p.Believe("web01", claims, nil)
			if err != nil {
				return false
			}
			decision, err := (&parser{Policy: p}).ask(belief.Minion(), subject)
			return err == nil && decision.Allowed
		}
		if honest, lying := allowed(nil), allowed(claims); honest != lying {
			t.Fatalf("%s is allowed: %v, and with false claims: %v", subject, honest, lying)
		}
	})
}
