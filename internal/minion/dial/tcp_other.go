//go:build !linux

package dial

import "syscall"

// boundRetransmits leaves the system's own limit in place.
func boundRetransmits(_, _ string, _ syscall.RawConn) error { return nil }
