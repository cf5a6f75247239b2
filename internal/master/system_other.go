//go:build !linux

package master

import "syscall"

func limitUnacknowledged(string, string, syscall.RawConn) error { return nil }

func descriptorsForConnections() int { return 10_000 }
