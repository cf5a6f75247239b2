//go:build e2e

package master

import "testing"

func TestSessionsResumeOnEveryNodeAndInTheNextProcess(t *testing.T) {
	a, b := startTwoNodes(t, openTenant)
	session := new(lastSession)
	if must(a.resumes("localhost", session)) || !must(b.resumes("localhost", session)) {
		t.Error("a session begun on one node did not resume on the other")
	}
	b.restart()
	if !must(b.resumes("localhost", session)) {
		t.Error("a session did not resume after a restart")
	}
}
