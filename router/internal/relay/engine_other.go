//go:build !linux

package relay

import "syscall"

// New returns the best engine for this system.
func New(o Options) (Engine, error) { return NewPlain(o) }

// Only Linux can put off the choice of a source port until connect.
var sharePorts func(network, address string, conn syscall.RawConn) error
