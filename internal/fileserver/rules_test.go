package fileserver

import (
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

const keyFile = "postgres/keys/server.key"

func withRule(rule string, files map[string]string) map[string]string {
	files["policy.yaml"] = "files:\n- {" + rule + ", allow: 'G@roles:db'}\n- {path: '**', allow: '*'}\n"
	files["base/motd"], files["prod/motd"] = "hello", "hello"
	return files
}

func (x *tenant) reviewRules() (warnings, errs string) {
	p, err := x.policies.Current()
	must(x.t, err)
	found, err := x.ReviewRules(p)
	if err != nil {
		errs = err.Error()
	}
	return strings.Join(found, "\n"), errs
}

func (x *tenant) isListed(m Minion, path string) bool {
	paths, err := x.List(x.t.Context(), m, Files, "base", "")
	must(x.t, err)
	return slices.Contains(paths, path)
}

func TestAFileThatAMisspeltRuleMeantIsNotServed(t *testing.T) {
	const keys = `"postgres/keys/**"`
	for rule, correction := range map[string]string{
		`path: 'Postgres/Keys/**'`:                    keys,
		`path: 'postgres/keys'`:                       keys,
		`path: 'postgres\keys\**'`:                    keys,
		`path: 'postgres/keys/** '`:                   keys,
		`path: "\u00a0postgres/keys/**\u200b"`:        keys,
		`path: ‘postgres/keys/**’`:                    keys,
		`path: “Postgres\keys\ ”`:                     keys,
		`path: [motd, 'POSTGRES/keys']`:               keys,
		`path: '*.key'`:                               `"**/*.key"`,
		`path: '*.KEY'`:                               `"**/*.key"`,
		`path: 'server.key'`:                          `"**/server.key"`,
		`path: 'postgres/**.key'`:                     `"postgres/**/*.key"`,
		`path: 'postgres/*'`:                          `"postgres/*/**"`,
		`env: Base, path: 'postgres/keys/**'`:         `"base"`,
		`env: 'base ', path: 'postgres/keys/**'`:      `"base"`,
		`env: [prod, BASE], path: 'postgres/keys/**'`: `"base"`,
		`env: ‘B*’, path: 'Postgres/keys'`:            keys,
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			x := start(t, roots, withRule(rule, map[string]string{"base/" + keyFile: "secret", "base/postgres.sls": "state", "base/link": "-> " + keyFile}))
			web, db := minion("web01"), minion("db01", "db")
			x.expect(web, "base", map[string]string{keyFile: absent, "link": absent, "postgres.sls": "state"})
			if got := x.get(db, "base", keyFile); !strings.HasPrefix(got, "failed: policy.yaml:2: ") {
				t.Errorf("a minion that the rule allows gets %q", got)
			}
			if x.isListed(web, keyFile) || !x.isListed(db, keyFile) {
				t.Error("the lists are not what the corrected rule would give")
			}
			if _, errs := x.reviewRules(); !strings.Contains(errs, "policy.yaml:2: ") || !strings.Contains(errs, "did you mean "+correction) {
				t.Errorf("the errors are %q", errs)
			}
		})
	}
}

func TestARuleThatMatchesIsTakenAsWritten(t *testing.T) {
	for rule, warning := range map[string]string{
		`path: 'Upper/**'`:         "",
		`path: '*.key'`:            "",
		`env: prod, path: '**'`:    "",
		`path: 'hosts/{id}/**'`:    "",
		`path: 'mysql/**'`:         `policy.yaml:2: the path "mysql/**" matches no file`,
		`path: 'postgres/key'`:     `policy.yaml:2: the path "postgres/key" matches no file`,
		`env: staging, path: '**'`: `policy.yaml:2: env "staging" matches no environment`,
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			x := start(t, roots, withRule(rule, map[string]string{
				"base/" + keyFile: "public", "base/root.key": "", "base/Upper/a": "", "base/upper/a": "lower", "base/hosts/db01/a": "",
			}))
			x.expect(minion("web01"), "base", map[string]string{keyFile: "public", "upper/a": "lower"})
			if warnings, errs := x.reviewRules(); warnings != warning || errs != "" {
				t.Errorf("the warnings are %q, and the errors %q", warnings, errs)
			}
		})
	}
}

func TestAMisspeltRuleCoversAFileThatAppearsLater(t *testing.T) {
	t.Parallel()
	x := start(t, roots, withRule(`path: 'Postgres/Keys/**'`, map[string]string{}))
	x.expect(minion("web01"), "base", map[string]string{"motd": "hello"})
	x.write(map[string]string{"base/" + keyFile: "secret"})
	lab.Eventually(t, "the new file", func() bool {
		x.expect(minion("web01"), "base", map[string]string{keyFile: absent})
		return x.isListed(minion("db01", "db"), keyFile)
	})
	x.expect(minion("web01"), "base", map[string]string{keyFile: absent})

	x.write(withRule(`path: 'postgres/keys/**'`, map[string]string{}))
	lab.Eventually(t, "the corrected rule", func() bool { return x.get(minion("db01", "db"), "base", keyFile) == "secret" })
}

func TestAuditModeReportsAMisspeltRuleAndHidesNothing(t *testing.T) {
	x := start(t, roots+"files_mode = 'audit'", withRule(`path: 'postgres/keys'`, map[string]string{"base/" + keyFile: "secret"}))
	x.expect(minion("db01", "db"), "base", map[string]string{keyFile: "secret"})
	x.expect(minion("web01"), "base", map[string]string{keyFile: "secret"})
	if len(x.refusals) == 0 || !strings.Contains(x.refusals[0].Decision.Reason, `did you mean "postgres/keys/**"`) {
		t.Errorf("the refusals are %v", x.refusals)
	}
}
