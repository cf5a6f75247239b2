package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"strait/internal/cluster"
	"strait/internal/master"
	"strait/internal/store"
)

func (a *app) nodeCommand() *cobra.Command {
	show := &cobra.Command{
		Use:     "list",
		Short:   "List the nodes, their minions, and where their trees or policy differ from the others'",
		Example: "  master node list",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(show)
	show.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withStore(cmd, func(cfg *master.Config, db *store.Store) error {
			if cfg.Store == "" {
				return errors.New("a master on SQLite is a single node; several share a PostgreSQL database, named in store")
			}
			nodes, err := cluster.Nodes(cmd.Context(), db)
			if err != nil {
				return err
			}
			return list(cmd, *asJSON, nodes, func(l *listing) {
				l.row("NODE", "STATE", "VERSION", "STARTED", "SEEN", "MINIONS", "DIFFERS")
				for _, n := range nodes {
					state := "dead"
					if n.Alive {
						state = "alive"
					}
					l.row(n.Name, state, n.Version, n.Started, n.Seen, n.Minions, some(n.Differs, 6))
				}
			})
		})
	}
	node := &cobra.Command{Use: "node", Short: "Show the nodes that share the database", Example: show.Example, Args: cobra.NoArgs}
	node.AddCommand(show)
	return node
}
