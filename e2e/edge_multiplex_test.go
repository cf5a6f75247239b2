//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

// TestTwoStockMastersShareTheEdgesPort has ZeroMQ and the oldest release on such a route.
func TestEdgeOpensAStockMastersConnectionsForARelay(t *testing.T) {
	t.Parallel()
	large := strings.Repeat(rand.Text(), 30_000) // several windows of an upload; Salt trims a return of over 1 MiB
	master := lab.StartMaster(t, lab.MasterOptions{Config: map[string]any{"auto_accept": true}, Files: map[string]string{"large": large}})

	addr, admin := lab.FreeAddr(t), lab.FreeAddr(t)
	files := minionCertificate(t, "old.test")
	files["edge.toml"] = fmt.Sprintf(`listen = [%q]
admin = %q
[[route]]
names = ["old.test"]
backends = [%q]
publish_backends = [%q]
terminate = true
cert = "server.crt"
key = "server.key"
`, addr, admin, master.Addr, master.PublishAddr)
	config := filepath.Join(lab.WriteTree(t, lab.Dir(t), files), "edge.toml")
	serve := func() *lab.Process {
		edge := lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", config))
		edge.WaitFor("serving")
		return edge
	}
	works := func() {
		t.Helper()
		lab.Eventually(t, "an answer", func() bool { return master.Salt("web01", "test.ping").Code == 0 })
		if got := master.Salt("--timeout=60", "web01", "cp.get_file_str", "salt://large"); !strings.Contains(got.Stdout, large) {
			t.Fatalf("the file came back as %.200q", got.Stdout)
		}
		reply, err := http.Get("http://" + admin + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if metrics, _ := io.ReadAll(reply.Body); !strings.Contains(string(metrics), "\nstrait_edge_connections_total 1\n") {
			t.Errorf("the relay has not made exactly one connection:\n%s", metrics)
		}
	}

	edge := serve()
	route := "master: " + addr + "\nmaster_sni: old.test\nssl: {ca_certs: ca.crt}"
	lab.StartMinion(t, behindRelay(t, route, files, lab.MinionOptions{ID: "web01"})).WaitReady()
	works()
	edge.Stop()
	serve()
	works()
}
