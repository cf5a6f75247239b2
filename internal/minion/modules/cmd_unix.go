//go:build unix

package modules

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// process returns a command for argv or, if that is nil, for the call's shell
// line. Its Dir is the user's home, and its Env only what names the user.
func (c *call) process(argv []string) (*exec.Cmd, error) {
	if argv == nil {
		shell := c.text("shell", cmp.Or(os.Getenv("SHELL"), "/bin/sh"))
		if _, err := exec.LookPath(shell); err != nil {
			return nil, fmt.Errorf("The shell %s is not available", shell) //nolint:staticcheck // Salt's words.
		}
		argv = []string{shell, "-c", c.text("cmd", "")}
	}
	if mask := c.text("umask", ""); mask != "" {
		if _, err := strconv.ParseUint(mask, 8, 9); err != nil {
			return nil, badArguments(fmt.Sprintf("umask must be octal, not '%s'", mask))
		}
		// A umask belongs to the whole process, so the child must set its own.
		argv = append([]string{"/bin/sh", "-c", `umask "$0" && exec "$@"`, mask}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Dir, _ = os.UserHomeDir()
	if c.text("runas", "") == "" && c.text("group", "") == "" {
		return cmd, nil
	}
	return cmd, become(cmd, c.text("runas", ""), c.text("group", ""))
}

// become makes cmd run as a user, a group or both.
func become(cmd *exec.Cmd, name, group string) error {
	who, err := user.Current()
	if name != "" {
		who, err = user.Lookup(name)
	}
	if err != nil {
		return fmt.Errorf("User '%s' is not available", name) //nolint:staticcheck // Salt's words.
	}
	gid := who.Gid
	if group != "" {
		g, err := user.LookupGroup(group)
		if err != nil {
			return fmt.Errorf("Group '%s' is not available", group) //nolint:staticcheck // Salt's words.
		}
		gid = g.Gid
	}
	others, err := who.GroupIds()
	if err != nil {
		return err
	}
	var ids []uint32
	for _, text := range append([]string{who.Uid, gid}, others...) {
		id, err := strconv.ParseInt(text, 10, 64) // macOS writes nobody as -2
		if err != nil {
			return err
		}
		ids = append(ids, uint32(id))
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:], NoSetGroups: os.Getuid() != 0}
	cmd.Dir, cmd.Env = who.HomeDir, []string{"HOME=" + who.HomeDir, "USER=" + who.Username, "LOGNAME=" + who.Username}
	return nil
}

func killAll(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }

// exitCode gives a signal as its negative, as Python does.
func exitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return -int(status.Signal())
	}
	return state.ExitCode()
}
