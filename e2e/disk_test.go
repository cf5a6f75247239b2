//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

func TestAFullDiskRefusesJobsAndRecovers(t *testing.T) {
	t.Parallel()
	admin := lab.FreeAddr(t)
	settings := fmt.Sprintf("admin = %q\n[tenant.acme]\nauto_accept = true\n", admin)
	s := newStrait(t, settings, map[string]string{"data/mount point": ""})
	disk := filepath.Join(s.Dir, "data")
	if err := syscall.Mount("small", disk, "tmpfs", 0, "mode=700,size=48m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	s.start()
	agent := lab.WriteTree(t, lab.Dir(t), map[string]string{"minion.yaml": fmt.Sprintf("{id: web01, master: '%s', ssl: false}", s.Addr)})
	lab.Start(t, minionCommand(t, agent, "serve"))
	s.awaitPing("acme", "web01")
	healthy := func() bool {
		response, err := http.Get("http://" + admin + "/healthz")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}

	// Every job that is taken has room for its return.
	var result lab.Result
	for jobs := 0; result.Code == 0 && jobs < 48; jobs++ {
		result = s.run("run", "-t", "60", "web01", "cmd.run", "head -c 1500000 /dev/urandom | base64")
	}
	if !strings.Contains(result.Stderr, "disk is full") || !strings.Contains(result.Stderr, "jobs need") || healthy() {
		t.Fatalf("the last job gave %.200q and %q; healthy: %v", result.Stdout, result.Stderr, healthy())
	}

	// Another program takes the rest, and the master starts again with nothing free.
	s.Stop()
	filler, err := os.Create(filepath.Join(disk, "filler"))
	if err != nil {
		t.Fatal(err)
	}
	defer filler.Close()
	if _, err := io.Copy(filler, strings.NewReader(strings.Repeat("x", 48<<20))); err == nil {
		t.Fatal("the disk is not full")
	}
	s.configure(settings + "keep_jobs_seconds = 5\n")
	s.start()
	s.Until("give space back", func() bool {
		info, err := os.Stat(filepath.Join(disk, "strait.db"))
		return err == nil && info.Size() < 8<<20
	})
	s.Until("be healthy", healthy)
	s.awaitPing("acme", "web01")
}
