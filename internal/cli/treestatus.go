package cli

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
)

const shortHash = 12

func (a *app) treeStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what each source serves, since when, and its last error",
		Long: "Show what each push, git remote and folder serves, since when, and its last error. The exit status is 1 while\n" +
			"one of them fails.",
		Example: "  master tree status\n  master tree status --url https://salt.example.com --json",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var status client.TreeStatus
		if err := api.Call(cmd.Context(), http.MethodGet, "tree/status", nil, &status); err != nil {
			return err
		}
		err := list(cmd, *asJSON, status, func(l *listing) {
			l.sources(status.Sources)
			l.nodeTrees(status.Nodes)
		})
		if err == nil && slices.ContainsFunc(status.Sources, func(s client.Source) bool { return s.Failing }) {
			return daemon.ExitCode(1)
		}
		return err
	})
}

func (l *listing) sources(sources []client.Source) {
	if len(sources) == 0 {
		l.row("There is no push, git remote or folder. Serve a tree with: master tree push DIR")
		return
	}
	l.row("PART", "KIND", "SOURCE", "STATE", "SERVES", "SINCE", "FETCHED")
	for _, s := range sources {
		var commits []string
		for _, c := range s.Commits {
			commits = append(commits, c.Env+"="+c.Hash[:min(shortHash, len(c.Hash))])
		}
		l.row(s.Part, s.Kind, s.Name, stateOfSource(s), orDash(some(commits, 3)), timeOrDash(s.Since), timeOrDash(s.Fetched))
	}
	for _, s := range sources {
		if s.LastError == "" {
			continue
		}
		heading := "The last error of " + s.Name + ", which has ended"
		if s.Failing {
			heading = "The error of " + s.Name
		}
		if !s.LastErrorAt.IsZero() {
			heading += ", from " + s.LastErrorAt.Local().Format(time.DateTime)
		}
		l.row("")
		l.row(heading + ":")
		for line := range strings.SplitSeq(s.LastError, "\n") {
			l.row("  " + line)
		}
	}
}

func stateOfSource(s client.Source) string {
	switch {
	case s.Failing && s.Serving:
		return "failing, still served"
	case s.Failing:
		return "failing"
	case s.Serving:
		return "ok"
	}
	return "nothing yet"
}

func (l *listing) nodeTrees(nodes []client.NodeTrees) {
	if len(nodes) == 0 {
		return
	}
	l.row("")
	l.row("NODE", "SERVES")
	for _, node := range nodes {
		state := "the same as most nodes"
		if node.Idle {
			state = "nothing lately; it reads the trees at their next use"
		} else if len(node.Differs) > 0 {
			state = "other " + strings.Join(node.Differs, " and ") + " than most nodes"
		}
		if node.Answered {
			node.Name += " (shown above)"
		}
		l.row(node.Name, state)
	}
}
