//go:build !unix

package policy

import "os/exec"

func killWithChildren(*exec.Cmd) {}
