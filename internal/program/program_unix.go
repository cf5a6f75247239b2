//go:build unix

package program

import (
	"os/exec"
	"syscall"
)

// cancelWithChildren makes the end of the command's context also end whatever the program started.
func cancelWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
