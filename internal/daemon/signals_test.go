//go:build unix

package daemon

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/lab"
)

// TestMain turns the test binary into a small server when it is run as one.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	root, _ := Root("prog", "", "")
	root.AddCommand(&cobra.Command{Use: "serve", Run: func(cmd *cobra.Command, _ []string) {
		OnHangup(cmd.Context(), func() { Logger(cmd).Info("reloading") })
		Ready()
		<-cmd.Context().Done()
		Logger(cmd).Info("stopping")
	}})
	Main(root)
}

func TestServerLife(t *testing.T) {
	socket := filepath.Join(lab.Dir(t), "notify")
	systemd, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	cmd := exec.Command(os.Args[0], "serve")
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket)
	server := lab.Start(t, cmd)

	message := make([]byte, 100)
	_ = systemd.SetDeadline(time.Now().Add(lab.Timeout))
	n, _, err := systemd.ReadFrom(message)
	if want := fmt.Sprintf("READY=1\nMAINPID=%d", server.Pid()); err != nil || string(message[:n]) != want {
		t.Fatalf("systemd got %q, %v; want %q", message[:n], err, want)
	}
	for reloads := range 2 {
		server.Signal(syscall.SIGHUP)
		server.WaitForCount("reloading", reloads+1)
	}
	if code := server.Stop(); code != 0 {
		t.Errorf("exit status %d", code)
	}
	server.WaitFor("stopping")
}
