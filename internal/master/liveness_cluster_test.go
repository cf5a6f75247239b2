//go:build e2e

package master

import (
	"testing"

	"strait/internal/lab"
	"strait/internal/tenant"
)

func TestEveryNodeKnowsWhetherAMinionResponds(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, openTenant+"presence_interval = 0\npresence_timeout = '8s'\n")
	m := b.signedIn("web01", 3) // its requests go to b, and its stream to a
	lab.Eventually(t, "the key to reach a", func() bool { return a.handle().Fleet.Roster.Lookup("web01").Accepted() })
	conn := a.dial()
	stream := m.hello(conn)
	a.awaitStream("web01", conn)
	b.awaitPresence("web01", true)

	for _, node := range []*rig{a, b} {
		diagnosed := make(chan tenant.Diagnosis)
		go func() { diagnosed <- must(node.acme().Diagnose(t.Context(), "web01")) }()
		stream.answerPing()
		if v := (<-diagnosed).Verdict; v.Code != "connected" {
			t.Errorf("the verdict on a minion that answers is %+v", v)
		}
		lab.Eventually(t, "a to hear the answer", func() bool { return a.handle().Fleet.Roster.Lookup("web01").Contact.Asked().IsZero() })
	}
	if v := must(b.acme().Diagnose(t.Context(), "web01")).Verdict; v.Code != "not_responding" {
		t.Errorf("the verdict on a minion that does not answer is %+v", v)
	}
	b.awaitPresence("web01", false)
	stream.answerPing()
	b.awaitPresence("web01", true)
}
