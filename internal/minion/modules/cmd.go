package modules

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"strait/internal/program"
	"strait/internal/value"
)

const cmdParams = "cmd cwd? stdin? runas? group? shell? python_shell? env? clean_env? template? rstrip? umask? " +
	"output_encoding? output_loglevel? log_callback? hide_output? timeout? reset_system_locale? ignore_retcode? saltenv? " +
	"use_vt? redirect_stderr? bg? password? encoded_cmd? raise_err? prepend_path? success_retcodes? success_stdout? " +
	"success_stderr? stdin_raw_newlines? **"

var cmdModule = map[string]function{
	"cmd.run":        {cmdParams, cmdField("stdout", true)},
	"cmd.shell":      {cmdParams, cmdField("stdout", true)},
	"cmd.run_stdout": {cmdParams, cmdField("stdout", false)},
	"cmd.run_stderr": {cmdParams, cmdField("stderr", false)},
	"cmd.retcode":    {cmdParams, cmdField("retcode", true)},
	"cmd.run_all":    {cmdParams, func(c *call) (any, error) { return c.runCommand(false) }},
}

func cmdField(field string, redirect bool) func(*call) (any, error) {
	return func(c *call) (any, error) {
		all, err := c.runCommand(redirect)
		if err == nil && c.retcode != 0 && c.flag("raise_err", false) {
			err = errors.New(all.Text("stdout"))
		}
		return all.Get(field), err
	}
}

// runCommand returns what cmd.run_all does. redirect is the default for
// sending stderr to stdout.
func (c *call) runCommand(redirect bool) (*value.Map, error) {
	cmd, err := c.command()
	if err != nil {
		return nil, err
	}
	seconds, err := c.number("timeout", 0)
	if err != nil {
		return nil, err
	}
	if c.flag("bg", false) {
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		go cmd.Wait() //nolint:errcheck // Only reaps it: it is meant to outlive the job.
		return value.MapOf("pid", int64(cmd.Process.Pid), "retcode", nil, "stdout", "", "stderr", ""), nil
	}
	ctx, cancel := c.ctx, func() {}
	if seconds > 0 {
		ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds*float64(time.Second)))
	}
	defer cancel()
	stdout, stderr, err := capture(ctx, cmd, c.flag("redirect_stderr", redirect))
	if err != nil {
		return nil, fmt.Errorf("Unable to run command '%s': %w", c.text("cmd", ""), err) //nolint:staticcheck // Salt's words.
	}

	code := exitCode(cmd.ProcessState)
	if c.flag("rstrip", true) {
		stdout, stderr = strings.TrimRightFunc(stdout, unicode.IsSpace), strings.TrimRightFunc(stderr, unicode.IsSpace)
	}
	within := func(output string) func(string) bool {
		return func(s string) bool { return strings.Contains(output, s) }
	}
	switch {
	case ctx.Err() != nil:
		stdout, stderr, code = fmt.Sprintf("%s : Timed out after %v seconds", c.text("cmd", ""), seconds), "", 1
	case slices.Contains(c.words("success_retcodes"), fmt.Sprint(code)),
		slices.ContainsFunc(c.words("success_stdout"), within(stdout)),
		slices.ContainsFunc(c.words("success_stderr"), within(stderr)):
		code = 0
	}
	if !c.flag("ignore_retcode", false) {
		c.retcode = code
	}
	if c.flag("hide_output", false) {
		stdout, stderr = "", ""
	}
	return value.MapOf("pid", int64(cmd.Process.Pid), "retcode", int64(code), "stdout", stdout, "stderr", stderr), c.ctx.Err()
}

// words returns an argument that is a list, or one text with commas.
func (c *call) words(name string) []string {
	var words []string
	if list, ok := c.named[name].([]any); ok {
		for _, item := range list {
			words = append(words, value.Str(item))
		}
	} else if text := c.text(name, ""); text != "" {
		for word := range strings.SplitSeq(text, ",") {
			words = append(words, strings.TrimSpace(word))
		}
	}
	return words
}

// command builds the process that the call describes.
func (c *call) command() (*exec.Cmd, error) {
	if err := c.refuse("template", "use_vt", "password", "encoded_cmd"); err != nil {
		return nil, err
	}
	if name := strings.ToLower(c.text("output_encoding", "utf8")); name != "utf8" && name != "utf-8" {
		return nil, c.refuse("output_encoding")
	}
	var argv []string // stays nil for a line that the shell reads
	if _, isList := c.named["cmd"].([]any); isList {
		argv = append([]string{}, c.words("cmd")...)
	} else if !c.flag("python_shell", true) {
		var err error
		if argv, err = program.Split(c.text("cmd", ""), ""); err != nil {
			return nil, badArguments("cmd: " + err.Error())
		}
	}
	if argv != nil && len(argv) == 0 {
		return nil, badArguments("cmd is empty")
	}
	cmd, err := c.process(argv)
	if err != nil {
		return nil, err
	}

	if !c.flag("clean_env", false) {
		// NOTIFY_SOCKET would let the command speak to systemd in our name.
		inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NOTIFY_SOCKET=") })
		cmd.Env = append(inherited, cmd.Env...)
	}
	cmd.Env = append(append([]string{}, cmd.Env...), c.environment()...)
	if cwd := c.text("cwd", ""); cwd != "" {
		if !filepath.IsAbs(cwd) || !isDir(cwd) {
			return nil, fmt.Errorf("Specified cwd '%s' either not absolute or does not exist", cwd) //nolint:staticcheck // Salt's words.
		}
		cmd.Dir = cwd
	} else if !isDir(cmd.Dir) {
		cmd.Dir = string(filepath.Separator)
	}
	if stdin := c.text("stdin", ""); c.flag("stdin_raw_newlines", false) {
		cmd.Stdin = strings.NewReader(stdin)
	} else if stdin != "" {
		cmd.Stdin = strings.NewReader(strings.ReplaceAll(stdin, `\n`, "\n"))
	}
	return cmd, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// environment returns the variables that the call sets. The last of a name wins.
func (c *call) environment() []string {
	var env []string
	if c.flag("reset_system_locale", true) {
		for name := range strings.FieldsSeq("CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION") {
			env = append(env, "LC_"+name+"=C")
		}
		env = append(env, "LANGUAGE=C")
	}
	sets, isList := c.named["env"].([]any)
	if !isList {
		sets = []any{c.named["env"]}
	}
	path := os.Getenv("PATH")
	for _, set := range sets {
		variables, _ := set.(*value.Map)
		for name, v := range variables.All() {
			if v == nil {
				v = ""
			}
			if env = append(env, value.Str(name)+"="+value.Str(v)); name == "PATH" {
				path = value.Str(v)
			}
		}
	}
	if first := c.text("prepend_path", ""); first != "" {
		env = append(env, "PATH="+first+string(os.PathListSeparator)+path)
	}
	return env
}

// capture runs cmd until it and whatever shares its output are done. If ctx
// ends first, it kills them all.
func capture(ctx context.Context, cmd *exec.Cmd, redirect bool) (stdout, stderr string, err error) {
	outPipe, err := cmd.StdoutPipe()
	if err != nil {
		return "", "", err
	}
	errPipe := io.NopCloser(strings.NewReader(""))
	if redirect {
		cmd.Stderr = cmd.Stdout
	} else if errPipe, err = cmd.StderrPipe(); err != nil {
		return "", "", err
	}
	if err := cmd.Start(); err != nil {
		return "", "", err
	}
	defer context.AfterFunc(ctx, func() {
		killAll(cmd.Process)
		_, _ = outPipe.Close(), errPipe.Close()
	})()
	var wg sync.WaitGroup
	wg.Go(func() { stderr = readOutput(errPipe) })
	stdout = readOutput(outPipe)
	wg.Wait()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return "", "", err
	}
	return stdout, stderr, nil
}

func readOutput(r io.Reader) string {
	var text boundedText
	if _, err := io.Copy(&text, r); errors.Is(err, errTooLong) {
		_, _ = io.Copy(io.Discard, r)
		text.data = fmt.Appendf(text.data, "\n[cut short: the output was %v]", err)
	}
	return strings.ToValidUTF8(string(text.data), "\uFFFD")
}
