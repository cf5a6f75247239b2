package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/outputter"
	"strait/internal/value"
)

// showProgress prints what a runner in Python tells before its result. Steps are remarks, so that the results stay Salt's.
func (r *runnerCommand) showProgress(progress *value.Map) error {
	switch {
	case progress.Has("jid"):
		r.jid = progress.Text("jid")
	case r.quiet:
	case progress.Has("step"):
		fmt.Fprintln(r.stderr, stepLine(progress.Map("step")))
	case progress.Has("text"):
		fmt.Fprint(r.stdout, outputter.Safe(progress.Text("text")))
	case progress.Has("event"):
		return r.show(progress, progress.Map("event").Text("outputter"), false)
	}
	return nil
}

// stepLine returns one line about a step that has finished. If the step has failed, that ends in one line of its comment.
func stepLine(step *value.Map) string {
	seconds, _ := step.Get("duration").(float64)
	state := strings.ReplaceAll(step.Text("state"), "_", " ")
	line := fmt.Sprintf("%-12s %s (%s, %v)", state, step.Text("id"), step.Text("fun"), time.Duration(seconds*1000)*time.Millisecond)
	if state == "failed" {
		line += ": " + gist(step.Text("comment"))
	}
	return outputter.Safe(line)
}

// gist returns the first line of a comment or, if that only announces a traceback, the last, which has the exception.
func gist(comment string) string {
	lines := strings.Split(strings.TrimSpace(comment), "\n")
	if strings.HasSuffix(lines[0], "Traceback (most recent call last):") {
		return lines[len(lines)-1]
	}
	return lines[0]
}

// leave returns the error for a stored runner whose stream has ended early. Whoever interrupts the command wants the
// runner to stop, as under salt-run. After a broken connection it goes on, unless its node has died.
func (r *runnerCommand) leave(ctx context.Context, api *client.Client, cause error) error {
	if _, fromMaster := errors.AsType[*client.Error](cause); fromMaster {
		return cause
	}
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		if cause = api.Call(ctx, "POST", jobPath(r.jid, "stop"), client.StopRequest{}, nil); cause == nil {
			return r.exit(1, "\nThe job "+r.jid+" is stopped, and starts no more steps.")
		}
	}
	return fmt.Errorf("job %s: %w\nUnless its node has died, the runner goes on without this command; see %q and %q",
		r.jid, cause, daemon.Command("master runner jobs.status "+r.jid), daemon.Command("master job stop "+r.jid))
}

// exitStatus returns salt-run's for a runner in Python: the retcode of its exception, its return, or the data in that.
func exitStatus(report *value.Map) error {
	for _, fields := range []*value.Map{report, report.Map("return"), report.Map("return").Map("data")} {
		if code, found := fields.Lookup("retcode"); found && !value.Truth(code) {
			return nil
		} else if found {
			return daemon.ExitCode(max(1, min(fields.Int("retcode"), 255)))
		}
	}
	return nil
}
