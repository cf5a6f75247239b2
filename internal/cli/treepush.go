package cli

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/pushed/upload"
)

func (a *app) treePushCommand() *cobra.Command {
	var request client.PushRequest
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "push DIR",
		Short: "Check and serve the states, pillar and policy in a folder",
		Long: "Send DIR/salt, DIR/pillar and DIR/policy.yaml, or the roots that DIR/strait.toml names. Only what the master lacks is\n" +
			"sent. The master checks the tree, and then every node serves it at once, in place of the tenant's roots\n" +
			"and policy. A tree with problems is not served unless it is forced, and the exit status is then 1.",
		Example: "  master tree push . -m 'Add nginx'\n  master tree push --dry-run --json .",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVarP(&request.Message, "message", "m", "", "describe the push with this `TEXT`")
	cmd.Flags().BoolVar(&request.Force, "force", false, "serve the tree in spite of its problems")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only check the tree, and show whose states, pillar keys and files it would change")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "with --dry-run, exit with 2 if the tree would change anything")
	cmd.Flags().BoolVar(&request.Causes, "show-causes", false, "give each failure's own words, which may quote pillar values; needs @pillar")
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if exitCode && !request.DryRun {
			return misuse("--exit-code needs --dry-run")
		}
		folder, err := upload.Read(args[0])
		if err != nil {
			return err
		}
		bar := &uploadBar{to: cmd.ErrOrStderr()}
		result, err := folder.Push(cmd.Context(), api, request, bar.draw)
		bar.end()
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), result)
		} else {
			err = printPush(cmd, result, request.DryRun)
		}
		switch {
		case err == nil && !result.Served && len(result.Problems) > 0:
			adviseOnRefusal(cmd, request, result)
			return daemon.ExitCode(1)
		case err == nil && exitCode && result.Preview.Outcome == client.TreeChanged:
			return exitChanges
		}
		return err
	})
}

func adviseOnRefusal(cmd *cobra.Command, request client.PushRequest, result client.PushResult) {
	ofPillar := func(f client.TreeFinding) bool { return f.Area == "pillar" }
	if !request.Causes && result.Preview != nil && slices.ContainsFunc(result.Preview.Failures, ofPillar) {
		remark(cmd, "For the failures' own words, which may quote pillar values, add --show-causes.")
	}
	if !request.DryRun {
		remark(cmd, "The tree is not served. Mend it or, if this is meant, add --force.")
	}
}

func printPush(cmd *cobra.Command, result client.PushResult, dryRun bool) error {
	l, push := newListing(cmd.OutOrStdout()), result.Push
	if result.Preview != nil {
		l.preview(result.Preview)
	}
	for _, problem := range result.Problems {
		l.row("problem: " + problem)
	}
	switch {
	case result.Unchanged:
		l.row(fmt.Sprintf("Nothing has changed since push %d.", push.Number))
	case result.Served:
		l.row(fmt.Sprintf("Push %d is served: %s, %s.", push.Number, counted(push.Files, "file"), bytesText(push.Bytes)))
	case dryRun:
		l.row(dryRunSummary(result.Preview))
	}
	return l.flush()
}

func bytesText(n int64) string { return humanize.IBytes(uint64(n)) }

// An uploadBar shows how much of a push has been sent. What is not a terminal gets only the total.
type uploadBar struct {
	to          io.Writer
	sent, total int64
}

func (b *uploadBar) draw(sent, total int64) {
	b.sent, b.total = sent, total
	if isTerminal(b.to) {
		fmt.Fprintf(b.to, "\r%s %8s of %s", progressBar(int(100*sent/total)), bytesText(sent), bytesText(total))
	}
}

func (b *uploadBar) end() {
	if b.total > 0 && isTerminal(b.to) {
		fmt.Fprintln(b.to)
	} else if b.total > 0 {
		fmt.Fprintf(b.to, "Sent %s.\n", bytesText(b.sent))
	}
}

func (a *app) treeListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the pushes that are kept, newest first", Example: "  master tree list", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var pushes []client.Push
		if err := api.Call(cmd.Context(), http.MethodGet, "tree/pushes", nil, &pushes); err != nil {
			return err
		}
		return list(cmd, *asJSON, pushes, func(l *listing) {
			l.row("PUSH", "STATE", "PUSHED", "BY", "FILES", "SIZE", "MESSAGE")
			for _, p := range pushes {
				state := "kept"
				if p.Served {
					state = "served"
				}
				if p.Forced {
					state += ", forced"
				}
				subject, _, _ := strings.Cut(p.Message, "\n")
				l.row(p.Number, state, p.Created, p.Actor, p.Files, bytesText(p.Bytes), clip(subject, 72))
			}
		})
	})
}

func (a *app) treeRollbackCommand() *cobra.Command {
	var request client.RollbackRequest
	cmd := &cobra.Command{
		Use:   "rollback [N]",
		Short: "Serve an earlier push again",
		Long: "Serve push N or, without N, the one that the served push replaced. With 0, serve no push, and so the tenant's own\n" +
			"roots and policy again. No minion's pillar is compiled first.",
		Example: "  master tree rollback\n  master tree rollback 12",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, "go back even to a tree that has no policy")
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if len(args) > 0 {
			number, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil || number < 0 {
				return misuse("%q is not the number of a push", args[0])
			}
			request.Number = &number
		}
		var push client.Push
		if err := api.Call(cmd.Context(), http.MethodPost, "tree/rollback", request, &push); err != nil {
			return err
		}
		return list(cmd, *asJSON, push, func(l *listing) {
			if push.Number == 0 {
				l.row("No push is served. The tenant's folders and git remotes are.")
			} else {
				l.row(fmt.Sprintf("Push %d is served.", push.Number))
			}
		})
	})
}

func (a *app) treePruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Delete the earlier pushes, to make room under max_stored_bytes",
		Long:    "Delete every push but the one being served, and what refused or interrupted pushes have sent. No rollback to them is possible afterwards.",
		Example: "  master tree prune",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var pruned client.Pruned
		if err := api.Call(cmd.Context(), http.MethodPost, "tree/prune", nil, &pruned); err != nil {
			return err
		}
		return list(cmd, *asJSON, pruned, func(l *listing) { l.row(fmt.Sprintf("Deleted %s.", bytesText(pruned.Bytes))) })
	})
}
