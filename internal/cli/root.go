// Package cli is the master's command line.
//
// Most commands are clients of the API. Those that must work without a running server (init, check, pki, and pillar
// with --grains) open the configuration and the store themselves.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/tenant"
)

// An app has the flags that every command takes.
type app struct {
	configPath *string
	tenant     string
}

// Root returns the top command of the program that was started under the given name.
func Root(name string) *cobra.Command {
	root, configPath := daemon.Root("master", "Serve Salt minions, for any number of tenants", "master demo")
	a := &app{configPath: configPath}
	root.PersistentFlags().StringVar(&a.tenant, "tenant", os.Getenv("STRAIT_TENANT"),
		"the tenant's `name`, unless there is only one (or $STRAIT_TENANT)")
	root.PersistentPreRun = func(*cobra.Command, []string) {
		if info, err := os.Stat(*configPath); err == nil && info.IsDir() { // as Salt's -c takes it
			*configPath = filepath.Join(*configPath, "master.toml")
		}
	}
	root.AddCommand(
		a.initCommand(),
		a.serveCommand(),
		a.pkiCommand(),
		a.backupCommand(),
		a.restoreCommand(),
		a.nodeCommand(),
		a.importCommand(),
		a.exportCommand(),
		a.runCommand(),
		a.jobCommand(),
		a.copyCommand(),
		a.keyCommand(),
		a.runnerCommand(),
		a.reactorCommand(),
		a.userCommand(),
		a.tenantCommand(),
		a.settingsCommand(),
		a.tokenCommand(),
		a.trustCommand(),
		a.treeCommand(),
		a.diagnoseCommand(),
		a.pillarCommand(),
		a.checkCommand(),
		a.explainCommand(),
		a.auditCommand(),
		a.usageCommand(),
		demoCommand(),
	)
	if command := saltNames[strings.TrimSuffix(filepath.Base(name), ".exe")]; command != "" {
		root.SetArgs(append([]string{command}, os.Args[1:]...))
	}
	return root
}

// saltNames are the names under which the program is one of its commands.
var saltNames = map[string]string{"salt": "run", "salt-cp": "cp", "salt-key": "key", "salt-run": "runner"}

// load reads the configuration, for a command that works on this machine.
func (a *app) load(cmd *cobra.Command) (*master.Config, error) {
	if _, err := os.Stat(*a.configPath); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s; name the configuration with --config or STRAIT_CONFIG, or write one with %q",
			*a.configPath, daemon.Command("master init"))
	}
	if os.Getenv("STRAIT_URL") != "" {
		remark(cmd, "warning: this command does not use STRAIT_URL; it works on the master of %s", *a.configPath)
	}
	return master.LoadConfig(*a.configPath)
}

// An opener is master.Open, or master.Inspect.
type opener func(context.Context, *master.Config, *zap.Logger) (*master.Server, error)

// withServer runs work on a master in this process, which does not listen.
func (a *app) withServer(cmd *cobra.Command, open opener, work func(*master.Server) error) error {
	cfg, err := a.load(cmd)
	if err != nil {
		return err
	}
	server, err := open(cmd.Context(), cfg, daemon.Logger(cmd))
	if err != nil {
		return err
	}
	return errors.Join(work(server), server.Close())
}

// withTenant is withServer for the chosen tenant.
func (a *app) withTenant(cmd *cobra.Command, open opener, work func(*tenant.Tenant) error) error {
	return a.withServer(cmd, open, func(server *master.Server) error {
		t, err := server.Registry().Tenant(a.tenant)
		if err != nil {
			return err
		}
		return work(t)
	})
}
