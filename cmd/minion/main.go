// Minion connects a machine to a Salt master through TLS, proxies and
// firewalls: as a relay beside a stock minion, or as a small agent of its own.
package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/minion"
	"strait/internal/minion/service"
)

func main() { daemon.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root, path := daemon.Root("minion", "Connect this machine to a Salt master, through any firewall", "minion join TOKEN --relay --start")
	daemon.DefaultConfig(root, minion.DefaultPath())
	root.AddCommand(
		joinCommand(path), relayCommand(path), serveCommand(path), callCommand(path), doctorCommand(path), checkCommand(path),
	)
	return root
}

func relayCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use:   "relay",
		Short: "Carry a stock minion's connections to its master",
		Long: `Carry a stock minion's connections to its master, inside TLS with SNI.

The stock minion must set master, master_port and publish_port to the relay's
two listeners: by default 127.0.0.1, 4506 and 4505.`,
		Example: "minion relay --config /etc/strait/minion.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			staySmall()
			return runAs(service.Relay, cmd, *path, minion.Relay)
		},
	}
}

// staySmall suits a relay, which keeps little and mostly waits. By default Go lets the heap grow to 4 MiB before it
// collects, and keeps memory and a thread for each core.
func staySmall() {
	debug.SetGCPercent(25)
	runtime.GOMAXPROCS(1)
}

func serveCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use:     "serve",
		Short:   "Run the agent, a small minion that needs no Python",
		Example: "minion serve --config /etc/strait/minion.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runAs(service.Agent, cmd, *path, minion.Serve)
		},
	}
}

// runAs serves the file at path, as a service if Windows started this program as one.
func runAs(kind service.Kind, cmd *cobra.Command, path string, serve func(context.Context, string, *zap.Logger) error) error {
	return kind.Run(cmd.Context(), cmd.ErrOrStderr(), func(ctx context.Context, log io.Writer) error {
		cmd.SetErr(log)
		return serve(ctx, path, daemon.Logger(cmd))
	})
}

func doctorCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Try each hop to the master, and name the one that fails",
		Long: `Try DNS, TCP, the proxy, the tunnel, TLS, sign-in and the publish stream in turn,
and say which fails and what to do. It uses the minion's own key, and makes none.`,
		Example: "minion doctor --config /etc/strait/minion.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadAndWarn(cmd, *path)
			if err != nil {
				return err
			}
			healthy, err := minion.Doctor(cmd.Context(), cfg, cmd.OutOrStdout())
			if err == nil && !healthy {
				return daemon.ExitCode(1)
			}
			return err
		},
	}
}

func checkCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Test the configuration, without connecting",
		Example: "minion check --config /etc/strait/minion.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadAndWarn(cmd, *path)
			if err != nil {
				return err
			}
			if err := cfg.Check(); err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), cfg.Summary())
			return err
		},
	}
}

func loadAndWarn(cmd *cobra.Command, path string) (*minion.Config, error) {
	cfg, err := minion.Load(path)
	if err == nil && cfg.Unused() != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s: %s\n", path, cfg.Unused())
	}
	return cfg, err
}
