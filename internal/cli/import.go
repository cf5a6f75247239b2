package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/migrate"
	"strait/internal/outputter"
	"strait/internal/store"
	"strait/internal/textfile"
)

func (a *app) importCommand() *cobra.Command {
	var o migrate.Options
	var passFile string
	cmd := &cobra.Command{
		Use:   "import SALT_CONF_DIR",
		Short: "Make a tenant of a Salt master: its options, keys, grains and mine",
		Long: "Make a tenant of a Salt master: its options, keys, grains and mine.\n\n" +
			"It creates the configuration, or adds lines to it, and changes nothing of Salt's. Where Salt is installed, it\n" +
			"compares every minion's pillar with Salt's. Whatever it cannot carry that would change a pillar, a state run, an\n" +
			"automatic action or who may do what is a blocker: it then writes nothing and exits with 1, unless --without names\n" +
			"each. Run again, it carries what has changed in Salt, and undoes nothing that was done here.",
		Example: "  master import --config /etc/strait/master.toml --tenant acme --data-dir /var/lib/strait /etc/salt",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Salt, o.Config, o.Tenant = args[0], *a.configPath, a.tenant
			for i, address := range o.Listen {
				if _, err := strconv.Atoi(address); err == nil {
					o.Listen[i] = ":" + address
				}
			}
			if passFile != "" {
				text, err := textfile.Read(passFile)
				if err != nil {
					return err
				}
				o.KeyPass = strings.TrimRight(string(text), "\r\n")
			}
			o.Comparing = func(minions int) { remark(cmd, "Comparing the pillar of %s with Salt's.", counted(minions, "minion")) }
			report, err := migrate.Import(cmd.Context(), o)
			if err != nil && !errors.Is(err, migrate.ErrBlocked) {
				return err
			}
			return printImport(cmd, o, report)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.DataDir, "data-dir", "", "the `folder` for keys and jobs, in a new configuration (default: data, beside it)")
	flags.StringSliceVar(&o.Listen, "listen", nil, "an `address` for the tenant's minions, in place of Salt's two; may be repeated")
	flags.StringSliceVar(&o.Names, "name", nil, "a host `name` by which relays and edges ask for the tenant; may be repeated")
	flags.StringVar(&passFile, "key-pass-file", "", "a `file` with the passphrase of Salt's private keys")
	flags.StringSliceVar(&o.Without, "without", nil, "accept the loss of the blocker with this `name`, such as engines or ext_pillar.vault; may be repeated")
	flags.StringVar(&o.SaltPython, "salt-python", "", "the `program` that runs Salt, if salt-run is not on PATH")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the settings and the verdict, and change nothing")
	return cmd
}

// printImport ends with the verdict, and returns the exit status.
func printImport(cmd *cobra.Command, o migrate.Options, report *migrate.Report) (status error) {
	if o.DryRun {
		fmt.Fprint(cmd.OutOrStdout(), report.Settings)
	}
	printWarnings(cmd, report)
	if len(report.Tuning) > 0 {
		remark(cmd, "Not carried, and harmless: %s.", strings.Join(report.Tuning, ", "))
	}
	printBlockers(cmd, "without", report.Accepted)
	printBlockers(cmd, "blocker", report.Blockers)
	if len(report.Blockers) > 0 {
		status = daemon.ExitCode(1)
	} else {
		printImported(cmd, o, report)
	}
	remark(cmd, "%s", report.Verdict())
	return status
}

func printBlockers(cmd *cobra.Command, label string, blockers []*migrate.Blocker) {
	for _, b := range blockers {
		for _, reason := range b.Reasons {
			cmd.PrintErrln(outputter.Safe(label + " " + b.Name + ": " + reason))
		}
		if b.More > 0 {
			remark(cmd, "%s %s: and %d more", label, b.Name, b.More)
		}
	}
}

func printImported(cmd *cobra.Command, o migrate.Options, report *migrate.Report) {
	out, verb := cmd.OutOrStdout(), "Imported"
	if o.DryRun {
		verb = "Would import"
	}
	cmd.PrintErrf("%s into the tenant %s: %s; grains of %s, and mine data of %d.\n",
		verb, report.Tenant, countKeys(report), counted(report.Grains, "minion"), report.Mine)
	if report.Route != "" {
		cmd.PrintErrln("An edge in Salt's place needs this route:")
		fmt.Fprint(out, "\n", report.Route)
	}
	if report.StoreKey != "" {
		cmd.PrintErrln(report.StoreKey)
	}
	if !o.DryRun && report.Settings != "" {
		cmd.PrintErrf("Wrote %s. Send a running master SIGHUP, or stop salt-master and run:\n\n  %s --config %[1]s\n\n", o.Config, daemon.Command("master serve"))
	}
}

func printWarnings(cmd *cobra.Command, report *migrate.Report) {
	for _, warning := range report.Warnings {
		cmd.PrintErrln("warning:", outputter.Safe(warning))
	}
}

func countKeys(report *migrate.Report) string {
	keys := fmt.Sprintf("%d accepted, %d pending, %d rejected and %d denied keys",
		report.Keys[store.Accepted], report.Keys[store.Pending], report.Keys[store.Rejected], report.Keys[store.Denied])
	return strings.Join(append(report.Secrets, keys), ", ")
}

// checkAgainstSalt fails unless every minion's pillar is what Salt compiles.
func (a *app) checkAgainstSalt(cmd *cobra.Command, server *master.Server, dir, python string, asJSON bool) error {
	t, err := server.Registry().Tenant(a.tenant)
	if err != nil {
		return err
	}
	differing, all := map[string]bool{}, []migrate.Difference{}
	compared, err := migrate.Compare(cmd.Context(), t, dir, python, func(d migrate.Difference) {
		if differing[d.Minion] = true; asJSON {
			all = append(all, d)
		} else {
			fmt.Fprintln(cmd.OutOrStdout(), outputter.Safe(d.String()))
		}
	})
	if err == nil && asJSON {
		err = printJSON(cmd.OutOrStdout(), all)
	}
	switch {
	case err != nil:
		return err
	case len(differing) > 0:
		return fmt.Errorf("the pillar differs from Salt's, or fails, for %d of %s", len(differing), counted(compared, "minion"))
	case compared == 0:
		cmd.PrintErrf("warning: the tenant %s has no accepted minions, so nothing was compared with Salt\n", t.Name())
	default:
		cmd.PrintErrf("%s: the pillar is the same as Salt's for %s.\n", t.Name(), counted(compared, "minion"))
	}
	return nil
}
