//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"strait/internal/lab"
)

// Salt's stack and its sdb driver yaml take a file that they cannot see for an empty one.
func TestAFileThatPythonCannotSeeFailsThePillar(t *testing.T) {
	t.Parallel()
	outside := lab.WriteTree(t, lab.Dir(t), map[string]string{"stack.cfg": "core.yml", "core.yml": "stacked: 1", "sdb.yaml": "token: abc"})
	settings := `ext_pillar = [{stack = "OUTSIDE/stack.cfg"}]
salt_options = {secrets = {driver = "yaml", files = ["OUTSIDE/sdb.yaml"]}}
`
	files := map[string]string{
		"pillar/top.sls":   "base: {'db*': [token]}",
		"pillar/token.sls": "token: {{ salt['sdb.get']('sdb://secrets/token') }}",
		"pillar/stack.cfg": "",
		"salt/top.sls":     "",
	}
	master := func(settings string) *strait {
		return newStrait(t, pythonTenant(t, strings.ReplaceAll(settings, "OUTSIDE", outside)), files)
	}
	unlisted := master(settings)
	const refusal = "the sandbox cannot read %s/%s; list its folder in link_roots"
	wantSaid(t, unlisted.run("pillar", "web01"), fmt.Sprintf(refusal, outside, "stack.cfg"))
	wantSaid(t, unlisted.run("pillar", "db01"), fmt.Sprintf(refusal, outside, "sdb.yaml"))
	wantSaid(t, master(settings+`link_roots = ["OUTSIDE"]`).run("pillar", "db01"), `"stacked": 1`, `"token": "abc"`)
	wantSaid(t, master(`ext_pillar = [{stack = "pillar/stack.cfg"}]`).run("pillar", "web01"), "give the whole path of pillar/stack.cfg")
}
