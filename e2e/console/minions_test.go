//go:build e2e

package console

import "testing"

func TestPlainTextFindsMinions(t *testing.T) {
	c := openShared(t)
	c.needStock()
	c.visit("minions", "Minions")
	c.seeTexts("td.lead", "db01|stock|web01|web02")
	c.wantFits("minions")
	for _, search := range []struct{ text, want string }{
		{"EB0", "web01|web02"},
		{"rack:r07", "db01|web01"},
		{"w.b", ""},
		{" Web  rack: R07 ", "web01"},
		{"rack:r0", ""},
		{"rack:r0*", "db01|web01|web02"},
		{"WEB01, toc or db and rack:r07,", "db01|stock|web01"},
		{"(web+", ""},
		{"*01", "db01|web01"},
		{"G@rack:r08 or stock", "stock|web02"},
		{"not WEB", "db01|stock"},
		{"web and not rack:r07", "web02"},
		{"TOC", "stock"},
	} {
		c.fill("#tgt", search.text+keyEnter)
		c.seeTexts("td.lead, [role=alert]:not(.offline)", search.want)
	}

	// A job goes to the minions that were listed, which a stock minion checks for itself.
	c.tabTo("#run-here", keyEnter)
	c.fill("#fun", "test.ping"+keyEnter)
	c.see(".outcome", "stock", "Succeeded")
	c.seeTexts(".outcome > summary strong", "stock")
}

func TestALongGrainLeavesRoomForTheOthers(t *testing.T) {
	c := openOwn(t, "auto_accept = true", nil)
	c.startAgent("web01", map[string]any{"flags": numbered(200)})
	c.awaitPing("web01")
	c.visit("minions", "Minions")
	c.click("td a")
	c.see(".claims", "flags")
	c.await("see each grain in under 300 px", `[...document.querySelectorAll(".claims dd")].every((e) => e.offsetHeight < 300)`)
	c.await("see the grains fit the window", `document.querySelector(".claims").offsetHeight < innerHeight`)
}

func TestMinionsKeepsUpWithTheFleet(t *testing.T) {
	c := openOwn(t, "auto_accept = true", nil)
	first := c.startAgent("web01", map[string]any{"rack": "r07"})
	c.awaitPing("web01")
	c.visit("minions", "Minions")
	c.keys("/rack:r07" + keyEnter)
	c.see("#run-here")
	c.tabTo("#show-connected", keyEnter)
	c.see("#show-connected[aria-current]")
	c.seeTexts("td.lead", "web01")

	c.startAgent("web02", map[string]any{"rack": "r07"})
	c.awaitPing("web02")
	// Another node learns of the connection a little later. This question has no target, so it renews no search.
	c.await("count two connected minions", `fetch("../v1/tenants/acme/fleet").then((answer) => answer.json()).then((fleet) => fleet.connected === 2)`)
	c.reload()
	c.see("td.lead")
	if got := c.texts("td.lead"); got != "web01|web02" {
		t.Errorf("after a reload, the search shows %s", got)
	}

	c.tabTo("#tgt", "half typed")
	typed := c.value("#tgt")
	first.Kill()
	c.seeTexts("td.lead", "web02")
	c.see("#show-lost", "1")
	if got := c.value("#tgt:focus"); got != typed {
		t.Errorf("a refresh has changed the search to %q", got)
	}
}
