//go:build e2e

package console

import (
	"strings"
	"testing"
)

func TestUsersAndTheirRightsAreManaged(t *testing.T) {
	c := openShared(t)
	c.visit("users", "Users")
	c.tabTo("#add", keyEnter)
	c.tabTo("#name", "carol"+keyTab+"a first passphrase"+keyTab+"a typo"+keyTab+"test.*"+keyEnter+"@job")
	c.tabTo("dialog .primary", keyEnter)
	c.see("dialog [role=alert]", "passwords differ")
	c.fill("#again", "a first passphrase"+keyEnter)
	c.see("dialog [role=alert]", "@job")
	c.wantFits("users-add")
	c.press("#rights", "s")
	c.tabTo("dialog .primary", keyEnter)
	c.see("tr", "carol", "- test.*", "- '@jobs'")

	c.tabTo("#rights-carol", keyEnter)
	c.fill("#rights", c.value("#rights")+"- 'web*': [cmd.run]"+keyEnter+"- '@audit'")
	c.tabTo("dialog .primary", keyEnter)
	c.see("tr", "carol", "web*", "cmd.run")
	c.wantFits("users")
	listed := c.eval(`fetch("../v1/tenants/acme/users").then((answer) => answer.json()).then(JSON.stringify)`)
	if want := `["test.*","@jobs",{"web*":["cmd.run"]},"@audit"]`; !strings.Contains(listed, want) {
		t.Errorf("the users are %s, want one with the rights %s", listed, want)
	}

	c.tabTo("#password-carol", keyEnter)
	c.tabTo("#password", password+keyTab+password+keyEnter)
	c.see("#notices", "Password changed")
	c.click("#logout")
	c.logIn("carol")
	c.see("#to-audit")
	c.seeNo("#to-users")

	c.click("#logout")
	c.logIn(operator)
	c.visit("users", "Users")
	c.tabTo("#remove-carol", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see("#notices", "Removed")
	c.seeNo("tr", "carol")
}

func TestOnlyAnOperatorManagesOperators(t *testing.T) {
	c := openShared(t)
	c.visit("users", "Users")
	c.tabTo("#of-host", keyEnter)
	c.see("tr", operator, "you")
	c.tabTo("#add", keyEnter)
	c.tabTo("#name", "standby"+keyTab+password+keyTab+password+keyEnter)
	c.see("tr", "standby")
	c.wantFits("operators")
	if listed := c.master("user", "list", "--operator"); !strings.Contains(listed, "standby") {
		t.Errorf("the operators are:\n%s", listed)
	}
	c.click("#remove-standby")
	c.click("dialog .primary")
	c.seeNo("tr", "standby")

	c.becomeUser("boss", `["@admin"]`)
	c.goTo("acme/users?of=host")
	c.see("tr", "boss", "you")
	c.seeNo("#of-host")
	c.click("#rights-boss")
	c.see("dialog", "your own rights")
}
