//go:build linux || darwin

package mux

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent is two of the largest frames. It does not count what is in flight, so it does not slow a long link.
const maxUnsent = 32 << 10

// LimitUnsent keeps the kernel from queueing much on a session's TCP socket. Streams take turns only up to that queue,
// and it can grow to megabytes. On a connection that is no socket, it does nothing.
func LimitUnsent(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	// These fail only on a closed socket, which the next read reports.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}
