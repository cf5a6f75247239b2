//go:build !linux

package relay

import (
	"context"
	"net"
	"syscall"

	"strait/internal/parking"
)

// New returns the best engine for this system.
func New(o Options) (Engine, error) { return NewPlain(o) }

func dialParker(ctx context.Context, target Target, t *Timeouts, _ *parking.Lot) (net.Conn, error) {
	return Dial(ctx, target, t)
}

// Only Linux can put off the choice of a source port until connect.
var sharePorts func(network, address string, conn syscall.RawConn) error
