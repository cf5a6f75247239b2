//go:build !unix

package program

import "os/exec"

// cancelWithChildren does nothing where there are no process groups: only the program itself is ended.
func cancelWithChildren(*exec.Cmd) {}
