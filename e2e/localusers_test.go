//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

// asUser runs a program under another account, which takes root or sudo.
func asUser(t *testing.T, name string, command ...string) lab.Result {
	t.Helper()
	if os.Geteuid() == 0 {
		return lab.Run(t, exec.Command(lab.Program(t, "setpriv", "util-linux"), append([]string{"--reuid", name, "--regid", "65534", "--clear-groups"}, command...)...))
	}
	return lab.Run(t, exec.Command(lab.Program(t, "sudo", "sudo"), append([]string{"-n", "-u", name}, command...)...))
}

func TestPublisherACLGoesByTheKernelsWord(t *testing.T) {
	t.Parallel()
	s := startStrait(t, "[tenant.acme]\n", nil)
	program := filepath.Join(s.Dir, "master")
	lab.Output(t, exec.Command("install", "-m", "755", lab.Build(t, "master"), program))
	for path, mode := range map[string]os.FileMode{s.Dir: 0o755, s.Config: 0o644} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	want := func(name, command string, status int, words string) {
		t.Helper()
		result := asUser(t, name, append([]string{"env", "SUDO_USER=root", program, "--config", s.Config}, strings.Fields(command)...)...)
		if result.Code != status || !strings.Contains(result.Stdout+result.Stderr, words) {
			t.Errorf("%s ran %s, and got %d, want %d and %q:\n%s%s", name, command, result.Code, status, words, result.Stdout, result.Stderr)
		}
	}
	want("nobody", "key -L", 1, "only the master's own user")

	s.Stop()
	s.configure("[tenant.acme]\npublisher_acl = { nobody = [{ '@wheel' = ['key.list_all'] }] }\n")
	s.start()
	want("nobody", "key -L", 0, "Accepted Keys:")
	want("nobody", "runner manage.up", 1, "the local user nobody may not")
	want("nobody", "tenant list", 1, "only the host's operator")
	want("daemon", "key -L", 1, "publisher_acl does not name the local user daemon")
	if log := s.must("audit"); !strings.Contains(log, "local:nobody") || !strings.Contains(log, "local:daemon") {
		t.Errorf("the audit log lacks a refusal:\n%s", log)
	}
	if found := asUser(t, "nobody", "cat", filepath.Join(s.Dir, "data/strait.db")); !strings.Contains(found.Stderr, "Permission denied") {
		t.Errorf("reading the database gave %d: %s", found.Code, found.Stderr)
	}
}
