package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/jobs"
	"strait/internal/value"
)

// stopTimeout is how long an interrupted command tries to stop its batch.
const stopTimeout = 10 * time.Second

func (a *app) jobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "job", Short: "Watch or stop a job that is running",
		Example: "  master job watch 20261230101500123456\n  master job stop 20261230101500123456",
	}
	cmd.AddCommand(a.jobWatchCommand(), a.jobStopCommand())
	return cmd
}

func (a *app) jobWatchCommand() *cobra.Command {
	r := &runCommand{}
	cmd := &cobra.Command{
		Use: "watch JID", Short: "Print a job from its start until it ends, as run does with a batch",
		Example: "  master job watch 20261230101500123456", Args: cobra.ExactArgs(1),
	}
	r.display.addFlags(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		r.ctx, r.api, r.watched = cmd.Context(), api, args[0]
		return r.with(cmd, api, func() error { return r.failIfSkipped(r.runBatch()) })
	})
}

func (a *app) jobStopCommand() *cobra.Command {
	var request client.StopRequest
	cmd := &cobra.Command{
		Use: "stop [--kill] JID", Short: "Let a batch or an orchestration start nothing more",
		Example: "  master job stop 20261230101500123456", Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&request.Kill, "kill", false, "also end the job on the minions that are at work, with saltutil.kill_job")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		err := api.Call(cmd.Context(), "POST", jobPath(args[0], "stop"), request, nil)
		if err == nil {
			remark(cmd, "The job %s is stopped.", args[0])
		}
		return err
	})
}

func jobPath(jid, action string) string { return "jobs/" + client.Path(jid) + "/" + action }

func (r *runCommand) runBatch() error {
	var worst int64
	matched := false
	jid, err := r.follow(func(group *value.Map) {
		r.say("\nExecuting run on %s\n", value.Repr(group.List("minions")))
	}, func(outcome *value.Map) error {
		id := outcome.Text("id")
		if matched = true; !outcome.Has("jid") {
			r.say("Minion %s did not respond. No job will be sent.", id)
			return nil
		}
		if !returned(outcome) {
			r.say("Minion '%s' failed to respond to job sent", id)
			worst = max(worst, 1)
			return nil
		}
		worst = max(worst, jobs.Retcode(outcome))
		shown := value.MapOf("retcode", outcome.Get("retcode"), "jid", outcome.Get("jid"), id, outcome.Get("return"))
		return r.show(shown, outcome.Text("out"), false)
	})
	switch {
	case err != nil:
		return err
	case jid == "":
		if !matched {
			r.say("%s\nNo minions matched the target.", noMatch)
		}
		return r.exit(2, "ERROR: No return received")
	case worst > 0:
		return daemon.ExitCode(min(worst, 255))
	}
	return nil
}

// leaveBatch returns the error for a batch whose stream has ended early. Whoever interrupts the command that started a
// batch wants it to stop. After anything else the batch goes on.
func (r *runCommand) leaveBatch(jid string, cause error) error {
	if _, fromMaster := errors.AsType[*client.Error](cause); fromMaster && !isOutage(cause) {
		return fmt.Errorf("job %s: %w", jid, cause)
	}
	if r.ctx.Err() != nil && r.watched == "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), stopTimeout)
		defer cancel()
		if cause = r.api.Call(ctx, "POST", jobPath(jid, "stop"), client.StopRequest{}, nil); cause == nil {
			return r.exit(1, "\nThis job's jid is: "+jid+"\nThe batch is stopped, and starts no more minions.\n"+client.LookUp+jid)
		}
	}
	return fmt.Errorf("job %s: %w\nThe job goes on without this command; see %q and %q",
		jid, cause, daemon.Command("master job watch "+jid), daemon.Command("master job stop "+jid))
}
