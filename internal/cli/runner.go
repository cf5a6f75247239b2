package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/outputter"
	"strait/internal/pyre"
	"strait/internal/runner"
	"strait/internal/value"
)

// eventParams are those of state.event, which runs here since it prints as it goes.
var eventParams = []string{"tagmatch", "count", "quiet", "sock_dir", "pretty", "node"}

const eventDoc = "state.event tagmatch=* count=-1 quiet=False pretty=False\n    Print events as they happen."

type runnerCommand struct {
	display
	arguments
	doc, quiet, async bool
	jid               string // of a runner that is a stored job
}

func (a *app) runnerCommand() *cobra.Command {
	r := &runnerCommand{}
	cmd := &cobra.Command{
		Use:   "runner [flags] FUNCTION [ARGUMENT...]",
		Short: "Run a function on the master, as salt-run does",
		Example: "  master runner --doc\n  master runner manage.down\n" +
			"  master runner state.orchestrate orch.deploy pillar='{version: 2}' test=True\n" +
			"  master runner jobs.lookup_jid 20260316190000123456\n  master runner state.event 'salt/job/*' pretty=True",
	}
	flags := cmd.Flags()
	flags.BoolVarP(&r.doc, "doc", "d", false, "list the runners, or those whose names start with the argument")
	flags.BoolVar(&r.quiet, "quiet", false, "print no result")
	flags.BoolVar(&r.async, "async", false, "start the runner as a job, print the job's id, and do not wait")
	timeout := flags.Float64P("timeout", "t", 0, "wait this many `SECONDS` for minions, in the runners that ping them")
	r.arguments.addFlags(cmd)
	r.display.addFlags(cmd)
	a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		return r.with(cmd, api, func() error {
			args, err := r.complete(cmd, args)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return misuse("give a function, such as manage.up; --doc lists them")
			}
			fun, typed := args[0], r.typed(args[1:])
			if fun == "state.event" && r.async {
				return misuse("state.event prints as it goes, so it cannot run with --async")
			} else if fun == "state.event" {
				return r.printEvents(cmd.Context(), api, typed)
			}
			if _, kwargs := jobarg.Split(typed); *timeout > 0 && !kwargs.Has("timeout") && strings.Contains(runner.Usage(fun), " timeout=") {
				typed = append(typed, jobarg.Join(nil, value.MapOf("timeout", *timeout))...)
			}
			if r.async {
				return r.start(cmd.Context(), api, fun, typed)
			}
			return r.call(cmd.Context(), api, fun, typed)
		})
	})
	connected := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if r.doc {
			return printRunners(cmd, strings.Join(args, " "))
		}
		return connected(cmd, args)
	}
	return cmd
}

func printRunners(cmd *cobra.Command, prefix string) error {
	docs := map[string]string{"state.event": eventDoc}
	for _, name := range runner.Names(ops.Runner) {
		docs[name] = runner.Usage(name)
	}
	maps.DeleteFunc(docs, func(name, _ string) bool { return !strings.HasPrefix(name, prefix) })
	if len(docs) == 0 {
		return fmt.Errorf("no runner of the master's own starts with '%s'; --doc does not list those in Python", prefix)
	}
	for _, name := range slices.Sorted(maps.Keys(docs)) {
		fmt.Fprintln(cmd.OutOrStdout(), docs[name])
	}
	return nil
}

// start ends its remark as Salt's ends, since scripts take the tag from there.
func (r *runnerCommand) start(ctx context.Context, api *client.Client, fun string, args []any) error {
	started := &value.Map{}
	if err := api.Call(ctx, "POST", client.Path("runners", fun), value.MapOf("arg", args, "async", true), started); err != nil {
		return err
	}
	fmt.Fprintf(r.stderr, "jobs.lookup_jid will have the result. This execution is running under tag %s\n", outputter.Safe(started.Text("tag")))
	r.say("%s", started.Text("jid"))
	return nil
}

func (r *runnerCommand) call(ctx context.Context, api *client.Client, fun string, args []any) error {
	var parts spool
	defer parts.close()
	report, err := api.Runner(ctx, fun, args, r.showProgress, parts.put)
	if err != nil && r.jid != "" {
		return r.leave(ctx, api, err)
	}
	if err == nil && !r.quiet {
		err = r.showReturn(report.Get("return"))
	}
	if err != nil || r.jid == "" {
		return err
	}
	return exitStatus(report)
}

// showReturn prints a runner's return, with the outputter that it suggests.
func (r *runnerCommand) showReturn(returned any) error {
	result, _ := returned.(*value.Map)
	if result.Len() == 2 && result.Has("outputter") && result.Has("data") {
		returned = result.Get("data")
	}
	return r.show(returned, result.Text("outputter"), false)
}

func (r *runnerCommand) printEvents(ctx context.Context, api *client.Client, typed []any) error {
	args, kwargs := jobarg.Split(typed)
	given := value.MapOf("tagmatch", "*", "count", int64(-1))
	for i, arg := range args[:min(len(args), len(eventParams))] {
		given.Set(eventParams[i], arg)
	}
	for key, v := range kwargs.All() {
		if given.Set(key, v); !slices.Contains(eventParams, value.Str(key)) {
			return misuse("state.event has no parameter %s", value.Repr(key))
		}
	}
	// A tag may match as a glob or as a regular expression, if the text is one.
	text, left := value.Str(given.Get("tagmatch")), given.Int("count")
	glob := pyre.NewGlob(text)
	expression, _ := acl.ParseNames(text)
	for event, err := range api.Stream(ctx, "GET", "events", nil) {
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		tag := event.Text("tag")
		if event.Len() == 0 || !glob.Match(tag) && !expression.Contains(tag) {
			continue
		}
		if !value.Truth(given.Get("quiet")) {
			if _, err := fmt.Fprintf(r.results, "%s\t%s\n", outputter.Safe(tag), formatEvent(event.Get("data"), value.Truth(given.Get("pretty")))); err != nil {
				return err
			}
		}
		if left--; left == 0 || left == -1 {
			break
		}
	}
	return nil
}

func formatEvent(data any, pretty bool) string {
	if pretty {
		return outputter.Format("json", withSortedKeys(data), outputter.Options{})
	}
	return outputter.Format("json", data, outputter.Options{Indent: new(-1)})
}

func withSortedKeys(v any) any {
	switch v := v.(type) {
	case []any:
		sorted := make([]any, len(v))
		for i, item := range v {
			sorted[i] = withSortedKeys(item)
		}
		return sorted
	case *value.Map:
		sorted := &value.Map{}
		for _, key := range slices.SortedFunc(slices.Values(v.Keys()), func(a, b any) int { return strings.Compare(value.Str(a), value.Str(b)) }) {
			sorted.Set(key, withSortedKeys(v.Get(key)))
		}
		return sorted
	}
	return v
}
