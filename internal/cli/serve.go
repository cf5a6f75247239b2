package cli

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/master"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "serve",
		Short:   "Serve minions until stopped; SIGHUP reloads the configuration",
		Example: "  master serve --config master.toml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withServer(cmd, master.Open, func(server *master.Server) error { return a.serve(cmd, server) })
		},
	}
}

func (a *app) serve(cmd *cobra.Command, server *master.Server) error {
	ctx, log := cmd.Context(), daemon.Logger(cmd)
	operators, err := server.OpenAPI()
	if err != nil {
		return err
	}
	defer operators.Close()
	go daemon.PaceGC(ctx, server.RestingBytes)
	daemon.OnHangup(ctx, func() {
		cfg, err := master.LoadConfig(*a.configPath)
		if err == nil {
			err = server.Reload(cfg)
		}
		if err != nil {
			log.Error("the configuration was not reloaded, and the old one keeps serving", zap.Error(err))
			return
		}
		if err := operators.Listen(); err != nil {
			log.Error("the API stays on its old address", zap.Error(err))
		}
		log.Info("reloaded", zap.Int("tenants", len(server.Registry().Tenants())))
	})
	if err := server.Listen(); err != nil {
		return err
	}
	if err := operators.Listen(); err != nil {
		return err
	}
	for _, t := range server.Registry().Tenants() {
		if c := t.Config(); c.Policy != "" && c.PolicyRemote == nil { // a remote could hold up the start
			_ = t.Setup().PolicySource.Fault() // which logs it
		}
	}
	log.Info("serving", zap.Int("tenants", len(server.Registry().Tenants())), zap.String("version", daemon.Version()))
	daemon.Ready()
	<-ctx.Done()
	return nil
}
