//go:build !linux && !darwin

package mux

import "net"

// LimitUnsent does nothing on this system, which has no TCP_NOTSENT_LOWAT.
func LimitUnsent(net.Conn) {}
