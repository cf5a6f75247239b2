package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/internal/textfile"
)

// prompt asks whether to proceed, in salt-key's words. An empty line gives the usual answer.
func prompt(ctx context.Context, in io.Reader, out io.Writer, usually bool) (bool, error) {
	fmt.Fprint(out, map[bool]string{true: "Proceed? [n/Y] ", false: "Proceed? [N/y] "}[usually])
	answer, err := readLine(ctx, in)
	if answer == "" && err != nil {
		return false, fmt.Errorf("there was no answer (%w), so nothing was changed; give -y to go ahead without one", err)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "" && usually || strings.HasPrefix(answer, "y"), nil
}

// confirm returns an error unless the operator answers yes. Done names what would have been done.
func confirm(cmd *cobra.Command, warning, done string) error {
	if warning != "" {
		cmd.PrintErrln(warning)
	}
	if agreed, _ := prompt(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr(), false); !agreed {
		return fmt.Errorf("nothing was %s; answer y, or give -y to go ahead without being asked", done)
	}
	return nil
}

func readLine(ctx context.Context, in io.Reader) (string, error) {
	return interruptible(ctx, func() (string, error) { return bufio.NewReader(textfile.NewReader(in)).ReadString('\n') })
}

// readPassword asks on a terminal, and otherwise takes the first line of stdin.
func readPassword(cmd *cobra.Command, prompt string) (string, error) {
	in := cmd.InOrStdin()
	if !isTerminal(in) {
		line, err := readLine(cmd.Context(), in)
		if line == "" {
			return "", fmt.Errorf("reading a password from stdin: %w", err)
		}
		return strings.TrimRight(line, "\r\n"), nil
	}
	terminal := int(in.(*os.File).Fd())
	echoing, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer term.Restore(terminal, echoing) //nolint:errcheck // for Ctrl-C; otherwise ReadPassword has done it
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return interruptible(cmd.Context(), func() (string, error) {
		password, err := term.ReadPassword(terminal)
		return string(password), err
	})
}

// interruptible returns when read does, or at Ctrl-C. A read of the terminal cannot be cancelled; it ends with the program.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
