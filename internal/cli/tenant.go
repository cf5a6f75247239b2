package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/outputter"
	"strait/internal/tenant"
)

func (a *app) tenantCommand() *cobra.Command {
	tenant := &cobra.Command{Use: "tenant", Short: "Add, list, suspend and remove tenants, with no restart", Args: cobra.NoArgs}
	tenant.AddCommand(
		a.tenantAddCommand(), a.tenantUpdateCommand(), a.tenantListCommand(), a.tenantShowCommand(), a.tenantUsageCommand(), a.tenantLimitCommand(),
		a.tenantSwitchCommand("suspend", "Close a tenant's connections and refuse its minions and users, keeping its data"),
		a.tenantSwitchCommand("resume", "Serve a suspended tenant again"),
		a.tenantRemoveCommand(),
	)
	return tenant
}

func tenantPath(parts ...string) string { return "/v1/tenants/" + client.Path(parts...) }

func tenantState(t tenant.Info) string {
	switch {
	case t.Suspended:
		return "suspended"
	case t.Fault != "":
		return "not served"
	}
	return "active"
}

func tenantSource(t tenant.Info) string {
	if t.Added {
		return "command"
	}
	return "configuration"
}

func (a *app) tenantListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tenants with their usage", Example: "  master tenant list", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var tenants []tenant.Info
		if err := api.Call(cmd.Context(), http.MethodGet, "/v1/tenants", nil, &tenants); err != nil {
			return err
		}
		return list(cmd, *asJSON, tenants, func(l *listing) {
			l.row("TENANT", "STATE", "FROM", "MINIONS", "CONNECTED", "JOBS", "STORED", "RENDERING", "NAMES")
			for _, t := range tenants {
				u := t.Usage
				l.row(t.Name, tenantState(t), tenantSource(t), u.Minions, u.Connected, u.Jobs, config.Size(u.StoredBytes),
					fmt.Sprintf("%.1fs", u.RenderSeconds), some(t.Names, 2))
			}
		})
	})
}

func (a *app) tenantShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show [NAME]",
		Short:   "Show a tenant's state, folders and usage",
		Example: "  master tenant show acme",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	settings := cmd.Flags().Bool("settings", false, "print only the table of an added tenant, for \"tenant update --file\"")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		var t tenant.Info
		if err := api.Call(cmd.Context(), http.MethodGet, tenantPath(cmp.Or(append(args, a.tenant, "-")...)), nil, &t); err != nil {
			return err
		}
		if *settings && !t.Added {
			return fmt.Errorf("the tenant %q was not added by command; its settings are in the configuration", t.Name)
		}
		if *settings {
			_, err := io.WriteString(cmd.OutOrStdout(), outputter.Safe(strings.ReplaceAll(t.Settings, "\r\n", "\n")))
			return err
		}
		return list(cmd, *asJSON, t, func(l *listing) {
			l.row("Tenant:", t.Name)
			l.row("State:", strings.TrimSuffix(tenantState(t)+": "+t.Fault, ": "))
			l.row("From:", tenantSource(t))
			l.places(t)
			l.row("Minions:", fmt.Sprintf("%d accepted, %d pending, %d connected", t.Usage.Minions, t.Usage.Pending, t.Usage.Connected))
			l.row("Jobs:", t.Usage.Jobs)
			l.row("Stored bytes:", config.Size(t.Usage.StoredBytes))
			l.row("Requests:", t.Usage.Requests)
			l.row("Render time:", fmt.Sprintf("%.3fs for %s", t.Usage.RenderSeconds, counted(int(t.Usage.Renders), "file")))
		})
	})
}

// places lists a tenant's names, and where its trees and policy are.
func (l *listing) places(t tenant.Info) {
	roots := func(title string, byEnv map[string][]string) {
		for _, env := range slices.Sorted(maps.Keys(byEnv)) {
			l.row(title, env+": "+strings.Join(byEnv[env], ", "))
		}
	}
	l.row("Names:", orDash(strings.Join(t.Names, ", ")))
	roots("File roots:", t.FileRoots)
	roots("Pillar roots:", t.PillarRoots)
	l.row("Policy:", orDash(t.Policy))
}

func (a *app) tenantSwitchCommand(act, short string) *cobra.Command {
	cmd := &cobra.Command{Use: act + " NAME", Short: short, Example: "  master tenant " + act + " acme", Args: cobra.ExactArgs(1)}
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		return api.Call(cmd.Context(), http.MethodPost, tenantPath(args[0], act), nil, nil)
	})
}

func (a *app) tenantRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Short:   "Delete a tenant with all its keys, minions, jobs, users and pushed files",
		Example: "  master tenant remove acme",
		Args:    cobra.ExactArgs(1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		ctx, path := cmd.Context(), tenantPath(args[0])
		var t tenant.Info
		if err := api.Call(ctx, http.MethodDelete, path+"?dry_run", nil, nil); err != nil {
			return err
		}
		if err := api.Call(ctx, http.MethodGet, path, nil, &t); err != nil {
			return err
		}
		if !*yes {
			warning := fmt.Sprintf("This deletes the tenant %s for good, with its keys, users, audit log, %s and %s.",
				t.Name, counted(int(t.Usage.Minions), "minion"), counted(int(t.Usage.Jobs), "job"))
			if err := confirm(cmd, warning, "removed"); err != nil {
				return err
			}
		}
		if err := api.Call(ctx, http.MethodDelete, path, nil, nil); err != nil {
			return err
		}
		remark(cmd, "Removed the tenant %s. Its trees and policy are left where they are.", t.Name)
		return nil
	})
}
