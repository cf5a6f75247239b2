package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/keyring"
	"strait/internal/master"
	"strait/internal/tenant"
)

func (a *app) keyStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "List each key and certificate, of one tenant or all, with its age and expiry",
		Example: "  master pki status --tenant acme",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withServer(cmd, master.InspectKeys, func(server *master.Server) error {
			keys, err := a.keyStatus(cmd.Context(), server)
			if err != nil {
				return err
			}
			return list(cmd, *asJSON, keys, func(l *listing) {
				l.row("TENANT", "KEY", "AGE", "EXPIRES", "NOTE")
				for _, key := range keys {
					describeKeyStatus(l, key)
				}
			})
		})
	}
	return cmd
}

func (a *app) keyStatus(ctx context.Context, server *master.Server) (keys []keyring.Status, err error) {
	tenants := server.Registry().Tenants()
	if a.tenant != "" {
		t, err := server.Registry().Tenant(a.tenant)
		if err != nil {
			return nil, err
		}
		tenants = []*tenant.Tenant{t}
	}
	for _, t := range tenants {
		own, err := t.Setup().KeyStatus(ctx)
		if err != nil {
			return nil, err
		}
		keys = append(keys, own...)
	}
	host, err := server.StoreKeyStatus(ctx)
	return append(keys, host), err
}

func describeKeyStatus(l *listing, key keyring.Status) {
	days := func(d time.Duration) string { return counted(int(d/day), "day") }
	age, expires := "-", "-"
	if !key.Created.IsZero() {
		age, expires = days(time.Since(key.Created)), "never"
	}
	if left := time.Until(key.Expires); left > 0 {
		expires = key.Expires.Local().Format(time.DateOnly) + ", in " + days(left)
	} else if !key.Expires.IsZero() {
		expires = key.Expires.Local().Format(time.DateOnly) + ", EXPIRED"
	}
	if !key.Overlap.IsZero() {
		key.Note = "the one before is honoured until " + key.Overlap.Local().Format(time.DateTime)
	}
	if key.Tenant == "" {
		key.Tenant = "-"
	}
	l.row(key.Tenant, key.Name, age, expires, key.Note)
}

func (a *app) sealCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "seal",
		Short: "Add a store key, if there is none, and encrypt all that the database holds",
		Long: "Make a store key beside the configuration, name it there, and encrypt the private keys, jobs, returns, grains, mine\n" +
			"and tenants' settings that the database holds. Stop a master that has no key first. If the command is interrupted,\n" +
			"run it again.",
		Example: "  master pki seal",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, _, err := a.loadForStore(cmd)
			if err != nil {
				return err
			}
			return master.SealStore(cmd.Context(), cfg, hostActor(), daemon.Logger(cmd), func(step string) { remark(cmd, "%s", step) })
		},
	}
}

// keyAliases are other names that operators have seen for the keys.
var keyAliases = map[string]string{
	"ca.crt": "ca", "master": "master-key", "master.pub": "master-key", "master.pem": "master-key",
	"signing": "signing-key", "master-sign.pub": "signing-key", "grain": "grain-key", "secret": "tenant-secret",
	"store": keyring.StoreKeyName, "database": keyring.StoreKeyName, "database-key": keyring.StoreKeyName,
}

func (a *app) rotateCommand() *cobra.Command {
	var now, yes, dryRun bool
	overlap, names := span(30*day), keyring.KeyNames()
	cmd := &cobra.Command{
		Use:   "rotate " + strings.Join(names, "|"),
		Short: "Replace a key, after saying which minions would need a hand",
		Long: "Replace a key. The command first says what will happen, prints the minions that would need a hand, one on each\n" +
			"line, and asks. Running nodes follow at once.",
		Example:   "  master pki rotate ca --tenant acme --overlap 14d\n  master pki rotate tenant-secret --now -y",
		Args:      cobra.ExactArgs(1),
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.ReplaceAll(strings.ToLower(args[0]), "_", "-")
			if alias := keyAliases[name]; alias != "" {
				name = alias
			}
			if !slices.Contains(names, name) {
				return fmt.Errorf("there is no key %q; choose from %s", args[0], strings.Join(names, ", "))
			}
			if now {
				overlap = 0
			}
			return a.withServer(cmd, master.InspectKeys, func(server *master.Server) error {
				rotation, err := a.planRotation(cmd.Context(), server, name, time.Duration(overlap))
				if err != nil {
					return err
				}
				if describeRotation(cmd, rotation); dryRun {
					return nil
				}
				return rotate(cmd, name, rotation, yes)
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(&overlap, "overlap", "how long the old CA or grain key is still honoured")
	flags.BoolVar(&now, "now", false, "honour the old key no longer, as after a leak")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	flags.BoolVarP(&dryRun, "dry-run", "n", false, "only say what would happen")
	cmd.MarkFlagsMutuallyExclusive("now", "overlap")
	return cmd
}

func (a *app) planRotation(ctx context.Context, server *master.Server, name string, overlap time.Duration) (*keyring.Rotation, error) {
	if name == keyring.StoreKeyName {
		return server.PlanStoreKeyRotation(ctx, overlap == 0)
	}
	t, err := server.Registry().Tenant(a.tenant)
	if err != nil {
		return nil, err
	}
	return t.PlanRotation(ctx, name, overlap)
}

func describeRotation(cmd *cobra.Command, r *keyring.Rotation) {
	for _, effect := range r.Effects {
		remark(cmd, "%s", effect)
	}
	if len(r.Minions) == 0 {
		remark(cmd, "No minion needs a hand.")
		return
	}
	remark(cmd, "%s would need a hand. For each: %s.", counted(len(r.Minions), "minion"), r.Hand)
	for _, id := range r.Minions {
		fmt.Fprintln(cmd.OutOrStdout(), oneLine(id))
	}
}

func rotate(cmd *cobra.Command, name string, r *keyring.Rotation, yes bool) error {
	if !yes {
		if err := confirm(cmd, "", "changed"); err != nil {
			return err
		}
	}
	next, err := r.Do(cmd.Context(), hostActor())
	switch {
	case err != nil:
		return err
	case next != "":
		remark(cmd, "Done. Now %s.", next)
	default:
		remark(cmd, "Replaced the %s.", name)
	}
	return nil
}
