//go:build !linux

package gateway

import (
	"net"
	"syscall"
)

func limitUnacknowledged(string, string, syscall.RawConn) error { return nil }

func descriptorsForConnections() int { return 10_000 }

func hungUp(net.Conn) bool { return false }
