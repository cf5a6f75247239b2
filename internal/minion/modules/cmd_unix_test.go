//go:build unix

package modules

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCommands(t *testing.T) {
	t.Setenv("SHELL", "/bin/sh")
	t.Setenv("NOTIFY_SOCKET", "systemd's")
	host{}.check(t, map[string]string{
		"cmd.run | echo a; echo b >&2; exit 3":         `'a\nb' 3`,
		"cmd.run_all | echo a; echo b >&2; exit 3":     "'retcode': 3, 'stdout': 'a', 'stderr': 'b'} 3",
		"cmd.run | kill -9 $$":                         "'' -9",
		"cmd.run | echo '$HOME' ; | python_shell=no":   "'$HOME ;' 0",
		"cmd.run | [echo, $HOME]":                      "'$HOME' 0",
		"cmd.run | echo $A$NOTIFY_SOCKET | env={A: 1}": "'1' 0",
		"cmd.run | umask | umask=077":                  "'0077' 0",
		"cmd.run | umask | umask='7; id'":              "umask must be octal",
		"cmd.run | id | runas=no-such-user":            "User 'no-such-user' is not available",
		"cmd.run | pwd | cwd=tmp":                      "either not absolute",
		"cmd.run | id | template=jinja":                "'template' is not supported",
		"cmd.run | printf '\\377'":                     "'\ufffd' 0",
	})
}

// CVE-2026-47796, CVE-2026-47797: a shell reads the command line that asks for one, and no other argument.
func TestNoOtherArgumentReachesAShell(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir) // where commands start
	const attack = "x; touch owned `touch owned` $(touch owned)"
	for _, name := range []string{"cwd", "runas", "group", "shell", "umask", "prepend_path", "stdin"} {
		host{}.call(t, "cmd.run", "true", name+"="+attack)
	}
	host{}.check(t, map[string]string{
		"cmd.run | echo " + attack + " | python_shell=False | umask=022": "'" + attack + "' 0",
		"cmd.run | ['echo', '" + attack + "'] | umask=022":               "'" + attack + "' 0",
		"cmd.run | printenv A | env={A: '" + attack + "'}":               "'" + attack + "' 0",
		"cmd.run | touch asked; ls":                                      "'asked' 0",
	})
	if _, err := os.Stat(filepath.Join(dir, "owned")); err == nil {
		t.Error("an argument was run")
	}
}

func TestLongOutputIsCutAndSaysSo(t *testing.T) {
	got := Run(t.Context(), host{}, "cmd.run", []any{"head -c 30000000 /dev/zero"}, nil).Return.(string)
	if len(got) > maxText+100 || !strings.HasSuffix(got, "that can be returned]") {
		t.Errorf("%d bytes", len(got))
	}
}

func TestTimeoutKillsChildrenToo(t *testing.T) {
	// The pipe reads as ended once no process has it open.
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ended := make(chan []byte)
	go func() {
		f, _ := os.Open(fifo)
		defer f.Close()
		text, _ := io.ReadAll(f)
		ended <- text
	}()
	host{}.check(t, map[string]string{"cmd.run | sleep 60 >" + fifo + " & wait | timeout=0.5": "Timed out after 0.5 seconds' 1"})
	select {
	case <-ended:
	case <-time.After(20 * time.Second):
		t.Error("the child lives on")
	}
}
