package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/master"
	"strait/internal/review"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/yaml"
)

func (a *app) reactorCommand() *cobra.Command {
	reactor := &cobra.Command{Use: "reactor", Short: "List reactors and schedules, and see what an event would start", Args: cobra.NoArgs}
	reactor.AddCommand(a.reactorListCommand(), a.reactorTestCommand())
	return reactor
}

func (a *app) reactorListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List reactors, schedules and event returners, with their last runs and errors",
		Example: "  master reactor list",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var all []client.Automation
		if err := api.Call(cmd.Context(), http.MethodGet, "reactors", nil, &all); err != nil {
			return err
		}
		return list(cmd, *asJSON, all, func(l *listing) {
			l.row("KIND", "NAME", "WHEN", "NEXT", "WAITING", "RUNS", "LAST RUN", "JID", "RESULT", "ERRORS", "LAST ERROR AT", "LAST ERROR")
			for _, one := range all {
				l.row(one.Kind, cmp.Or(one.Name, "(all)"), orDash(strings.Join(one.When, ", ")), timeOrDash(one.Next), one.Waiting,
					one.Runs, timeOrDash(one.LastRun), orDash(one.LastJID), orDash(one.LastResult), one.Errors, timeOrDash(one.LastErrorAt), orDash(one.LastError))
			}
		})
	})
}

func timeOrDash(t time.Time) any {
	if t.IsZero() {
		return "-"
	}
	return t
}

func (a *app) reactorTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test TAG [DATA]",
		Short:   "Show what an event would start, and start nothing",
		Long:    "Show what an event would start, and start nothing. DATA is a map in YAML or JSON. The exit status is 1 if anything would fail.",
		Example: "  master reactor test salt/minion/web01/start '{id: web01}'\n  master reactor test salt/auth '{act: pend, id: web02}' --json",
		Args:    cobra.RangeArgs(1, 2),
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		event := client.TestEvent{Tag: args[0]}
		if len(args) > 1 {
			data, err := yaml.Load([]byte(args[1]))
			if event.Data, _ = data.(*value.Map); err != nil || event.Data == nil {
				return misuse("DATA must be a map such as '{id: web01}'")
			}
		}
		var tested []client.TestedReaction
		if err := api.Call(cmd.Context(), http.MethodPost, "reactors/test", event, &tested); err != nil {
			return err
		}
		if len(tested) == 0 && !*asJSON {
			remark(cmd, "This event starts nothing.")
			return nil
		}
		return printTested(cmd, tested, *asJSON)
	})
}

func printTested(cmd *cobra.Command, tested []client.TestedReaction, asJSON bool) error {
	failed := 0
	for _, t := range tested {
		if t.Error != "" {
			failed++
		}
	}
	err := list(cmd, asJSON, tested, func(l *listing) {
		l.row("FILE", "ID", "FUNCTION", "CALL", "OUTCOME")
		for _, t := range tested {
			function, call, outcome := "-", "-", "starts on the master"
			if t.Fun != "" {
				function, call = t.Client+"."+t.Fun, literal(t.Call)
			}
			if t.Error != "" {
				outcome = "fails: " + t.Error
			} else if len(t.Minions) > 0 {
				outcome = "starts on " + some(t.Minions, 5)
			}
			l.row(t.File, orDash(t.ID), function, call, outcome)
		}
	})
	if err == nil && failed > 0 {
		err = fmt.Errorf("%s would fail", counted(failed, "reaction"))
	}
	return err
}

// checkTenant is [review.Check], and also checks what needs the table of runners: reactors and the schedule.
func checkTenant(ctx context.Context, server *master.Server, t *tenant.Tenant) (review.Report, error) {
	report, err := review.Check(ctx, t)
	if err != nil {
		return report, err
	}
	report.AddAutomation(server.Reactor().Check(ctx, t))
	return report, nil
}
