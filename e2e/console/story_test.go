//go:build e2e

package console

import (
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

// try runs a job that may fail, or go unanswered.
func (c *console) try(args ...string) { lab.Run(c.t, c.command(append([]string{"run"}, args...)...)) }

func TestJobsAreFoundByTheirFilters(t *testing.T) {
	c := openShared(t)
	c.try("-t", "60", "web*", "test.echo", "first-to-find")
	c.try("-t", "60", "db01", "test.no_such_function", "second-to-find", strings.Repeat("long", 100))
	c.visit("jobs", "Jobs")
	c.see("tr", "test.echo", "first-to-find")
	c.see("tr", "test.no_such_function", "second-to-find")
	c.wantFits("jobs")
	c.atEachWidth(func(width int) {
		if c.eval(`(({scrollWidth, clientWidth}) => scrollWidth > clientWidth)(document.querySelector(".table"))`) == "true" {
			t.Errorf("at %d px, long arguments push the other columns out of sight", width)
		}
	})

	c.atEachWidth(func(int) {
		c.tabTo("#fun", "test.*")
		c.tabTo("#minion", "db01")
		c.tabTo("#outcome", "F")
		c.tabTo("#search", keyEnter)
		c.seeNo("tr", "first-to-find")
		c.see("tr", "second-to-find", "Failed")
		c.tabTo("#clear", keyEnter)
		c.see("tr", "first-to-find")
	})
	c.fill("#user", "nobody"+keyEnter)
	c.see("main", "No job matches")

	c.goTo("acme/jobs?until=2020-01-01T00:00:00Z")
	c.await("see the time in its field", `new Date(document.getElementById("until").value).getTime() === Date.UTC(2020, 0)`)
	c.see("main", "No job matches")
	c.eval(`(document.getElementById("since").value = document.getElementById("until").value, document.getElementById("until").value = "")`)
	c.click("#search")
	c.see("tr", "first-to-find")
	c.await("see the time in the address", `location.hash.includes("since=2020-01-01T00")`)
	c.goTo("acme/jobs?since=yesterday")
	c.see("[role=alert]", "must be a time")
}

func TestAMinionsPageFollowsItsStory(t *testing.T) {
	c := openOwn(t, "auto_accept = true\npresence_interval = '3s'\npresence_timeout = '3s'\ngather_job_timeout = 1\n"+treeSettings, trees)
	agent := c.startAgent("web01", map[string]any{"rack": "r07"})
	c.awaitPing("web01")
	c.goTo("acme/minions/web01")
	c.see("#standing", "Connected", "last seen")
	c.see("#highstate", "Never run")
	c.tabTo("#filter", "rack")

	// Nothing below reloads the page, or sends a job before the minion is seen to be frozen.
	c.try("-t", "60", "web01", "test.echo", "while-watched")
	c.see("#recent tr", "while-watched", "Succeeded")
	agent.Signal(syscall.SIGSTOP)
	c.see("#standing", "Not responding", "last seen")
	c.see("#verdict", "does not answer a ping", "restart the minion's service")
	if c.value("#filter") != "rack" || c.eval("document.activeElement.id") != "filter" {
		t.Error("refreshing has lost the filter of grains, or the focus")
	}
	if said := c.master("diagnose", "web01"); !strings.Contains(said, strings.Split(c.texts("#verdict dd"), "|")[0]) {
		t.Errorf("the page has another verdict than diagnose, which says %s", said)
	}
	c.wantFits("minion-frozen")

	c.try("-t", "1", "web01", "test.echo", "unanswered")
	c.visit("overview", "Overview")
	c.see(".tile", "Lost", "1")
	c.await("see an unanswered job that is not clean", `/[1-9]\d* not fully answered/.test(document.querySelector("main").innerText)`)
	c.visit("minions", "Minions")
	c.see("tr", "web01", "Lost")
	c.tabTo("td a", keyEnter)
	c.see("#recent tr", "unanswered", "No answer")

	agent.Signal(syscall.SIGCONT)
	c.see("#standing", "Connected")
	c.seeNo("#verdict")
	c.see("#recent tr", "unanswered", "Succeeded")
	agent.Kill()
	c.see("#verdict", "It is not connected", "minion doctor")
	c.see("#standing", "Lost", "last seen")

	reinstalled := c.startAgent("web01", nil)
	c.see("#standing", "Key changed")
	c.await("see both fingerprints", `arguments[0].every((f) => document.getElementById("verdict").textContent.includes(f))`,
		[]string{agent.Fingerprint, reinstalled.Fingerprint})
	c.wantFits("minion-key-changed")
	c.tabTo("#denied-key", keyEnter)
	c.see("h1", "Keys")
	c.see("tr", "web01", reinstalled.Fingerprint)
}

func TestTheFleetsStateIsShown(t *testing.T) {
	c := openShared(t)
	c.needStock()
	c.try("-t", "120", "*", "state.apply")
	c.reload()
	c.see("#states-failed", "1")
	c.see("#states-never_run", "3")
	c.wantFits("overview")

	c.atEachWidth(func(int) {
		c.visit("overview", "Overview")
		c.tabTo("#states-failed", keyEnter)
		c.see(".failure", "broken", "test.fail_without_changes in motd", "1 minion", "Failure!")
		c.seeTexts("td.lead", "stock")
		c.tabTo("#show-never_run", keyEnter)
		c.seeTexts("td.lead", "db01|web01|web02")
	})
	c.visit("states", "States")
	c.see(".failure")
	c.see("tr", "stock", "Failed", "3 states, 1 changed, 1 failed", "broken")
	c.wantFits("states")

	c.tabTo(".failure a", keyEnter)
	c.see("#highstate", "Failed", "broken", "Failure!")
	c.see("#recent tr", "state.apply", "Failed")
	c.wantFits("minion")
	c.tabTo("#highstate-job", keyEnter)
	c.see("h1", "state.apply")

	c.becomeUser("no-states", `[test.ping]`)
	c.see("#to-minions")
	c.seeNo("#to-states")
	c.goTo("acme/minions/stock")
	c.see("#standing")
	c.seeNo("#highstate")
}
