//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// topsOfEveryForm is both the pillar's top and the states'. It takes the ids of a long key, and then of a named entry.
const topsOfEveryForm = `base:
  'L@%s':
    - listed
  payment hosts:
    - match: target
    - target: L@%s
    - named
  'N@canary':
    - grouped
`

func TestStockMinionsGetLongListsNamedEntriesAndEditedGroups(t *testing.T) {
	var ids []string // the even ones, so that each has a neighbour that is not listed
	for i := range 5000 {
		ids = append(ids, fmt.Sprintf("host%05d.example.com", 2*i))
	}
	members := map[string]string{lab.Oldest: ids[2500], lab.Latest: ids[4999]}
	neighbours := map[string]string{lab.Oldest: "host05001.example.com", lab.Latest: "host09997.example.com"}

	top := fmt.Sprintf(topsOfEveryForm, strings.Join(ids, ","), strings.Join(ids[2500:], ","))
	files := map[string]string{"pillar/top.sls": top, "salt/top.sls": top, "policy.yaml": "groups: {canary: [" + ids[0] + "]}"}
	for _, name := range []string{"listed", "named", "grouped"} {
		files["pillar/"+name+".sls"] = name + ": for {{ grains.id }}\n"
		files["salt/"+name+".sls"] = fmt.Sprintf("{{ opts.root_dir }}/applied/%s:\n  file.managed:\n    - contents_pillar: %[1]s\n    - makedirs: true\n", name)
	}
	s := startStrait(t, `[tenant.acme]
default = true
auto_accept = true
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
policy = "policy.yaml"
`, files)
	var daemons []*lab.Minion
	for release, id := range members {
		daemons = append(daemons, lab.StartMinion(t, lab.MinionOptions{Release: release, ID: id, Master: s.Addr, Config: unmasked}))
	}
	wantExactly := func(names ...string) {
		t.Helper()
		pillars, runs := s.job("acme", "*", "pillar.items"), s.job("acme", "*", "state.apply")
		for _, m := range daemons {
			wantApplied(t, runs.Get(m.ID))
			want := &value.Map{}
			for _, name := range names {
				want.Set(name, "for "+m.ID)
				wantValue(t, name, lab.ReadFile(t, m.Dir, "applied", name), `"for `+m.ID+`\n"`)
			}
			wantValue(t, m.ID+"'s pillar", pillars.Get(m.ID), string(value.JSON(want)))
			wantValue(t, m.ID+"'s states", int64(runs.Map(m.ID).Len()), fmt.Sprint(len(names)))
		}
	}
	for _, m := range daemons {
		m.WaitReady()
		s.awaitPing("acme", m.ID)
	}
	wantExactly("listed", "named")

	s.write(map[string]string{"policy.yaml": "groups: {canary: [" + strings.Join(ids, ", ") + "]}"})
	s.Until("load the group", func() bool { return strings.Contains(s.must("pillar", ids[1]), "grouped") })
	wantExactly("listed", "named", "grouped")

	for release, id := range neighbours {
		m := lab.NewMinion(t, lab.MinionOptions{Release: release, ID: id, Master: s.Addr})
		wantValue(t, id+"'s pillar", callJSON(t, m, "pillar.items"), "{}")
		run := string(value.JSON(callJSON(t, m, "state.apply")))
		if _, err := os.Stat(filepath.Join(m.Dir, "applied")); err == nil || !strings.Contains(run, "No Top file") {
			t.Errorf("%s should have no states, and ran %s", id, run)
		}
	}
}
