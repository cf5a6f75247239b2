// Package program runs an operator's program for what it prints, and bounds what that can cost.
//
//	cmd := program.Command{Name: "bin/cmdb", Args: []string{id}, MaxOutput: 1 << 20, TooMuch: errTooMuch}
//	output, err := cmd.Output(ctx)
//
// There is no shell, and no input.
package program

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"time"
)

// maxComplaint is how much of a program's stderr an error quotes.
const maxComplaint = 1 << 10

// A Command is a program to be run.
type Command struct {
	Name string
	Args []string
	Dir  string
	Env  []string // beside this process's, less its privateVariables

	// A program that prints more than MaxOutput bytes is ended, and fails with TooMuch.
	MaxOutput int
	TooMuch   error
}

// Output runs the program. If ctx ends first, so does the program with all that it started, and the error is ctx's cause.
func (c Command) Output(ctx context.Context) ([]byte, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stdout := capped{limit: c.MaxOutput, full: func() { abort(c.TooMuch) }}
	stderr := capped{limit: maxComplaint, full: func() {}}

	cmd := exec.CommandContext(ctx, c.Name, c.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, &stdout, &stderr
	cmd.Env = append(Environ(cmd), c.Env...)
	cmd.WaitDelay = time.Second // for a child that keeps the pipes open
	cancelWithChildren(cmd)
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && len(stderr.data) > 0:
		return nil, fmt.Errorf("%w: %q", err, bytes.TrimSpace(stderr.data))
	default:
		return stdout.data, err
	}
}

// Environ returns the environment of cmd, less the variables that are the master's own.
func Environ(cmd *exec.Cmd) []string {
	return slices.DeleteFunc(cmd.Environ(), privateVariables.MatchString)
}

// privateVariables match the variables that are the master's own: all that PostgreSQL's clients read, such as PGPASSWORD
// and PGPASSFILE; Strait's, such as STRAIT_TOKEN; and those by which systemd and ssh-agent hand over secrets and sockets.
var privateVariables = regexp.MustCompile(`^(PG[A-Z_]+|STRAIT_(TOKEN|PASSWORD)|CREDENTIALS_DIRECTORY|NOTIFY_SOCKET|SSH_AUTH_SOCK)=`)

// A capped buffer drops what comes after its limit, and calls full.
type capped struct {
	data  []byte
	limit int
	full  func()
}

func (b *capped) Write(p []byte) (int, error) {
	room := b.limit - len(b.data)
	if len(p) > room {
		b.full()
	}
	b.data = append(b.data, p[:min(len(p), room)]...)
	return len(p), nil
}
