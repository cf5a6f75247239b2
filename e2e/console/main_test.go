//go:build e2e

// Package console tests the web console in a browser, against a master and minions that are real programs.
//
//	func TestMinionsAreListed(t *testing.T) {
//		c := openShared(t)
//		c.visit("minions", "Minions")
//		c.see("tr", "web01", "Connected")
//		c.wantFits("minions")
//	}
//
// The tests take turns in one browser, so none is parallel. All of them run once in each of the [setups].
// STRAIT_SETUP=http picks one setup, and STRAIT_SCREENSHOTS=FOLDER keeps a picture of each page that is measured.
package console

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"

	"strait/internal/lab"
)

// The setups are the ways in which a site is served.
const (
	// plainHTTP is one node on SQLite, at a name that is not loopback's. A browser withholds most from such a page.
	plainHTTP = "http"
	// cluster is two nodes on PostgreSQL, over TLS behind the edge.
	cluster = "cluster"
)

var setups = []string{plainHTTP, cluster}

// A suite is one run of the tests, in one setup. It starts what they share when a test first needs it.
//
// As a [lab.T], it reports to the test that is running, but cleans up only after the last one.
type suite struct {
	lab.T
	scope lab.T
	setup string

	chromium *browser
	postgres *lab.Postgres
	site     *site
	stock    *lab.Minion
}

func (s *suite) Cleanup(f func()) { s.scope.Cleanup(f) }

var shared *suite

func TestMain(m *testing.M) {
	chosen := setups
	if one := os.Getenv("STRAIT_SETUP"); slices.Contains(setups, one) {
		chosen = []string{one}
	} else if one != "" {
		log.Fatalf("STRAIT_SETUP is one of %q, not %q", setups, one)
	}
	var failures []error
	for _, setup := range chosen {
		failures = append(failures, lab.Do(func(scope lab.T) {
			shared = &suite{T: scope, scope: scope, setup: setup}
			status := m.Run()
			shared.T = scope
			if status != 0 {
				scope.Fatalf("tests failed with STRAIT_SETUP=%s", setup)
			}
		}))
	}
	if err := errors.Join(failures...); err != nil {
		log.Fatal(err)
	}
}

const (
	operator = "root" // every site has this one
	password = "correct horse battery"
	// pillarSecret is in the pillar of every minion of the shared site.
	pillarSecret = "s3cret-of-the-pillar"
)

// A console is a site, open in a browser.
type console struct {
	*browser
	*site
	t *testing.T
}

// openShared shows the Overview of the shared site to its operator.
//
// The site has the tenant acme, which trusts the grain role, and the agents web01, web02 and db01. Each claims a grain
// rack: r07, r08 and r07. A test may add jobs, users, tokens and files, and call [console.needStock]. One that changes
// keys, minions or tenants, or counts what others may add, uses [openOwn].
func openShared(t *testing.T) *console {
	t.Helper()
	shared.T = t
	if shared.site == nil {
		shared.site = startSharedSite()
	}
	c := newConsole(t, shared.site, sharedChromium(t))
	c.logIn(operator)
	return c
}

const treeSettings = `file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
trusted_grains = ["role"]
`

var trees = map[string]string{
	"salt/top.sls":     "base:\n  '*': [motd]\n",
	"salt/motd.sls":    "quiet: test.succeed_without_changes\nbusy: test.succeed_with_changes\nbroken: test.fail_without_changes\n",
	"pillar/top.sls":   "base:\n  '*': [vault]\n",
	"pillar/vault.sls": "password: " + pillarSecret + "\n",
}

func startSharedSite() *site {
	s := startSite(shared, "auto_accept = true\n"+treeSettings, trees)
	racks := map[string]string{"web01": "r07", "web02": "r08", "db01": "r07"}
	for id, rack := range racks {
		s.startAgent(id, map[string]any{"rack": rack})
	}
	for id := range racks {
		s.awaitPing(id)
	}
	return s
}

// needStock gives the shared site a stock minion with the id stock, which stays for the tests that follow.
func (c *console) needStock() {
	c.t.Helper()
	if shared.stock == nil {
		shared.stock = lab.StartMinion(shared, lab.MinionOptions{ID: "stock", Master: shared.site.nextAddr()})
		shared.site.awaitPing("stock")
	}
}

// openOwn starts a site for one test, with no minions, and shows its Overview to its operator. See [startSite].
func openOwn(t *testing.T, settings string, files map[string]string) *console {
	t.Helper()
	shared.T = t
	c := newConsole(t, startSite(t, settings, files), sharedChromium(t))
	c.logIn(operator)
	return c
}

// newConsole opens the login page. The test fails if the browser has reported an error by its end.
func newConsole(t *testing.T, s *site, b *browser) *console {
	t.Helper()
	forTest := *s
	forTest.t = t
	c := &console{browser: b, site: &forTest, t: t}
	t.Cleanup(func() {
		if reported := c.log(); len(reported) > 0 {
			t.Errorf("the browser reports %q", reported)
		}
		c.open("about:blank") // or the page would go on asking
	})
	c.open(c.URL)
	return c
}

// logIn logs in, as a user whose password is [password].
func (c *console) logIn(user string) {
	c.t.Helper()
	c.fill("#username", user)
	c.fill("#password", password+keyEnter)
	c.see("#logout")
}

// becomeUser adds a user to acme for the rest of the test, with rights in YAML, and logs in as that user instead.
func (c *console) becomeUser(name, rights string) {
	c.t.Helper()
	c.master("user", "add", name, "--tenant", "acme", "--password", password, "--rights", rights)
	c.t.Cleanup(func() { lab.Run(c.t, c.command("user", "remove", name, "--tenant", "acme")) }) // the test may have done so
	c.click("#logout")
	c.logIn(name)
}

// visit follows a link of the navigation, and waits for the view's title.
func (c *console) visit(section, title string) {
	c.t.Helper()
	c.press("#to-"+section, keyEnter)
	c.see("h1", title)
}

// goTo goes to an address within the console, such as "acme/minions/web01".
func (c *console) goTo(address string) {
	c.t.Helper()
	c.open(fmt.Sprintf("%s/console/#/%s", c.URL, address))
}

// runJob fills in the Run form, and waits for the job's page.
func (c *console) runJob(target, fun, args string) {
	c.t.Helper()
	c.visit("run", "Run a job")
	c.fill("#tgt", target)
	c.fill("#fun", fun)
	c.fill("#args", args+keyEnter)
	c.see("h1", fun)
}
