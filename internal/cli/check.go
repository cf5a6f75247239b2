package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/review"
	"strait/internal/tenant"
)

// A checked is what the check command has learnt of one tenant.
type checked struct {
	review.Report
	Changes []review.Change `json:"changes,omitzero"` // under --against
}

func (a *app) checkCommand() *cobra.Command {
	var against, saltDir, saltPython string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test the configuration, policy and trees, and every minion's pillar and state top",
		Long: "Test the configuration, policy and trees, and every accepted minion's pillar and state top, in every tenant or in\n" +
			"that of --tenant. No server need be running. Errors make the exit status 1; warnings do not.\n\n" +
			"With --url, a running master checks your own tenant. That needs @tree, and the causes of failures need @pillar.",
		Example: "  master check\n  master check --against ~/src/salt-tree",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.Flags().StringVar(&against, "against", "", "check the checkout in `DIR` instead, and show who would gain or lose which files and pillar keys")
	cmd.Flags().StringVar(&saltDir, "against-salt", "", "instead, compare each minion's pillar with what the Salt configured in `DIR` compiles")
	cmd.Flags().StringVar(&saltPython, "salt-python", "", "the `program` that runs Salt, if salt-run is not on PATH")
	cmd.MarkFlagsMutuallyExclusive("against", "against-salt")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withServer(cmd, inspector(cmd), func(server *master.Server) error {
			tenants, err := a.chosenTenants(server)
			if err != nil {
				return err
			}
			if len(tenants) == 0 {
				remark(cmd, "%s is valid, but no tenant is served; add a [tenant.NAME] table.", *a.configPath)
			}
			if server.Config().StoreKey == "" && !*asJSON {
				remark(cmd, "warning: without store_key, private keys, jobs and returns are stored in the clear; run: %s", daemon.Command("master pki seal"))
			}
			var results []checked
			switch { // each way of checking gives a result for each tenant
			case saltDir != "":
				return a.checkAgainstSalt(cmd, server, saltDir, saltPython, *asJSON)
			case against != "":
				results, err = a.checkAgainst(cmd, tenants, against)
			default:
				results, err = a.checkEach(cmd, server, tenants)
			}
			if err != nil {
				return err
			}
			results = withUnusedPolicies(results, server)
			return printChecked(cmd, withEdgeFault(results, *a.configPath, server.Config()), *asJSON)
		})
	}
	return a.alsoByURL(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		if against != "" || saltDir != "" {
			return misuse("--against and --against-salt work only on the master's host; from elsewhere, run: master tree push --dry-run DIR")
		}
		var result checked
		if err := api.Call(cmd.Context(), http.MethodPost, "check", nil, &result.Report); err != nil {
			return err
		}
		return printChecked(cmd, []checked{result}, *asJSON)
	})
}

// chosenTenants returns that of --tenant, or else all.
func (a *app) chosenTenants(server *master.Server) ([]*tenant.Tenant, error) {
	if a.tenant == "" {
		return server.Registry().Tenants(), nil
	}
	t, err := server.Registry().Tenant(a.tenant)
	return []*tenant.Tenant{t}, err
}

func (a *app) checkEach(cmd *cobra.Command, server *master.Server, tenants []*tenant.Tenant) ([]checked, error) {
	results := []checked{}
	for _, t := range tenants {
		report, err := checkTenant(cmd.Context(), server, t)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name(), err)
		}
		results = append(results, checked{Report: report})
	}
	if a.tenant != "" {
		return results, nil
	}
	described, err := server.Registry().DescribeTenants(cmd.Context())
	for _, t := range described {
		if t.Fault != "" && !t.Suspended { // an added tenant whose table no longer loads
			fault := review.Finding{Error: true, Area: "configuration", Text: t.Fault}
			results = append(results, checked{Report: review.Report{Tenant: t.Name, Findings: []review.Finding{fault}}})
		}
	}
	return results, err
}

// checkAgainst opens the store a second time, under a configuration whose roots lead into the checkout.
func (a *app) checkAgainst(cmd *cobra.Command, tenants []*tenant.Tenant, checkout string) (results []checked, err error) {
	cfg, err := master.LoadConfig(*a.configPath)
	if err != nil {
		return nil, err
	}
	if tenants, err = rebase(cmd, cfg, tenants, checkout); err != nil {
		return nil, err
	}
	changed, err := inspector(cmd)(cmd.Context(), cfg, nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, changed.Close()) }()
	for _, before := range tenants {
		after, err := changed.Registry().Tenant(before.Name())
		if err != nil {
			return nil, err
		}
		var result checked
		if result.Report, err = checkTenant(cmd.Context(), changed, after); err == nil && after.Setup().PolicySource.Fault() == nil {
			result.Changes, err = review.Compare(cmd.Context(), before, after)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", before.Name(), err)
		}
		results = append(results, result)
	}
	return results, nil
}

// rebase changes cfg, and returns the tenants that the checkout is for.
func rebase(cmd *cobra.Command, cfg *master.Config, tenants []*tenant.Tenant, checkout string) (fitted []*tenant.Tenant, err error) {
	var misfits []error
	folders := map[string]bool{}
	for _, t := range tenants {
		table, err := cfg.Table(t)
		if err != nil {
			return nil, err
		}
		folder, remarks, err := review.Rebase(table, checkout)
		if errors.Is(err, review.ErrNoFit) {
			misfits = append(misfits, fmt.Errorf("%s: %w", t.Name(), err))
			continue
		} else if err != nil {
			return nil, err
		}
		fitted, folders[folder] = append(fitted, t), true
		remark(cmd, "%s: %s", t.Name(), strings.Join(append([]string{checkout + " stands in for " + folder}, remarks...), "; "))
	}
	switch {
	case len(fitted) == 0:
		return nil, errors.Join(misfits...)
	case len(folders) > 1:
		return nil, fmt.Errorf("%s fits several tenants' own folders; say whose it is with --tenant", checkout)
	}
	for _, misfit := range misfits {
		remark(cmd, "left out %v", misfit)
	}
	return fitted, nil
}

func printChecked(cmd *cobra.Command, results []checked, asJSON bool) error {
	var status error
	for _, r := range results {
		if r.Errors() > 0 {
			status = daemon.ExitCode(1)
		}
	}
	if asJSON {
		return errors.Join(printJSON(cmd.OutOrStdout(), results), status)
	}
	if len(results) == 0 {
		remark(cmd, "warning: the configuration has no [tenant.NAME] table, so no minion can connect")
	}
	for _, r := range results {
		for _, f := range r.Findings {
			level, who := "warning", ""
			if f.Error {
				level = "error"
			}
			if len(f.Minions) > 0 {
				who = " (for " + some(f.Minions, 3) + ")"
			}
			remark(cmd, "%s: %s %s: %s%s", level, r.Tenant, f.Area, f.Text, who)
			if f.Error && f.Traceback != "" {
				for line := range strings.SplitSeq(f.Traceback, "\n") {
					remark(cmd, "    %s", line)
				}
			}
		}
		for _, what := range r.Python {
			remark(cmd, "note: %s pillar: needs Python: %s", r.Tenant, what)
		}
		l := newListing(cmd.OutOrStdout())
		l.changes(r.Changes)
		l.row(r.summary())
		if err := l.flush(); err != nil {
			return err
		}
	}
	return status
}

func (r checked) summary() string {
	parts := []string{"ok"}
	if r.Errors() > 0 {
		parts[0] = counted(r.Errors(), "error")
	}
	if warnings := len(r.Findings) - r.Errors(); warnings > 0 {
		parts = append(parts, counted(warnings, "warning"))
	}
	parts = append(parts, counted(r.Minions, "minion")+" checked")
	if r.Changes != nil {
		affected := 0
		for _, change := range r.Changes {
			affected += len(change.Minions)
		}
		parts = append(parts, fmt.Sprint(affected, " affected"))
	}
	return r.Tenant + ": " + strings.Join(parts, ", ")
}

// namedMinions is how many with the same change are named. JSON has them all.
const namedMinions = 50

func (l *listing) changes(changes []review.Change) {
	add := func(verb string, access review.Access) {
		for i, names := range [][]string{access.Files, access.Pillar, access.States} {
			for _, name := range names {
				l.row("", verb, []string{"file", "pillar", "state"}[i], name)
			}
		}
	}
	for _, change := range changes {
		l.row(some(change.Minions, namedMinions))
		add("+ gains", change.Gains)
		add("- loses", change.Loses)
	}
}
