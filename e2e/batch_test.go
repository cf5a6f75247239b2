//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestABatchOutlivesItsNodeAndItsClient(t *testing.T) {
	t.Parallel()
	url := lab.StartPostgres(t).NewDatabase(t)
	node := func(name string) *strait {
		settings := fmt.Sprintf("store = %q\nstore_key = \"store.key\"\nnode_name = %q\n%s", url, name, clusterTenant)
		return startStrait(t, settings, map[string]string{"store.key": strings.Repeat("k", 64)})
	}
	a, b := node("a"), node("b")
	l := &clusterLoad{t: t, nodes: []*strait{a, b}, ran: filepath.Join(lab.Dir(t), "ran"), delivered: map[clusterPair]int{}}
	l.startMinions(startEdgeFor(t, b.Addr))
	for _, id := range l.runners {
		b.awaitPing("acme", id)
	}
	gate := l.ran + ".gate"
	start := func(s *strait) (client *lab.Process, jid string) {
		lab.WriteTree(t, filepath.Dir(l.ran), map[string]string{"ran": ""})
		command := fmt.Sprintf("echo ran >> %s; until [ -e %s ]; do sleep 0.1; done", l.ran, gate)
		client = lab.Start(t, s.command("run", "-L", strings.Join(l.runners, ","), "--batch", "2", "-t", "60", "cmd.run", command))
		client.Until("start a group", func() bool { return strings.Count(lab.ReadFile(t, l.ran), "ran") == 2 })
		return client, regexp.MustCompile(`\d{20}`).FindString(b.must("runner", "batch.list_active"))
	}
	wantRuns := func(want int) {
		t.Helper()
		if got := strings.Count(lab.ReadFile(t, l.ran), "ran"); got != want {
			t.Errorf("the command ran %d times, want %d", got, want)
		}
	}

	client, jid := start(a)
	a.Kill()
	client.Until("wait for its node", func() bool { return strings.Contains(client.Log(), "Job "+jid+" goes on") })
	client.Kill()
	b.job("acme", "stock*", "test.ping") // a later serial, which a stock minion remembers
	lab.WriteTree(t, filepath.Dir(gate), map[string]string{filepath.Base(gate): ""})
	if watched := b.must("job", "watch", jid, "--out=txt"); strings.Count(watched, "jid: "+jid) != len(l.runners) {
		t.Errorf("the other node shows:\n%s", watched)
	}
	wantRuns(len(l.runners))

	if err := os.Remove(gate); err != nil {
		t.Fatal(err)
	}
	client, jid = start(b)
	client.Signal(os.Interrupt)
	if client.Wait() != 1 || !strings.Contains(client.Log(), "The batch is stopped") {
		t.Errorf("the interrupted client said:\n%s", client.Log())
	}
	lab.WriteTree(t, filepath.Dir(gate), map[string]string{filepath.Base(gate): ""})
	if watched := b.run("job", "watch", jid); watched.Code != 1 || !strings.Contains(watched.Stderr, "it was stopped by") {
		t.Errorf("watching the stopped batch gives %+v", watched)
	}
	wantRuns(2)
}
