//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/lab"
)

func TestInitWritesAMasterAndAnEdgeThatWorkTogether(t *testing.T) {
	t.Parallel()
	s := &strait{t: t, Dir: lab.Dir(t), Addr: lab.FreeAddr(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	edge := lab.FreeAddr(t)
	s.must("init", "--domain", "salt.test", "--listen", s.Addr, "--edge-listen", edge)
	s.start()
	lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(s.Dir, "edge.toml"))).WaitFor("serving")

	token, err := auth.ParseJoinToken(s.must("token", "create", "--uses", "2"))
	if want := strings.Replace(edge, "127.0.0.1", "main.salt.test", 1); err != nil || token.Address != want {
		t.Fatalf("the token leads to %s (%v), want %s", token.Address, err, want)
	}
	token.Address = edge // in place of DNS
	config := filepath.Join(lab.Dir(t), "minion.yaml")
	minion := func(args ...string) *exec.Cmd {
		cmd := exec.Command(lab.Build(t, "minion"), append([]string{"--config", config}, args...)...)
		cmd.Stdin = strings.NewReader(lab.UTF16(`"` + token.Text() + "\"\r\n")) // as PowerShell pipes it
		return cmd
	}
	lab.Output(t, minion("join", "-", "--id", "web01"))
	agent := lab.Start(t, minion("serve"))
	s.awaitPing("main", "web01")
	agent.Stop()

	s.Stop()
	s.write(map[string]string{"master.toml": strings.Replace(lab.ReadFile(t, s.Config), "\nproxy_from", "\n#proxy_from", 1)})
	s.start()
	for _, args := range [][]string{{"join", "-", "--id", "web01"}, {"doctor"}} {
		result := lab.Run(t, minion(args...))
		if said := result.Stdout + result.Stderr; result.Code == 0 || !strings.Contains(said, "proxy_from") || strings.Contains(said, "ssl: false") {
			t.Errorf("%s, without proxy_from: %+v", args[0], result)
		}
	}
}
