//go:build e2e

package master

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"strait/internal/lab"
)

func TestChangesOfSettingsOnTwoNodesAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, openTenant)
	var changing sync.WaitGroup
	for i := range 20 {
		changing.Go(func() {
			if err := []*rig{a, b}[i%2].set(fmt.Sprintf("nodegroups.g%d=web*", i)); err != nil {
				t.Error(err)
			}
		})
	}
	changing.Wait()
	lab.Await(t, "both nodes to have every group", func() bool { return len(a.acme().Config().Nodegroups)+len(b.acme().Config().Nodegroups) == 40 })
}

func TestAProgramThatATenantNamesRunsInItsSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, fmt.Sprintf("salt_python = %q\n", lab.SaltPython(t))+withPillar+"python = 'sandbox'\n", pillarOf("a: 1"))
	r.write("hosts.json", `{"read": "the host's file"}`)
	m := r.signedIn("web01", 3)
	check(t, r.set(`ext_pillar=[{ cmd_json = "echo '{\"b\": 2}'" }]`))
	wantJSON(t, "the pillar", m.pillar(), `{"a":1,"b":2}`)
	check(t, r.set(fmt.Sprintf(`ext_pillar=[{ cmd_json = "cat %s/hosts.json" }]`, r.dir)))
	if got := m.pillar().String(); strings.Contains(got, "the host's file") {
		t.Error(got)
	}
}
