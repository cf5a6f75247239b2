//go:build e2e

package console

import (
	"strings"
	"testing"
)

func TestTrustedGrainsAreEdited(t *testing.T) {
	c := openOwn(t, "auto_accept = true\ntrusted_grains = [\"roles\", \"stage\"]\npolicy = \"policy.yaml\"",
		map[string]string{"policy.yaml": "grains: [{target: 'web*', set: {stage: dev}}]"})
	c.startAgent("web01", nil)
	c.awaitPing("web01")
	c.goTo("acme/minions/web01")
	c.see("tr", "stage", "dev", "policy")
	c.see("tr", "roles", "No value")

	c.tabTo("#edit-roles", keyEnter)
	c.tabTo("#grain", "web,db"+keyEnter)
	c.see("dialog [role=alert]", "write a list as [a, b]")
	c.wantFits("trusted-edit")
	c.fill("#grain", "[web, db]"+keyEnter)
	c.see("tr", "roles", "[web, db]", "operator")
	c.tabTo("#edit-stage", keyEnter)
	c.see("dialog", "overrides the value from: policy")
	c.fill("#grain", "2"+keyEnter)
	c.see("tr", "stage", "2", "operator")
	c.wantFits("trusted")
	shown := strings.Join(strings.Fields(c.master("trust", "show", "web01", "--json")), "")
	if want := `{"roles":["web","db"],"stage":2}`; !strings.Contains(shown, want) {
		t.Errorf("the master has %s, want %s", shown, want)
	}

	c.tabTo("#unset-stage", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see("tr", "stage", "dev", "policy")

	c.becomeUser("reader", `["@explain"]`)
	c.goTo("acme/minions/web01")
	c.see("tr", "roles", "[web, db]")
	c.seeNo("#edit-roles")
}
