package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/target"
)

func TestAnEmptyPolicyIsAFaultAtTheStartToo(t *testing.T) {
	for text, empty := range map[string]bool{
		"": true, " \r\n": true, "\ufeff": true, "# Who gets what; write {} for no rules\n": true, "---\n": true,
		"{% if false %}files: []{% endif %}": true,
		"{}":                                 false, "\ufeff{}\r\n": false, "# none\n{ }\n": false, "groups: {}": false,
	} {
		s, _ := open(t, Config{HostConfig: HostConfig{Policy: "policy.yaml"}}, map[string]string{"policy.yaml": text})
		if _, err := s.Current(); (err != nil) != empty || empty && !strings.Contains(err.Error(), "the policy is empty") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}

func TestAnOptionalPolicyIsRequiredOnceItHasBeenThere(t *testing.T) {
	t.Parallel()
	options := Options{Base: t.TempDir(), Cache: filepath.Join(t.TempDir(), "policy"), Log: zap.NewNop()}
	start := func() *Source {
		s, err := Open(Config{HostConfig: HostConfig{Policy: "srv/policy.yaml", Optional: true}}, options)
		must(t, err)
		return s
	}
	s := start()
	if p, err := s.Current(); err != nil || p.HasFileRules() {
		t.Fatalf("with no file: %v", err)
	}
	lab.WriteTree(t, options.Base, map[string]string{"srv/policy.yaml": "flies: []"})
	lab.Eventually(t, "a bad first policy to stop the serving", func() bool { p, _ := s.Current(); return p == nil })
	lab.WriteTree(t, options.Base, map[string]string{"srv/policy.yaml": "files: []"})
	lab.Eventually(t, "the policy", func() bool { p, _ := s.Current(); return p != nil && p.HasFileRules() })

	must(t, os.Remove(filepath.Join(options.Base, "srv/policy.yaml")))
	lab.Eventually(t, "the fault", func() bool { return s.Fault() != nil })
	if p, err := s.Current(); err != nil || !p.HasFileRules() {
		t.Errorf("the last good policy is gone: %v", err)
	}
	if _, err := start().Current(); err == nil {
		t.Error("after a restart, the lost policy hides nothing")
	}
}

func TestAMisspeltPillarEnvDoesNotFallToAGlob(t *testing.T) {
	web := target.Minion{ID: "web01"}
	for _, name := range []string{"Prod", "'prod '", "‘prod’", "PROD*"} {
		p := load(t, "pillar_envs:\n  "+name+": 'db*'\n  '*': '*'")
		if _, err := p.PillarEnv(web, "prod"); err == nil || !strings.Contains(err.Error(), `did you mean "prod"`) {
			t.Errorf("%s gives the error %v", name, err)
		}
		if decision, err := p.PillarEnv(web, "dev"); err != nil || !decision.Allowed {
			t.Errorf("with %s, another environment gives %v, %v", name, decision, err)
		}
	}
	if decision, err := load(t, "pillar_envs: {Prod: 'db*', prod: '*'}").PillarEnv(web, "prod"); err != nil || !decision.Allowed {
		t.Errorf("an environment that is named gives %v, %v", decision, err)
	}
}

// Whatever the pattern, a correction that is named matches the file that shows it.
func FuzzCorrections(f *testing.F) {
	for _, text := range []string{`Postgres\Keys`, "‘*.KEY’ ", "postgres/**.key", "[P]ostgres/{keys,a}", "{id}/keys"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const name = "postgres/keys/server.key"
		written, err := newPattern(text)
		if err != nil {
			return
		}
		if corrected, err := newPattern(written.corrected(name)); err == nil && !corrected.forAnyID().match(name, "") && !corrected.personal() {
			t.Errorf("%q is corrected to %q", text, corrected.text)
		}
	})
}
