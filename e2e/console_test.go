//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

// Each of these would set the title, if it were ever parsed.
const (
	consoleID     = `<img src=x onerror="document.title='ran'">`
	consoleGrain  = `<script>document.title='ran'</script><img src=x>`
	consoleOutput = `</pre><svg onload=document.title=1><img src=x>`

	consolePassword = "correct horse battery"
	consoleSecret   = "s3cret-of-the-pillar"
)

// A consoleLab is a master with its console open in a browser.
type consoleLab struct {
	*browser
	master *strait
	site   string
}

func startConsole(t *testing.T, settings string, files map[string]string) *consoleLab {
	t.Helper()
	addr := lab.FreeAddr(t)
	c := &consoleLab{master: startStrait(t, fmt.Sprintf("[api]\nlisten = %q\n%s", addr, settings), files), site: "http://" + addr}
	c.master.WaitListening(addr)
	c.browser = startBrowser(t)
	return c
}

// startAgent returns the fingerprint of the agent's key.
func (c *consoleLab) startAgent(id string, grains *value.Map) string {
	key, err := auth.GenerateKey()
	if err != nil {
		c.t.Fatal(err)
	}
	a, err := agent.New(agent.Config{
		ID: id, Key: key, Grains: grains, Masters: []dial.Master{{Addr: c.master.Addr}}, Dial: dial.Config{Plain: true},
		AcceptanceWait: 200 * time.Millisecond, AcceptanceWaitMax: 200 * time.Millisecond,
	}, zap.NewNop())
	if err != nil {
		c.t.Fatal(err)
	}
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() { _ = a.Serve(c.t.Context()) }) // if it ends early, the next step says so
	return auth.Fingerprint(auth.PublicText(&key.PublicKey))
}

func (c *consoleLab) logIn(user string) {
	c.t.Helper()
	c.fill("#username", user)
	c.fill("#password", consolePassword+keyEnter)
	c.see("h1", "Overview")
}

// visit follows a link of the navigation, and waits for the view's title.
func (c *consoleLab) visit(section, title string) {
	c.t.Helper()
	c.press("#to-"+section, keyEnter)
	c.see("h1", title)
}

func (c *consoleLab) runJob(target, fun, args string) {
	c.t.Helper()
	c.visit("run", "Run a job")
	c.fill("#tgt", target)
	c.fill("#fun", fun)
	c.fill("#args", args+keyEnter)
	c.see("h1", fun)
}

// wantInert fails if anything on the page was made from a minion's markup, or if the browser has had to block anything.
func (c *consoleLab) wantInert() {
	c.t.Helper()
	if made := c.eval(`document.querySelectorAll("main :is(img, script, svg)").length`); made != "0" {
		c.t.Errorf("%s elements were made from a minion's text", made)
	}
	if title := c.eval("document.title"); !strings.HasSuffix(title, "Strait") {
		c.t.Errorf("a script set the title to %q", title)
	}
	if errors := c.log(); len(errors) > 0 {
		c.t.Errorf("the browser reports %q", errors)
	}
}

func TestConsole(t *testing.T) {
	c := startConsole(t, `[tenant.acme]
default = true
timeout = "100s"
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
trusted_grains = ["role"]
`, map[string]string{
		"salt/top.sls":     "base:\n  '*': [motd]\n",
		"salt/motd.sls":    "quiet: test.succeed_without_changes\nbusy: test.succeed_with_changes\nbroken: test.fail_without_changes\n",
		"pillar/top.sls":   "base:\n  '*': [vault]\n",
		"pillar/vault.sls": "password: " + consoleSecret + "\n",
	})
	c.master.must("user", "add", "root", "--operator", "--password", consolePassword)
	c.master.must("user", "add", "tester", "--password", consolePassword, "--rights", `[test.*, pillar.items]`)
	fingerprint := c.startAgent(consoleID, value.MapOf("osfinger", consoleGrain, "role", consoleGrain, consoleGrain, "as a key"))

	c.open(c.site)
	c.fill("#username", "root")
	c.fill("#password", "wrong"+keyEnter)
	c.see("[role=alert]", "Could not authenticate")
	c.logIn("root")

	// The steps build on each other, in one browser.
	c.acceptKey(fingerprint)
	c.readJob()
	c.readMinion()
	c.readHighstate()
	c.useTokens()
	c.readRecords()
	c.refuseOtherSites()
	c.offerOnlyRights()
	c.wantPolicyEnforced()
}

func (c *consoleLab) acceptKey(fingerprint string) {
	c.visit("keys", "Keys")
	c.see("tr", consoleID, fingerprint)
	c.wantInert()
	c.press("td .primary", keyEnter)
	c.see("dialog", consoleID, fingerprint)
	c.press("dialog :focus", keyTab+keyEnter)
	c.see("main", "No pending keys")
	c.master.awaitPing("acme", "*")
}

func (c *consoleLab) readJob() {
	c.visit("run", "Run a job")
	c.fill("#tgt", "nobody*")
	c.see("main", "No minion matches")
	c.fill("#tgt", "G@osfinger:*script*")
	c.see(".chips", consoleID)
	c.wantInert()

	c.runJob("*", "test.echo", "'"+consoleOutput+"'")
	c.see(".outcome", consoleID, "Succeeded")
	c.see(".result pre", consoleOutput)
	c.wantInert()

	// This job ends only when the test lets it, so its result must arrive in a page that is already drawn.
	gate := c.master.Dir + "/gate"
	c.runJob("*", "cmd.run", fmt.Sprintf(`"until test -e %s; do sleep 0.1; done; echo through"`, gate))
	c.see(".outcome", "Waiting")
	c.master.write(map[string]string{"gate": ""})
	c.see(".result pre", "through")
}

func (c *consoleLab) readMinion() {
	c.visit("minions", "Minions")
	c.see("tr", consoleID, consoleGrain, "Connected", "false claims")
	c.wantInert()
	c.click("td a")
	c.see("h1", consoleID)
	c.see(".card", "False claims", "role", consoleGrain)
	c.see(".card", "Claimed grains", consoleGrain, "as a key")
	c.see(".card", "Explain", "motd", "vault", "top.sls:2")
	if strings.Contains(c.texts("main"), consoleSecret) {
		c.t.Error("a pillar value shows before it is asked for")
	}
	c.click("#reveal")
	c.see(".card", "Pillar", consoleSecret)
	c.wantInert()
}

func (c *consoleLab) readHighstate() {
	lab.StartMinion(c.t, lab.MinionOptions{ID: "stock", Master: c.master.Addr})
	c.visit("keys", "Keys")
	c.click("#accept-stock")
	c.click("dialog .primary")
	c.see("main", "No pending keys")
	c.master.awaitPing("acme", "stock")

	c.runJob("stock", "state.apply", "")
	c.see(".outcome", "1 failed", "1 changed", "1 unchanged", "Failure!")
	if got, want := c.texts(".state strong"), "broken|busy|quiet"; got != want {
		c.t.Errorf("the states are in the order %s, want %s", got, want)
	}
}

func (c *consoleLab) useTokens() {
	c.visit("tokens", "Join tokens")
	c.fill("#grains", "role=[web, db]")
	c.fill("#id_glob", "web*"+keyEnter)
	c.see(".secret", "minion join ")
	c.see("tr", "web*", "role=web,db", "1 left")
	c.click("td button")
	c.click("dialog .primary")
	c.see("main", "No tokens")
}

func (c *consoleLab) readRecords() {
	c.visit("overview", "Overview")
	c.see(".tile", "Connected", "of 2 minions")
	c.see(".card", "Failures", "1 failed return")
	c.see(".card", "Systems", consoleGrain)
	c.wantInert()
	c.visit("audit", "Audit log")
	c.fill("#action", "key.accept"+keyEnter)
	c.see("tr", "key.accept", "root", consoleID)
	c.wantInert()
	c.visit("tenants", "Tenants")
	c.see("main", "1 tenant with 2 minions")
}

// refuseOtherSites uses another port of the same host, to which SameSite is blind: the browser does send the cookie.
func (c *consoleLab) refuseOtherSites() {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post action="%s/"><input name=client value=local_async>
			<input name=tgt value=*><input name=fun value=test.forged><button id=forge>Win</button></form>`, c.site)
	}))
	defer other.Close()
	c.open(other.URL)
	c.click("#forge")
	c.see("body", "cross-origin request detected")

	c.open(c.site + "/console/#/acme/jobs")
	c.see("table", "test.echo")
	if strings.Contains(c.texts("table"), "test.forged") {
		c.t.Error("another site's form ran a job")
	}
}

func (c *consoleLab) offerOnlyRights() {
	c.click("#logout")
	c.logIn("tester")
	if got, want := c.texts(".sidebar nav a"), "Overview|Minions|Run|Jobs"; got != want {
		c.t.Errorf("a user with few rights is offered %s, want %s", got, want)
	}
	c.runJob("not stock", "pillar.items", "")
	c.see(".result", "needs the right @pillar")
	if strings.Contains(c.texts("main"), consoleSecret) {
		c.t.Error("a user without @pillar sees a pillar value")
	}
	c.visit("run", "Run a job")
	c.fill("#tgt", "*")
	c.fill("#fun", "cmd.run"+keyEnter)
	c.see("[role=alert]", "may not")
	c.wantInert()

	c.master.must("user", "remove", "tester")
	c.eval(`location.hash = "#/acme/minions"`)
	c.see("button", "Log in")
}

// wantPolicyEnforced breaks the policy on purpose, which also shows that wantInert would have noticed.
func (c *consoleLab) wantPolicyEnforced() {
	got := c.eval(`new Promise(() => { document.body.innerHTML = "<b>" }).catch((error) => error.message)`)
	if !strings.Contains(got, "TrustedHTML") {
		c.t.Errorf("setting innerHTML gives %q, want a refusal", got)
	}
	c.until("see the violation in the log", func() error {
		if errors := c.log(); !strings.Contains(strings.Join(errors, ""), "TrustedHTML") {
			return fmt.Errorf("it has %q", errors)
		}
		return nil
	})
}
