package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/demo"
)

func demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run an edge, two tenants and a few agents on loopback, and show what they allow and refuse",
		Example: "  master demo --keep",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o := demo.Options{Out: cmd.OutOrStdout(), Log: zap.NewNop(), Keep: keep, Program: os.Args[0]}
			o.Color = isTerminal(o.Out) && os.Getenv("NO_COLOR") == ""
			if cmd.Flags().Changed("log-level") {
				o.Log = daemon.Logger(cmd)
			}
			if strings.Contains(o.Program, string(filepath.Separator)+"go-build") {
				o.Program = "go run ./cmd/master"
			}
			return demo.Run(cmd.Context(), o)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave it running, and print commands to try")
	return cmd
}
