//go:build !linux

package lab

import (
	"os"
	"os/exec"
	"syscall"
)

// Away from Linux, where the tests against real programs do not run, a group is just its first process.

func ownGroup(*exec.Cmd) {}

func signalGroup(leader *os.Process, sig syscall.Signal) error { return leader.Signal(sig) }
