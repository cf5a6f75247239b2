//go:build e2e

package console

import (
	"strings"
	"testing"
)

func TestTheSidebarNamesTheTenantOfEveryAddress(t *testing.T) {
	c := openOwn(t, "", nil)
	c.see(".tenant", "acme")
	c.master("tenant", "add", "globex", "--name", "globex.salt.test", "--set", "auto_accept=true")
	c.startAgentIn("globex", "theirs")
	c.visit("tenants", "Tenants")
	c.see("table", "globex")
	c.wantFits("tenants")
	c.tabTo(`td a[href*=globex]`, keyEnter)
	c.see(".tile", "of 1 minion")
	c.runJob("theirs", "test.ping", "")
	if shown := c.value("#tenant"); shown != "globex" {
		t.Errorf("a job runs in globex, and the sidebar says %q", shown)
	}

	c.becomeUser("ann", "['@admin']")
	c.goTo("globex/run")
	c.see("main", "This link is for the tenant globex", "You are logged in to acme, as ann")
	c.wantFits("another-tenant")
	c.tabTo("#to-minions", keyEnter)
	c.see("h1", "Minions")
	if address := c.eval("location.hash"); address != "#/acme/minions" {
		t.Errorf("the sidebar leads to %s", address)
	}
}

func TestEveryTabFollowsTheLogin(t *testing.T) {
	c := openShared(t)
	c.visit("run", "Run a job")
	c.inNewTab(func() {
		c.goTo("acme/overview")
		c.becomeUser("second", "[test.*]")
	})
	c.seeTexts("#whoami", "second")

	// A login that no tab announces still cannot lend its rights to a tab that shows another user.
	c.fill("#tgt", "web01")
	c.fill("#fun", "test.version")
	c.fill("#args", "unannounced")
	c.eval(`fetch("../v1/login", {method: "POST", body: JSON.stringify({username: arguments[0], password: arguments[1]})})`, operator, password)
	c.click("#start")
	c.see("#notices", "now logged in as "+operator)
	c.seeTexts("#whoami", operator)
	if jobs := c.master("runner", "jobs.list_jobs"); strings.Contains(jobs, "unannounced") {
		t.Errorf("the job has run:\n%s", jobs)
	}
}

func TestBackClosesADialog(t *testing.T) {
	c := openShared(t)
	c.goTo("acme/run?tgt=web01,nobody&tgt_type=list&fun=test.ping")
	c.tabTo("#start", keyEnter)
	c.see("dialog", "Run this on 1 minion of acme?")
	c.back()
	c.see("h1", "Overview")
	c.seeNo("dialog")
	if notices := c.texts("#notices"); notices != "" {
		t.Errorf("the console says %q", notices)
	}
	c.visit("run", "Run a job")
}

func TestRowButtonsStayOnScreenAtEveryWidth(t *testing.T) {
	c := openOwn(t, "", nil)
	c.startAgent("database-replica-017.eu-central-1.prod.example.com", nil)
	c.master("token", "create", "--id", "database-replica-*.eu-central-1.prod.example.com")
	for section, title := range map[string]string{"keys": "Keys", "tokens": "Join tokens"} {
		c.visit(section, title)
		c.see("td button")
		for width := 320; width <= widest; width += 40 {
			c.setWidth(width)
			if found := c.eval(misfits); found != "" {
				t.Errorf("%s does not fit %d px: %s", section, width, found)
			}
		}
	}
}
