package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/tenant"
)

func (a *app) treeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tree", Short: "Push states, pillar and policy, and manage where they come from"}
	cmd.AddCommand(a.treePushCommand(), a.treeListCommand(), a.treeRollbackCommand(), a.treePruneCommand(), a.treeStatusCommand())
	cmd.AddCommand(a.alsoByURL(&cobra.Command{
		Use:   "allow-empty ROOT|NAME",
		Short: "Accept that a root is empty or has no top file, or that a git branch is gone",
		Long: "Accept that a root is empty, that a pillar root has no top file, or that an environment's folder or git branch is\n" +
			"gone. Minions may then delete what they had from it. Empty it first, on every node; \"master check\" prints the name.\n" +
			"No server need be running. Those that are follow within seconds, and protect the source again once it has files.",
		Example: "  master tree allow-empty /srv/salt/formulas\n  master tree allow-empty 'gitfs:git.example.com/ops/states#feature-x'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withTenant(cmd, inspector(cmd), func(t *tenant.Tenant) error {
				if err := t.AllowEmpty(cmd.Context(), hostActor(), args[0]); err != nil {
					return err
				}
				remark(cmd, "%s is served as it is.", args[0])
				return nil
			})
		},
	}, allowEmptyByURL))
	return cmd
}

func allowEmptyByURL(cmd *cobra.Command, api *client.Client, args []string) error {
	if err := api.Call(cmd.Context(), http.MethodPost, "tree/allow-empty", client.EmptySource{Name: args[0]}, nil); err != nil {
		return err
	}
	remark(cmd, "%s is served as it is.", args[0])
	return nil
}
