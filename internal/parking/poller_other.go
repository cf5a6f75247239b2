//go:build !linux

package parking

import (
	"errors"
	"syscall"
)

type poller struct{}

func openPoller() (*poller, error) { return &poller{}, nil }

func (*poller) close() {}

func (*poller) watchOnce(syscall.Conn, uint64, bool) error { return errors.ErrUnsupported }

func (*poller) run(func(uint64)) {}
