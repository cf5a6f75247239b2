//go:build e2e

package console

import (
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestAnOperatorManagesATenant(t *testing.T) {
	c := openOwn(t, "", nil)
	c.visit("tenants", "Tenants")
	c.tabTo("#add", keyEnter)
	c.fill("#name", "acme"+keyEnter)
	c.see("dialog [role=alert]", "acme")
	c.fill("#name", "globex"+keyEnter)
	c.see(".secret", "Send this to globex", "#welcome/globex/")
	c.see("tr", "globex", "Serving")
	c.wantFits("tenants-added")

	c.tabTo("#manage-globex", keyEnter)
	c.see("h1", "globex")
	c.click("#change-max_minions")
	c.fill("#limit", "many"+keyEnter)
	c.see("dialog [role=alert]", "max_minions")
	c.fill("#limit", "4321"+keyEnter)
	c.see("tr", "max_minions", "4,321", "0%")
	c.wantFits("tenant")
	if table := c.master("tenant", "show", "globex", "--settings"); !strings.Contains(table, "max_minions = 4321") || !strings.Contains(table, "self_service = true") {
		t.Errorf("the tenant's table is:\n%s", table)
	}

	c.click("#switch")
	c.tabTo("dialog .primary", keyEnter)
	c.see(".heading", "Suspended")
	c.seeNo("#link")
	c.click("#switch")
	c.see(".heading", "Serving")

	c.click("#remove")
	c.fill("#confirm", "acme"+keyEnter)
	c.see("dialog [role=alert]", "Type globex")
	c.fill("#confirm", "globex"+keyEnter)
	c.see("main", "1 tenant with")
	if log := c.master("audit", "--host", "--actor", operator); strings.Count(log, "globex") < 5 {
		t.Errorf("the host's audit log lacks some of the operator's five changes:\n%s", log)
	}

	c.click("#manage-acme")
	c.see("main", "In the configuration")
	c.seeNo("#remove, #change-max_minions")
}

func TestANewTenantsConsoleOpensOnTheStepsThatRemain(t *testing.T) {
	c := openOwn(t, "", nil)
	c.master("tenant", "add", "globex", "--self-service", "--name", "globex.salt.test", "--set", "max_minions=1", "--set", "auto_accept=true")
	c.goTo("-/tenants/globex")
	c.click("#link")
	c.see(".secret", "#welcome/globex/")
	c.open(c.texts(".secret pre"))
	c.fill("#username", "gil")
	c.fill("#password", password)
	c.fill("#again", password+keyEnter)

	c.seeTexts(".start strong", "Log in from a terminal.|Push a tree.|Join a machine.|Run a job.")
	c.see("#start-login", "STRAIT_URL="+c.URL, "STRAIT_TENANT=globex", "--username gil")
	c.seeNo("#to-tenants")
	c.wantFits("first-steps")

	c.master("tree", "push", "--tenant", "globex", lab.WriteTree(t, lab.Dir(t), trees))
	c.seeNo("#start-tree")
	c.startAgentIn("globex", "web01")
	c.seeTexts(".start strong", "Log in from a terminal.|Run a job.")
	c.runJob("web01", "test.ping", "")
	c.visit("overview", "Overview")
	c.see(".tile", "of 1 minion")
	c.seeNo("main", "First steps")

	c.visit("usage", "Usage")
	c.see("tr", "max_minions", "100%")
	c.seeNo("#change-max_minions")
	c.wantFits("usage")
}
