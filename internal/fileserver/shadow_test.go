package fileserver

import (
	"strings"
	"testing"
)

const (
	guard   = "- {path: 'postgres/keys/**', allow: 'G@roles:db'}\n"
	openAll = "- {path: '**', allow: '*'}\n"
)

func startWithRules(t *testing.T, rules string) *tenant {
	t.Parallel()
	return start(t, roots, map[string]string{
		"policy.yaml": "files:\n" + rules, "base/" + keyFile: "secret", "base/postgres/init.sls": "state", "base/etc/hosts": "hosts", "prod/motd": "hello",
	})
}

func TestARuleThatGuardsNothingByMistakeHoldsItsFilesBack(t *testing.T) {
	const keys = `did you mean "postgres/keys/**"`
	guarding := func(what string) string { return "- {" + what + ", allow: 'G@roles:db'}\n" }
	for rules, want := range map[string]string{
		openAll + guard: `policy.yaml:3: the rule for "postgres/keys/**" decides no file, because policy.yaml:2 comes first`,
		"- {path: 'postgres/**', allow: '*'}\n" + guard:                        "policy.yaml:2 comes first",
		"- {path: 'postgres/**', allow: 'web*'}\n" + guard:                     "policy.yaml:2 comes first",
		"- {path: 'postgres/**', allow: '*'}\n" + guarding(`path: '**/*.key'`): "policy.yaml:2 comes first",
		"- {path: 'postgres/keys/**', allow: '*'}\n" + guard + openAll:         "policy.yaml:2 comes first",
		openAll + guarding(`path: 'Postgres/Keys'`):                            keys,

		guarding(`path: 'postgres/*.key'`) + openAll:                     `did you mean "postgres/**/*.key"`,
		guarding(`path: 'keys/**'`) + openAll:                            `did you mean "**/keys/**"`,
		guarding(`path: 'salt/postgres/keys/**'`) + openAll:              keys,
		guarding(`path: 'srv/salt/postgres/keys/**'`) + openAll:          keys,
		guarding(`path: 'postgres/keys/.*'`) + openAll:                   keys,
		guarding(`path: '.*\.key$'`) + openAll:                           `did you mean "**/*.key"`,
		guarding(`path: 'postgres/keys/**, other/**'`) + openAll:         "as a list",
		guarding(`env: 'base,prod', path: 'postgres/keys/**'`) + openAll: "as a list",
	} {
		t.Run(rules, func(t *testing.T) {
			x := startWithRules(t, rules)
			web, db := minion("web01"), minion("db01", "db")
			x.expect(web, "base", map[string]string{keyFile: absent, "postgres/init.sls": "state"})
			if got := x.get(db, "base", keyFile); !strings.HasPrefix(got, "failed: policy.yaml:") {
				t.Errorf("a minion that the rule allows gets %q", got)
			}
			if x.isListed(web, keyFile) || !x.isListed(db, keyFile) {
				t.Error("the lists are not what the corrected rule would give")
			}
			if _, errs := x.reviewRules(); !strings.Contains(errs, want) {
				t.Errorf("the errors are %q", errs)
			}
		})
	}
}

func TestAHarmlessRuleHoldsNothingBack(t *testing.T) {
	for _, rules := range []string{
		guard + openAll,
		guard + guard + openAll,
		"- {path: 'postgres/keys/server.key', allow: '*'}\n" + guard + openAll,
		"- {path: ['postgres/**', 'etc/**', motd], allow: '*'}\n- {path: '**', allow: []}\n",
		"- {path: 'postgres/**', allow: 'G@roles:db'}\n- {path: 'postgres/keys/**', allow: 'G@roles:db or web*'}\n" + openAll,
		"- {path: 'postgres/**', allow: db01}\n- {path: 'postgres/keys/**', allow: 'db*'}\n" + openAll,
		"- {env: base, path: 'postgres/keys/**', allow: '*'}\n" + guard + openAll,
		"- {path: ['**/.*', '.*', 'salt/**', 'mysql/keys/**', 'hosts/**', 'postgres/*.pem'], allow: []}\n" + openAll,
		"- {path: 'keys/**', allow: '*'}\n" + openAll,
		"- {path: 'keys/**', allow: []}\n" + guard + openAll,
	} {
		t.Run(rules, func(t *testing.T) {
			x := startWithRules(t, rules)
			x.expect(minion("db01", "db"), "base", map[string]string{keyFile: "secret", "postgres/init.sls": "state", "etc/hosts": "hosts"})
			if _, errs := x.reviewRules(); errs != "" {
				t.Errorf("the errors are %q", errs)
			}
		})
	}
}
