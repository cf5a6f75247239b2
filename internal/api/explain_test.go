package api_test

import (
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/tenant"
	"strait/internal/value"
)

// causes returns what a client is told of a minion's refusals, once it has had one for the reason.
func (f *fixture) causes(c *client.Client, path, reason string) (causes string) {
	f.t.Helper()
	lab.Eventually(f.t, "a refusal as "+reason, func() bool {
		var d tenant.Diagnosis
		f.check(c.Call(f.t.Context(), "GET", path, nil, &d))
		for _, attempt := range d.Attempts {
			if attempt.Reason == reason {
				causes += attempt.Cause
			}
		}
		return causes != ""
	})
	return causes
}

func TestDiagnoseQuotesAPillarOnlyToThoseWhoMayReadIt(t *testing.T) {
	f := newFixture(t, "", "")
	lab.WriteTree(t, f.dir, map[string]string{"pillar/db.sls": "swordfish: 1\nswordfish: 2\n"})
	f.askForPillar("db01")
	for name, c := range map[string]struct {
		rights string
		sees   bool
	}{
		"helper":    {`['@explain']`, false},
		"neighbour": {`['@explain', {'web*': ['@pillar']}]`, false},
		"owner":     {`['@explain', {'db*': ['@pillar']}]`, true},
	} {
		user := f.user(name, c.rights)
		for _, path := range []string{"diagnose/db01", "diagnose/127.0.0.1", "/v1/diagnose/db01"} {
			if causes := f.causes(user, path, "pillar_failed"); strings.Contains(causes, "swordfish") != c.sees {
				t.Errorf("at %s, %s is told: %s", path, name, causes)
			}
		}
	}
}

func TestDiagnoseNamesTheHostsFilesOnlyToAnOperator(t *testing.T) {
	f := newFixture(t, "", `trusted_command = ["/no/such/cmdb"]`)
	f.askForPillar("db01")
	if causes := f.causes(f.operator("acme"), "diagnose/db01", "unavailable"); !strings.Contains(causes, "/no/such/cmdb") {
		t.Errorf("an operator is told: %s", causes)
	}
	if causes := f.causes(f.user("admin", `['@admin']`), "diagnose/db01", "unavailable"); strings.Contains(causes, "/no/such") {
		t.Errorf("a tenant's user is told: %s", causes)
	}
}

func (f *fixture) askForPillar(id string) {
	f.t.Helper()
	_, err := f.minion(id).Pillar(f.t.Context(), value.MapOf("id", id))
	f.check(err)
}
