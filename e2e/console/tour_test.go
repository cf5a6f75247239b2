//go:build e2e

package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Each of these would set the title, if it were ever parsed.
const (
	markupID     = `<img src=x onerror="document.title='ran'">`
	markupGrain  = `<script>document.title='ran'</script><img src=x>`
	markupOutput = `</pre><svg onload=document.title=1><img src=x>`
)

// wantInert fails if anything on the page was made from a minion's markup, or if the browser has had to block anything.
func (c *console) wantInert() {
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

func TestMarkupFromAMinionStaysText(t *testing.T) {
	c := openOwn(t, treeSettings, trees)
	agent := c.startAgent(markupID, map[string]any{"osfinger": markupGrain, "role": markupGrain, markupGrain: "as a key"})

	// The steps build on each other.
	c.acceptKey(agent.Fingerprint)
	c.readJob()
	c.readMinion()
	c.readRecords()
}

func TestAWrongPasswordIsRefused(t *testing.T) {
	c := openShared(t)
	c.click("#logout")
	c.fill("#username", operator)
	c.fill("#password", "wrong"+keyEnter)
	c.see("[role=alert]", "Could not authenticate")
	c.wantFits("login")
}

func (c *console) acceptKey(fingerprint string) {
	c.visit("keys", "Keys")
	c.see("tr", markupID, fingerprint)
	c.wantInert()
	c.press("td .primary", keyEnter)
	c.see("dialog", markupID, fingerprint)
	c.press("dialog :focus", keyTab+keyEnter)
	c.see("main", "No pending keys")
	c.awaitPing("*")
}

func (c *console) readJob() {
	c.visit("run", "Run a job")
	c.fill("#tgt", "nobody*")
	c.see("main", "No minion matches")
	c.fill("#tgt", "G@osfinger:*script*")
	c.see(".chips", markupID)
	c.wantInert()

	c.runJob("*", "test.echo", "'"+markupOutput+"'")
	c.see(".outcome", markupID, "Succeeded")
	c.see(".result pre", markupOutput)
	c.wantInert()

	// This job ends only when the test lets it, so its result must arrive in a page that is already drawn.
	gate := c.Dir + "/gate"
	c.runJob("*", "cmd.run", fmt.Sprintf(`"until test -e %s; do sleep 0.1; done; echo through"`, gate))
	c.see(".outcome", "Waiting")
	c.write(map[string]string{"gate": ""})
	c.see(".result pre", "through")
}

func (c *console) readMinion() {
	c.visit("minions", "Minions")
	c.see("tr", markupID, markupGrain, "Connected", "false claims")
	c.wantInert()
	c.click("td a")
	c.see("h1", markupID)
	c.see(".card", "False claims", "role", markupGrain)
	c.see(".card", "Claimed grains", markupGrain, "as a key")
	c.see(".card", "Explain", "motd", "vault", "top.sls:2")
	if strings.Contains(c.texts("main"), pillarSecret) {
		c.t.Error("a pillar value shows before it is asked for")
	}
	c.click("#reveal")
	c.see(".card", "Pillar", pillarSecret)
	c.wantInert()
}

func TestAHighstateShowsFailuresFirst(t *testing.T) {
	c := openShared(t)
	c.needStock()
	c.runJob("stock", "state.apply", "")
	c.see(".outcome", "1 failed", "1 changed", "1 unchanged", "Failure!")
	if got, want := c.texts(".state strong"), "broken|busy|quiet"; got != want {
		t.Errorf("the states are in the order %s, want %s", got, want)
	}
	c.visit("overview", "Overview")
	c.see(".card", "Failures", "failed return")
}

func (c *console) readRecords() {
	c.visit("overview", "Overview")
	c.see(".tile", "Connected", "of 1 minion")
	c.see(".card", "Systems", markupGrain)
	c.wantInert()
	c.visit("audit", "Audit log")
	c.fill("#action", "key.accept"+keyEnter)
	c.see("tr", "key.accept", "root", markupID)
	c.wantInert()
	c.visit("tenants", "Tenants")
	c.see("main", "1 tenant with 1 minion")
}

// The other site is at another port of the same host, to which SameSite is blind: the browser does send the cookie.
func TestAnotherSiteCannotRunAJob(t *testing.T) {
	c := openShared(t)
	c.runJob("web01", "test.echo", "genuine")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post action="%s/"><input name=client value=local_async>
			<input name=tgt value=*><input name=fun value=test.forged><button id=forge>Win</button></form>`, c.URL)
	}))
	defer other.Close()
	c.open(urlAt("http", other.Listener.Addr().String()))
	c.click("#forge")
	c.see("body", "cross-origin request detected")

	c.goTo("acme/jobs")
	c.see("table", "test.echo")
	if strings.Contains(c.texts("table"), "test.forged") {
		t.Error("another site's form ran a job")
	}
}

func TestAUserIsOfferedOnlyItsRights(t *testing.T) {
	c := openShared(t)
	c.becomeUser("tester", "[test.*, pillar.items]")
	if got, want := c.texts(".sidebar nav a"), "Overview|Minions|Run|Jobs|Usage"; got != want {
		t.Errorf("a user with few rights is offered %s, want %s", got, want)
	}
	c.runJob("web01", "pillar.items", "")
	c.see(".result", "needs the right @pillar")
	if strings.Contains(c.texts("main"), pillarSecret) {
		t.Error("a user without @pillar sees a pillar value")
	}
	c.visit("run", "Run a job")
	c.fill("#tgt", "*")
	c.fill("#fun", "cmd.run"+keyEnter)
	c.see("[role=alert]", "may not")
	c.wantInert()

	c.master("user", "remove", "tester")
	c.eval(`location.hash = "#/acme/minions"`)
	c.see("button", "Log in")
}

// This test breaks the policy on purpose, which also shows that wantInert would have noticed.
func TestTheContentPolicyIsEnforced(t *testing.T) {
	c := openShared(t)
	got := c.eval(`new Promise(() => { document.body.innerHTML = "<b>" }).catch((error) => error.message)`)
	if !strings.Contains(got, "TrustedHTML") {
		t.Errorf("setting innerHTML gives %q, want a refusal", got)
	}
	c.until("see the violation in the log", func() error {
		if errors := c.log(); !strings.Contains(strings.Join(errors, ""), "TrustedHTML") {
			return fmt.Errorf("it has %q", errors)
		}
		return nil
	})
}
