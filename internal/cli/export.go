package cli

import (
	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/migrate"
	"strait/internal/tenant"
)

func (a *app) exportCommand() *cobra.Command {
	var o migrate.ExportOptions
	cmd := &cobra.Command{
		Use:   "export DIR",
		Short: "Write a tenant's keys in Salt's layout, so that salt-master can serve its minions",
		Long: "Write a tenant's keys in Salt's layout, so that salt-master can serve its minions.\n\n" +
			"DIR is a PKI folder, new or Salt's own, or Salt's configuration folder. If a file there holds another key\n" +
			"than the tenant's, nothing is written. With --url, it needs the right @admin.",
		Example: "  master export --tenant acme /etc/salt/pki/master",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Dir = args[0]
			return a.withTenant(cmd, inspector(cmd), func(t *tenant.Tenant) error {
				report, err := migrate.Export(cmd.Context(), t, o)
				return describeExport(cmd, o, report, err)
			})
		},
	}
	cmd.Flags().BoolVar(&o.Force, "force", false, "replace files that hold other keys")
	cmd.Flags().BoolVar(&o.Prune, "prune", false, "delete the keys of minions that the tenant does not have")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "say what would be written, and change nothing")
	return a.alsoByURL(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		o.Dir = args[0]
		report, err := downloadKeys(cmd, api, o)
		return describeExport(cmd, o, report, err)
	})
}

func describeExport(cmd *cobra.Command, o migrate.ExportOptions, report *migrate.Report, err error) error {
	if err != nil {
		return err
	}
	printWarnings(cmd, report)
	verb := "Wrote"
	if o.DryRun {
		verb = "Would write"
	}
	cmd.PrintErrf("%s what %s lacked: %s.\n", verb, o.Dir, countKeys(report))
	return nil
}
