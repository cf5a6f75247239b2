//go:build e2e

package console

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
)

// offerKeys has each id sign in once, all with one new key, which stays unaccepted.
func (c *console) offerKeys(ids ...string) {
	c.t.Helper()
	key, err := auth.GenerateKey()
	if err != nil {
		c.t.Fatal(err)
	}
	to := channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: c.nextAddr()})
	for _, id := range ids {
		minion := channel.New(channel.Config{Minion: auth.Minion{ID: id, Key: key}, Dial: to})
		_, err := minion.SignIn(c.t.Context())
		minion.Close()
		if _, refused := errors.AsType[auth.Refusal](err); !refused {
			c.t.Fatalf("the sign-in of %s gave %v", id, err)
		}
	}
}

// numbered returns the ids node00, node01 and so on.
func numbered(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("node%02d", i))
	}
	return ids
}

func TestAcceptingTheLastPageOfKeysShowsTheOneBefore(t *testing.T) {
	c := openOwn(t, "", nil)
	c.offerKeys(numbered(52)...)
	c.visit("keys", "Keys")
	c.click("#next")
	c.seeTexts("td.lead", "node50|node51")
	c.wantFits("keys")
	c.tabTo("#accept", keyEnter)
	c.see("dialog", "Accept 2 keys?", "node50", "node51")
	c.wantFits("keys-accept")
	c.tabTo("dialog .primary", keyEnter)
	c.seeTexts("td.lead", strings.Join(numbered(50), "|"))
	c.seeTexts(".tabs a", "Pending50|Accepted2|Denied0|Rejected0")

	c.tabTo("#find", "DE4"+keyEnter)
	c.seeTexts(".tabs a", "Pending10|Accepted0|Denied0|Rejected0")
}

func TestAUserWhoMayAcceptSomeIDsGetsButtonsForThose(t *testing.T) {
	c := openOwn(t, "", nil)
	c.offerKeys("db01", "web01", "web02", "web03")
	c.becomeUser("webmaster", `[{"@wheel": [key.list_all, {key.accept: {args: ["web.*"]}}]}]`)
	c.visit("keys", "Keys")
	c.seeTexts("td.tight", "|Accept|Accept|Accept")
	c.tabTo("#accept-web01", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see("#accept", "Accept these 2")
	c.click("#accept")
	c.click("dialog .primary")
	c.seeTexts("td.lead", "db01")
	c.click("#state-accepted")
	c.seeTexts("td.lead", "web01|web02|web03")
	c.seeNo("td button")
}

func TestAKeyIsAcceptedReplacedAndDeleted(t *testing.T) {
	c := openOwn(t, "", nil)
	first := c.startAgent("web01", nil)
	c.visit("keys", "Keys")
	c.tabTo("#accept-web01", keyEnter)
	c.see("dialog", first.Fingerprint, "salt-call --local key.finger", "On an agent, minion doctor")
	if printed := lab.Run(t, first.command("doctor")).Stdout; !strings.Contains(printed, first.Fingerprint) {
		t.Errorf("the dialog's advice does not give the fingerprint:\n%s", printed)
	}
	c.tabTo("dialog .primary", keyEnter)
	c.awaitPing("web01")
	first.Kill()

	second := c.startAgent("web01", nil)
	c.see("#state-denied", "1")
	c.tabTo("#state-denied", keyEnter)
	c.see("tr", second.Fingerprint, "Replace")
	c.wantFits("keys-denied")
	c.tabTo("#accept-web01", keyEnter)
	c.seeTexts("dialog :is(dt, dd)", "Present key (accepted)|"+first.Fingerprint+"|New key|"+second.Fingerprint)
	c.see("dialog", "restart the minion")
	c.wantFits("keys-replace")
	c.tabTo("dialog .primary", keyEnter)
	c.see("main", "No denied keys")
	second.Kill() // it has given up, or waits long, since it was turned away
	second.start()
	c.awaitPing("web01")
	second.Kill()

	c.tabTo("#state-accepted", keyEnter)
	c.see("tr", "web01", second.Fingerprint)
	c.wantFits("keys-accepted")
	c.tabTo("#delete-web01", keyEnter)
	c.see("dialog", "Delete the accepted key of web01?", second.Fingerprint)
	c.keys(keyEnter) // the focus starts on Cancel
	c.seeNo("dialog")
	c.tabTo("#delete-web01", keyEnter)
	c.tabTo("dialog .primary", keyEnter)
	c.see("main", "No accepted keys")
	if listed := c.master("key", "-L"); strings.Contains(listed, "web01") {
		t.Errorf("the master still has the key:\n%s", listed)
	}
}
