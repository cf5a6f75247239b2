package dial

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"
)

// boundRetransmits covers what keep-alive does not: with data in flight, Linux
// sends no probes and would retransmit for a quarter of an hour.
func boundRetransmits(_, _ string, c syscall.RawConn) error {
	var err error
	control := c.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
	})
	return cmp.Or(control, err)
}
