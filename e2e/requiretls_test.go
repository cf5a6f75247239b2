//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

// One stock minion shows both, since it takes ten seconds to start.
func TestAStockMinionsTokenIsRedactedAndItsPlaintextRefused(t *testing.T) {
	const tenant = "[tenant.acme]\ndefault = true\nnames = [\"acme.salt.test\"]\n"
	s := startStrait(t, tenant, nil)
	token := strings.TrimSpace(s.must("token", "create", "--uses", "2"))
	minion := lab.StartMinion(t, joining(lab.Latest, "web01", s.Addr, token))
	minion.WaitReady()
	s.awaitPing("acme", "web01")

	shown := fmt.Sprint(s.job("acme", "web01", "grains.get", "strait_join"))
	if !strings.Contains(shown, "REDACTED-join-token") {
		t.Errorf("grains.get gave %s", shown)
	}
	wantValue(t, "the length of a token that a job hands over",
		s.job("acme", "web01", "cmd.shell", "printf %s "+token+" | wc -c").Get("web01"), fmt.Sprintf(`"%d"`, len(token)))
	if jobs := s.must("runner", "jobs.list_jobs"); strings.Contains(jobs, token) {
		t.Errorf("the list of jobs has the token:\n%s", jobs)
	}

	s.configure(tenant + "require_tls = true\n")
	s.Signal(syscall.SIGHUP)
	s.WaitForCount("tls_required", 2) // its stream is closed, and it keeps trying
	if result := s.run("run", "-t", "2", "web01", "test.ping"); result.Code == 0 {
		t.Errorf("a minion without TLS answered: %s", result.Stdout)
	}
	s.configure(tenant)
	s.Signal(syscall.SIGHUP)
	s.awaitPing("acme", "web01")
}
