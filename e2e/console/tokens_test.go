//go:build e2e

package console

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/value"
)

// storedTokens returns the site's join tokens, as the command line lists them.
func (c *console) storedTokens() (tokens []enrol.Token) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.master("token", "list", "--json")), &tokens); err != nil {
		c.t.Fatal(err)
	}
	return tokens
}

// wantTokenCopied presses Copy, pastes into a field, and returns the command that was pasted.
func (c *console) wantTokenCopied() string {
	c.t.Helper()
	c.tabTo("#copy", keyEnter)
	c.see("#notices", "Copied.")
	c.press("#id_glob", keyControl+"v")
	pasted := c.value("#id_glob")
	if want := c.texts(".secret > pre"); pasted != want || !strings.HasPrefix(pasted, "minion join ") {
		c.t.Fatalf("the clipboard has %q, want %q", pasted, want)
	}
	return pasted
}

func TestTheTokenFormStoresWhatTheCommandLineWould(t *testing.T) {
	c := openOwn(t, `trusted_grains = ["roles", "stage", "rack"]`, nil)
	c.visit("tokens", "Join tokens")
	c.seeTexts(".grains label", "roles|stage|rack")
	for _, refused := range []struct{ ids, roles, why string }{
		{"web*", "web,stage=prod", "write a list as [a, b]"},
		{"web*", "web roles=db", "comma or an = sign"},
		{"sp* ", "web", "has blanks"},
		{"a,b", "web", "is not one glob"},
	} {
		c.fill("#id_glob", refused.ids)
		c.fill("#grain-roles", refused.roles+keyEnter)
		c.see("[role=alert]", refused.why)
	}

	c.fill("#id_glob", "web*")
	c.fill("#grain-roles", "[web, db]")
	c.tabTo("#grain-stage", "2")
	c.tabTo("#create", keyEnter+keyEnter)
	c.see("tr", "web*", "roles=[web, db]", "stage=2", "1 left")
	c.wantFits("tokens")
	c.click("#create") // as the second half of a slow double click

	c.master("token", "create", "--id", "db*", "--grain", "roles=[web, db]", "--grain", "stage=2")
	c.see("tr", "db*") // with no reload
	tokens := c.storedTokens()
	if len(tokens) != 2 || value.Repr(tokens[0].Grains) != value.Repr(tokens[1].Grains) {
		t.Fatalf("the tokens are %+v, want two with the same grains", tokens)
	}

	c.see(".secret", "minion join ")
	c.tabTo("#revoke-"+tokens[0].ID, keyEnter)
	c.see("dialog", "web*")
	c.tabTo("dialog .primary", keyEnter)
	c.seeTexts("td.lead", "db*")
	c.seeNo("main", "Run this on the minion")
}

func TestACopiedTokenJoinsAMinionAndLeavesThePage(t *testing.T) {
	c := openOwn(t, "", nil)
	if secure := c.eval("isSecureContext") == "true"; secure != (shared.setup == cluster) {
		t.Fatalf("the browser takes %s for secure: %v", c.URL, secure)
	}
	c.visit("tokens", "Join tokens")
	c.fill("#id_glob", "web*")
	c.fill("#proxy", "ftp://proxy.test"+keyEnter)
	c.see("[role=alert]", "must be http, https or socks5")
	c.fill("#proxy", "proxy.test:3128"+keyEnter)
	command := strings.Fields(c.wantTokenCopied())
	if flags := strings.Join(command[3:], " "); flags != "--relay --start --proxy=http://proxy.test:3128" {
		t.Errorf("the line has the flags %q", flags)
	}
	config := filepath.Join(lab.Dir(t), "minion.yaml")
	lab.Output(t, exec.Command(lab.Build(t, "minion"), "join", command[2], "--config", config, "--id", "web01"))
	c.see("tr", "web*", "Spent")
	c.seeNo("main", "Run this on the minion")
}
