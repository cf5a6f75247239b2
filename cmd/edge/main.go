// Edge routes TLS streams to backends by the name in their hello.
//
//	edge check --config edge.toml
//	edge serve --config edge.toml
//
// The manual is docs/edge.md.
package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/router"
)

func main() { daemon.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root, configPath := daemon.Root("edge", "Route TLS streams to backends by name", "edge serve --config edge.toml")
	root.AddCommand(serveCommand(configPath), checkCommand(configPath), routesCommand(configPath))
	return root
}

func checkCommand(configPath *string) *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Test the configuration, its included files and its certificates, without serving",
		Example: "  edge check --config edge.toml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := router.LoadConfig(*configPath)
			if err != nil {
				return err
			}
			if err := cfg.Check(); err != nil {
				return err
			}
			summary := english.Plural(len(cfg.Routes), "route", "")
			if len(cfg.Include) > 0 {
				summary += ", " + english.Plural(len(cfg.IncludedFiles()), "included file", "")
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: ok, %s\n", *configPath, summary)
			return err
		},
	}
}
