package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/disk"
	"strait/router"
)

func serveCommand(configPath *string) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the edge",
		Long: `Run the edge until SIGTERM.

SIGHUP reloads the configuration and the files that it includes. SIGUSR2 starts
the binary again and hands it the listeners and the streams. If either fails,
the edge serves on as it was.`,
		Example: "  edge serve --config edge.toml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := &server{path: *configPath, log: daemon.Logger(cmd)}
			return s.run(cmd.Context())
		},
	}
}

type server struct {
	path    string
	log     *zap.Logger
	router  *router.Router
	pidFile string
}

func (s *server) run(ctx context.Context) error {
	// Before the pid file is written, since whoever reads it may signal at once.
	reloads, upgrades := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	notifyUpgrade(upgrades)
	defer signal.Stop(upgrades)

	cfg, err := router.LoadConfig(s.path)
	if err != nil {
		return err
	}
	s.pidFile = cfg.PIDFile
	if s.router, err = router.Resume(cfg, s.log, s.ready); err != nil {
		return err
	}
	for {
		select {
		case <-reloads:
			s.reload()
		case <-upgrades:
			if err := s.upgrade(ctx); err != nil {
				s.log.Error("upgrade failed; this process carries on", zap.Error(err))
				continue
			}
			s.router.Drain(ctx)
			return s.router.Close()
		case <-ctx.Done():
			s.log.Info("stopping")
			if s.pidFile != "" {
				_ = os.Remove(s.pidFile)
			}
			return s.router.Close()
		}
	}
}

func (s *server) ready() error {
	defer daemon.Ready()
	if err := writePID(s.pidFile); err != nil {
		return fmt.Errorf("cannot write pid_file: %w", err)
	}
	s.log.Info("serving", zap.Int("pid", os.Getpid()), zap.String("version", daemon.Version()))
	return nil
}

// writePID replaces the file in one step, so that it never names nobody.
func writePID(path string) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return disk.Supplant(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644)
}

func (s *server) reload() {
	cfg, err := s.router.ReloadFiles()
	if err != nil {
		s.log.Error("reload failed; the old configuration is still serving", zap.Error(err))
		return
	}
	s.log.Info("reloaded", zap.Int("routes", len(cfg.Routes)), zap.Int("included_files", len(cfg.IncludedFiles())))
}

// upgrade runs the command line that this process was given, so a binary or a
// symbolic link that has been replaced since is picked up.
func (s *server) upgrade(ctx context.Context) error {
	if os.Getpid() == 1 {
		return errors.New("the edge is process 1, whose exit would end its container; run it under a supervisor that outlives it")
	}
	next := exec.CommandContext(context.WithoutCancel(ctx), os.Args[0], os.Args[1:]...)
	next.Stdout, next.Stderr = os.Stdout, os.Stderr
	s.log.Info("upgrading", zap.String("binary", next.Path))
	return s.router.Upgrade(ctx, next)
}
