//go:build !linux

package pyworker

import (
	"context"
	"errors"
	"net"

	"strait/internal/value"
)

type process struct{ calls net.Conn }

var errNotLinux = errors.New("it runs only on Linux")

func startProcess(context.Context, *worker, string) (*process, error) {
	return nil, errNotLinux
}

func sandboxSettings(*Config) *value.Map    { return nil }
func (*process) serveSandbox(*worker) error { return errNotLinux }
func (*process) accept() (net.Conn, error)  { return nil, errNotLinux }
