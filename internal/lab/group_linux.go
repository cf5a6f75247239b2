package lab

import (
	"os"
	"os/exec"
	"syscall"
)

func ownGroup(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid // a session is a group too
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM       // a test that times out runs no clean-up
}

func signalGroup(leader *os.Process, sig syscall.Signal) error { return syscall.Kill(-leader.Pid, sig) }
