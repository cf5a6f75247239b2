//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
)

func TestRelaysMoveBetweenNodesAndOutwaitTheDatabase(t *testing.T) {
	t.Parallel()
	pg, admin := lab.StartPostgres(t), lab.FreeAddr(t)
	url := pg.NewDatabase(t)
	node := func(more string) *strait {
		settings := fmt.Sprintf("store = %q\nstore_key = \"store.key\"\n%s\n%s", url, more, clusterTenant)
		return newStrait(t, settings, map[string]string{"store.key": strings.Repeat("k", 64)})
	}
	a, b := node(`node_name = "a"`), node(fmt.Sprintf("node_name = \"b\"\nadmin = %q", admin))
	a.start()
	edge := startEdgeFor(t, a.Addr, b.Addr)
	ids := []string{"tcp", "zeromq"}
	for i, release := range []string{lab.Latest, lab.Oldest} {
		o := lab.MinionOptions{ID: ids[i], Transport: ids[i], Release: release, Config: impatient}
		lab.StartMinion(t, verifying(t, a, edge, "acme", o))
	}
	for _, id := range ids {
		a.awaitPing("acme", id)
	}
	b.start()
	a.Stop()
	for _, id := range ids {
		b.awaitPing("acme", id)
	}

	dir := lab.Dir(t)
	script := "cd " + dir + "; mktemp began.XXXXXX >/dev/null; until [ -e end ]; do sleep 0.3; done; echo done"
	waiting := lab.Start(t, b.command("run", "--out=txt", "-t", "600", "*", "cmd.run", script))
	waiting.Until("have its job begin", func() bool {
		began, _ := os.ReadDir(dir)
		return len(began) == len(ids)
	})
	pg.Crash()
	b.WaitFor("cannot follow the database")
	lab.WriteTree(t, dir, map[string]string{"end": ""})
	time.Sleep(shortOutage)
	pg.Start()
	status := waiting.Wait()
	for _, id := range ids {
		if status != 0 || strings.Count(waiting.Log(), id+": done\n") != 1 {
			t.Errorf("the waiting command exited %d, and must have one line for %s:\n%s", status, id, waiting.Log())
		}
	}
	if n := signIns(t, admin); n != "" {
		t.Errorf("the minions signed in at the second node: %s", n)
	}
}
