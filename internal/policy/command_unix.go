//go:build unix

package policy

import (
	"os/exec"
	"syscall"
)

// killWithChildren makes a deadline end a script's hung client too.
func killWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
