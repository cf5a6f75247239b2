package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/review"
	"strait/internal/tenant"
)

func (a *app) explainCommand() *cobra.Command {
	var file, key string
	cmd := &cobra.Command{
		Use:   "explain ID [salt://PATH]",
		Short: "Show which top entries, groups, grains and rules decide what a minion gets",
		Example: "  master explain web01\n  master explain web01 'salt://billing/init.sls?saltenv=prod'\n" +
			"  master explain --who salt://postgres/server.key\n  master explain --who-pillar db:password",
		Args: func(cmd *cobra.Command, args []string) error {
			if file != "" || key != "" {
				return cobra.ExactArgs(0)(cmd, args)
			}
			return cobra.RangeArgs(1, 2)(cmd, args)
		},
	}
	asJSON, envs := jsonFlag(cmd), envFlags(cmd)
	cmd.Flags().StringVar(&file, "who", "", "list the minions that can read this salt:// `URL`")
	cmd.Flags().StringVar(&key, "who-pillar", "", "list the minions that can get this pillar `KEY`, such as db:password")
	cmd.MarkFlagsMutuallyExclusive("who", "who-pillar")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		ctx, e := cmd.Context(), explainer{a, cmd, api, *asJSON}
		inEnv := func(file string) string {
			if envs.SaltEnv != "" && !strings.Contains(file, "?saltenv=") {
				file += "?saltenv=" + envs.SaltEnv
			}
			return file
		}
		switch {
		case file != "":
			return ask(e, "who", url.Values{"file": {inEnv(file)}}, holders(cmd), func(h *tenant.Handle) ([]review.Holder, error) {
				return review.WhoReads(ctx, h, inEnv(file))
			})
		case key != "":
			return ask(e, "who", url.Values{"pillar": {key}}, holders(cmd), func(h *tenant.Handle) ([]review.Holder, error) {
				return review.WhoHasPillar(ctx, h, key)
			})
		}
		id, path := args[0], client.Path("explain", args[0])
		if len(args) == 2 {
			query := url.Values{"file": {inEnv(args[1])}}
			return ask(e, path, query, (*listing).fileExplanation, func(h *tenant.Handle) (*review.FileExplanation, error) {
				return review.ExplainFile(ctx, h, id, inEnv(args[1]))
			})
		}
		return ask(e, path, envQuery(envs), (*listing).explanation, func(h *tenant.Handle) (*review.Explanation, error) {
			return review.Explain(ctx, h, id, *envs)
		})
	})
}

// An explainer is one run of the command.
type explainer struct {
	app    *app
	cmd    *cobra.Command
	api    *client.Client
	asJSON bool
}

// ask lists the server's answer to a question or, if none is running, the one that answerHere gives.
func ask[T any](e explainer, path string, query url.Values, describe func(*listing, T), answerHere func(*tenant.Handle) (T, error)) error {
	var answer T
	err := e.api.Call(e.cmd.Context(), http.MethodGet, path+"?"+query.Encode(), nil, &answer)
	if errors.Is(err, client.ErrNotRunning) {
		err = e.app.withTenant(e.cmd, inspector(e.cmd), func(t *tenant.Tenant) error {
			h, err := t.Acquire(e.cmd.Context())
			if err == nil {
				answer, err = answerHere(h)
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	return list(e.cmd, e.asJSON, answer, func(l *listing) { describe(l, answer) })
}

// holders prints bare ids, for scripts. The reasons are in the JSON.
func holders(cmd *cobra.Command) func(*listing, []review.Holder) {
	return func(l *listing, all []review.Holder) {
		if len(all) == 0 {
			remark(cmd, "No accepted minion can get it.")
		}
		for _, holder := range all {
			l.row(holder.ID)
		}
	}
}

// section starts a part of an explanation that has n rows.
func (l *listing) section(title string, n int) {
	if n == 0 {
		title += ": none"
	}
	l.row()
	l.row(title)
}

func (l *listing) facts(m review.Minion) {
	l.section("Trusted grains", m.Grains.Len()+m.False.Len())
	l.trust(m.Trust, "")
	l.section("Groups", len(m.Groups))
	for _, group := range m.Groups {
		place := "nodegroups"
		if group.Rule.File != "" {
			place = group.Rule.String()
		}
		l.row("", place, group.Name, clip(group.Target, 80))
	}
}

func (l *listing) explanation(e *review.Explanation) {
	if e.Accepted {
		l.row(e.ID + ", by the grains that it last claimed")
	} else {
		l.row(e.ID + " has no accepted key, and gets nothing. If it had one:")
	}
	l.facts(e.Minion)
	l.section("Pillar environments", len(e.PillarEnvs))
	for _, env := range e.PillarEnvs {
		l.row("", env.Env, verdict(env.Allowed), env.Decision)
	}
	l.entries("Pillar top", e.Pillar, e.PillarErrors)
	for _, what := range e.Python {
		l.row("", "needed Python: "+what)
	}
	l.section("File environments", len(e.FileEnvs))
	if len(e.FileEnvs) > 0 {
		l.row("", strings.Join(e.FileEnvs, ", "))
	}
	l.entries("State top", e.States, e.StateErrors)
	for _, doubt := range e.StateDoubts {
		l.row("", "note: "+doubt)
	}
}

func (l *listing) entries(title string, entries []review.Entry, failures []string) {
	l.section(title, len(entries)+len(failures))
	for _, failure := range failures {
		l.row("", "error: "+failure)
	}
	for _, e := range entries {
		target, note := clip(e.Target, 60), ""
		if e.Matcher != "compound" {
			target += " (" + e.Matcher + ")"
		}
		if e.Name != "" {
			target = clip(e.Name, 40) + ": " + target
		}
		if len(e.Claimed) > 0 {
			note = "on the minion's word for " + strings.Join(e.Claimed, ", ")
		}
		l.row("", e.Place, target, "gives "+e.Env+": "+strings.Join(e.SLS, ", "), note)
	}
}

func (l *listing) fileExplanation(e *review.FileExplanation) {
	l.row(fmt.Sprintf("salt://%s in %s, for %s: %s", e.Path, e.Env, e.ID, e.Summary))
	if !e.Accepted {
		l.row("That is, if it had an accepted key. Without one it gets nothing.")
	}
	if e.Origin != "" {
		l.row("It is kept in " + e.Origin)
	}
	l.section("Rules", len(e.Steps))
	for _, step := range e.Steps {
		l.row("", step.Env+": "+step.Path, verdict(step.Allowed), step.Decision)
	}
	l.facts(e.Minion)
}

func verdict(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "hidden"
}
