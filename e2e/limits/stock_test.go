//go:build e2e && linux

package limits

import (
	"strings"
	"testing"

	"strait/internal/lab"
)

// No stranger may send a box this large here, so a return that arrives was known for a minion's by its first block.
func TestAStockMinionsLargeReturnIsRecognised(t *testing.T) {
	m := startMaster(t, floodCap, "max_unverified_per_source = \"64KiB\"\nmax_unverified = \"1GiB\"", "", nil)
	for release, transport := range map[string]string{lab.Oldest: "tcp", lab.Latest: "zeromq"} {
		n := lab.NewMinion(t, lab.MinionOptions{ID: transport, Release: release, Transport: transport, Master: m.addr})
		if result := n.Call("cmd.run", "head -c 1000000 /dev/zero | tr '\\0' x", "python_shell=True"); result.Code != 0 {
			t.Fatalf("salt-call %s: %s", release, result.Stderr)
		}
		if m.refusals(t, "over_budget") > 0 {
			t.Fatalf("%s was taken for a stranger", release)
		}
		returns := lab.Output(t, m.command(t, "runner", "jobs.lookup_jid", m.jobAfter(t, ""), "--out=txt"))
		if returns != transport+": "+strings.Repeat("x", 1_000_000)+"\n" {
			t.Errorf("%s returned %.200q", release, returns)
		}
	}
}
