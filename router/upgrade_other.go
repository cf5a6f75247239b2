//go:build !linux

package router

import (
	"context"
	"errors"
	"os/exec"

	"go.uber.org/zap"
)

// Upgrade needs Linux.
func (r *Router) Upgrade(context.Context, *exec.Cmd) error {
	return errors.New("streams can be handed to a new process only on Linux")
}

// Resume is [Start], and then ready: only on Linux is there anything to resume.
func Resume(cfg *Config, log *zap.Logger, ready func() error) (*Router, error) {
	return startReady(cfg, log, ready)
}
