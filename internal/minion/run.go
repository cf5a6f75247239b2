package minion

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/disk"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/minion/relay"
)

// NewAgent returns the agent that cfg describes, after warning of the keys that it does not use.
func NewAgent(cfg *Config, log *zap.Logger) (*agent.Agent, error) {
	if err := cfg.file.checkModuleLimits(); err != nil {
		return nil, err
	}
	cfg.warn(log, cfg.agentKeys)
	return agent.New(cfg.Agent, log)
}

func (c *Config) warn(log *zap.Logger, known []string) {
	if unused := c.unusedBut(known); unused != "" {
		log.Warn(c.file.path + ": " + unused)
	}
}

// Serve runs the agent of the file at path until ctx ends. SIGHUP reloads the file.
func Serve(ctx context.Context, path string, log *zap.Logger) error {
	cfg, err := Load(path)
	if err != nil {
		return err
	}
	a, err := NewAgent(cfg, log)
	if err != nil {
		return err
	}
	if err := cfg.keepID(); err != nil {
		return err
	}
	daemon.OnHangup(ctx, func() {
		next, err := Load(path)
		if err == nil {
			err = next.file.checkModuleLimits()
		}
		if err == nil {
			next.warn(log, next.agentKeys)
			err = a.Reload(ctx, next.Agent)
		}
		logReload(log, err)
	})
	daemon.Ready()
	return a.Serve(ctx)
}

func (c *Config) keepID() error {
	if c.file.text("id", "") != "" {
		return nil
	}
	if err := os.MkdirAll(c.Agent.PKIDir, 0o700); err != nil {
		return err
	}
	if err := disk.Create(filepath.Join(c.Agent.PKIDir, idFile), []byte(c.Agent.ID), 0o644); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func logReload(log *zap.Logger, err error) {
	if err != nil {
		log.Error("reload failed; the old configuration keeps serving", zap.Error(err))
	} else {
		log.Info("reloaded")
	}
}

// Relay runs the relay of the file at path until ctx ends. SIGHUP reloads the
// file; if it has changed, the stock minion is made to reconnect.
func Relay(ctx context.Context, path string, log *zap.Logger) error {
	cfg, err := loadRelay(path, log)
	if err != nil {
		return err
	}
	hangups := make(chan struct{}, 1)
	daemon.OnHangup(ctx, func() {
		select {
		case hangups <- struct{}{}:
		default:
		}
	})
	stop, err := startRelay(ctx, cfg, nil, log)
	if err != nil {
		return err
	}
	daemon.Ready()
	for {
		select {
		case <-ctx.Done():
			if n := stop().Unanswered(); n > 0 {
				log.Warn("stopping drops unanswered requests, which may be returns; a reload keeps them", zap.Int("requests", n))
			}
			return nil
		case <-hangups:
		}
		next, err := loadRelay(path, log)
		if err == nil && !reflect.DeepEqual(next, cfg) {
			old := stop() // first, since the new one may want the same ports
			if stop, err = startRelay(ctx, next, old, log); err == nil {
				cfg = next
			} else if stop, _ = startRelay(ctx, cfg, old, log); stop == nil {
				return err
			}
		}
		logReload(log, err)
	}
}

func loadRelay(path string, log *zap.Logger) (relay.Config, error) {
	cfg, err := Load(path)
	if err != nil {
		return relay.Config{}, err
	}
	cfg.warn(log, cfg.relayKeys)
	return cfg.Relay, cfg.checkRelay()
}

// startRelay returns a function that ends the relay and waits for it. The old relay is the one before a reload, or nil.
func startRelay(ctx context.Context, cfg relay.Config, old *relay.Relay, log *zap.Logger) (stop func() *relay.Relay, err error) {
	r, err := relay.Listen(cfg, log)
	if err != nil {
		return nil, err
	}
	if old != nil {
		r.Succeed(old)
	}
	if !r.Addr(dial.Request).Addr().IsLoopback() || !r.Addr(dial.Publish).Addr().IsLoopback() {
		log.Warn("the relay listens beyond loopback: whoever reaches it uses its proxy password and client certificate")
	}
	if r.Addr(dial.Publish).Port() == saltRequestPort {
		log.Warn("a stock minion ignores publish_port: 4506; give relay_publish_listen another port")
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.Serve(ctx)
	}()
	return func() *relay.Relay {
		cancel()
		<-done
		return r
	}, nil
}
