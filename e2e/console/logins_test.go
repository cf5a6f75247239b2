//go:build e2e

package console

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab/openid"
)

func TestACustomerGoesFromItsLinkToSingleSignOn(t *testing.T) {
	provider := openid.StartPlain(t)
	c := openOwn(t, fmt.Sprintf("egress = [%q]", provider.Addr), nil)
	provider.Allow(c.URL + client.SSOPath + "acme")
	provider.PutUser("s1", "ann", "platform")
	provider.PutUser("s2", "bob", "guests")
	signIn := func(name string) {
		c.see("form[action='/login/username']")
		c.fill("#username", name)
		c.fill("#password", openid.Password+keyEnter)
	}

	_, link, _ := strings.Cut(strings.TrimSpace(c.master("user", "link", "--tenant", "acme")), "/console/")
	c.open(c.URL + "/console/" + link)
	c.see(".gate", "administrator of acme")
	c.fill("#username", "first"+keyTab+password+keyTab+password+keyEnter)
	c.see("#whoami", "first")
	c.see("#to-users")
	c.click("#logout")
	c.see("#username")
	c.seeNo("#sso")

	c.master(append([]string{"settings", "set", "--tenant", "acme", `oidc.rights.platform=["@admin"]`}, provider.Settings()...)...)
	for _, node := range c.nodes {
		node.Until("offer single sign-on", func() bool {
			return strings.Contains(c.master("--config", node.config, "settings", "show", "--tenant", "acme"), provider.Issuer)
		})
	}
	c.open(c.URL + "/console/#/acme/users")
	c.reload()
	c.see("#sso")
	c.wantFits("sso")
	c.click("#sso")
	signIn("bob")
	c.see("[role=alert]", "None of your groups", "guests")
	c.click("#back")
	c.click("#sso")
	signIn("ann")
	c.see("#whoami", "ann+")
	c.see("tr", "ann+", "single sign-on", "@admin")
	c.wantFits("users-sso")

	// A flow that this tab did not begin is a terminal's, and logs the tab in as nobody.
	c.click("#logout")
	c.see("#sso")
	const post = `fetch("../v1/sso/" + arguments[0], { method: "POST", body: arguments[1] }).then((reply) => reply.json())`
	secret, page, _ := strings.Cut(c.eval(post+`.then((flow) => flow.secret + " " + flow.url)`, "begin", "{}"), " ")
	c.open(page)
	signIn("ann")
	c.see(".gate", "Paste this")
	c.wantFits("sso-terminal")
	if name := c.eval(post+`.then((session) => session.user)`, "finish", fmt.Sprintf(`{"secret": %q, "answer": %q}`, secret, c.texts("#answer"))); !strings.HasPrefix(name, "ann+") {
		t.Errorf("the page's answer logs in %q", name)
	}
}
