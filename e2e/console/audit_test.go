//go:build e2e

package console

import (
	"strings"
	"testing"
)

func TestTheAuditLogShowsArgumentsAndLinksToTheJob(t *testing.T) {
	c := openShared(t)
	c.visit("audit", "Audit log")
	c.master("run", "web01", "test.arg", "two words", "audited=1")
	c.see("tr", "job.run", "test.arg", "two words", "audited=1")
	c.wantFits("audit")
	c.atEachWidth(func(int) { c.await("have room for the details", `document.querySelector("td.wide").offsetWidth > 200`) })
	c.tabTo("#action", "job.run"+keyEnter)
	c.seeNo("td.lead", "user.")
	c.tabTo("tbody tr:first-child a", keyEnter)
	c.see("h1", "test.arg")

	c.becomeUser("auditor", `["@audit"]`)
	c.visit("audit", "Audit log")
	c.see("tr", "job.run", "test.arg on 1 minion", "arguments are not shown")
	if page := c.texts("main"); strings.Contains(page, "two words") || strings.Contains(page, "The host") || c.texts("td a") != "" {
		t.Errorf("a user who may see no job is shown:\n%s", page)
	}
}

func TestAnOperatorReadsTheHostsAuditLog(t *testing.T) {
	c := openShared(t)
	c.master("user", "add", "deputy", "--operator", "--password", password)
	c.master("user", "remove", "deputy", "--operator")
	c.visit("audit", "Audit log")
	c.seeNo("tr", "deputy")
	c.tabTo("#of-host", keyEnter)
	c.see("tr", "user.add", "deputy")
	c.wantFits("audit-host")
	c.tabTo("#subject", "deputy"+keyEnter)
	c.seeNo("td.subject", operator)
	c.see("tr", "user.remove", "deputy")
}
