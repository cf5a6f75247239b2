//go:build e2e

package lab_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestReleasesAreTheScripts(t *testing.T) {
	listed := strings.Fields(lab.Output(t, exec.Command(lab.Root(t)+"/scripts/salt-lab", "versions")))
	if !slices.Equal(listed, lab.Releases) {
		t.Errorf("salt-lab has %v, the lab has %v", listed, lab.Releases)
	}
	err := lab.Do(func(t lab.T) { lab.Salt(t, "2019.2", "salt") })
	if err == nil || !strings.Contains(err.Error(), `unknown version "2019.2"`) {
		t.Errorf("an unknown release gave %v", err)
	}
}

func TestStockMasterServesStockMinion(t *testing.T) {
	for _, c := range [][2]string{{lab.Oldest, "tcp"}, {lab.Latest, "tcp"}, {lab.Latest, "zeromq"}} {
		release, transport := c[0], c[1]
		t.Run(release+"-"+transport, func(t *testing.T) {
			t.Parallel()
			master := lab.StartMaster(t, lab.MasterOptions{
				Release: release, Transport: transport,
				Pillar: map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "role: {{ grains.role }}"},
			})
			minion := lab.NewMinion(t, lab.MinionOptions{
				Release: release, Transport: transport, ID: "web01", Master: master.Addr, Grains: map[string]any{"role": "web"},
			})
			master.Accept(minion.ID, minion.PublicKey())
			minion.Start()
			minion.WaitReady()
			if got := minion.Call("--out=txt", "test.version"); got.Stdout != "local: "+release+"\n" {
				t.Errorf("salt-call gave %+v", got)
			}
			if got := master.Salt("--out=txt", "-I", "role:web", "grains.get", "role"); got.Stdout != "web01: web\n" {
				t.Errorf("salt gave %+v", got)
			}
		})
	}
}
