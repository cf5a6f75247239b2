package modules

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// process returns a command for argv or, if that is nil, for the call's shell
// line. Its Dir is the user's home.
func (c *call) process(argv []string) (*exec.Cmd, error) {
	if err := c.refuse("runas", "group", "umask"); err != nil {
		return nil, err
	}
	attr := &syscall.SysProcAttr{}
	if argv == nil {
		shell, line := c.text("shell", cmp.Or(os.Getenv("ComSpec"), "cmd.exe")), c.text("cmd", "")
		argv = []string{shell, "-NonInteractive", "-NoProfile", "-Command", line}
		if strings.TrimSuffix(strings.ToLower(filepath.Base(shell)), ".exe") == "cmd" {
			// cmd.exe does not undo the usual quoting of arguments.
			attr.CmdLine = syscall.EscapeArg(shell) + ` /s /c "` + line + `"`
		}
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = attr
	cmd.Dir, _ = os.UserHomeDir()
	return cmd, nil
}

func killAll(p *os.Process) {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run()
	_ = p.Kill()
}

func exitCode(state *os.ProcessState) int { return state.ExitCode() }
