package gateway

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxUnacknowledged is how long a heartbeat may go unacknowledged before its stream counts as dead. Linux would keep
// trying for a quarter of an hour.
const maxUnacknowledged = 90 * time.Second

// limitUnacknowledged sets that on a listener, whose connections inherit it.
func limitUnacknowledged(_, _ string, raw syscall.RawConn) (err error) {
	failed := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(maxUnacknowledged.Milliseconds()))
	})
	return errors.Join(failed, err)
}

// descriptorsForConnections leaves some for the store, the trees and operators.
func descriptorsForConnections() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it fails only for a bad resource or pointer
	all := int(min(limit.Cur, 1<<30))
	return all - min(all/4, 512)
}

// hungUp reports whether either end has closed a connection, even if what the peer sent before is still unread.
func hungUp(conn net.Conn) bool {
	raw, err := conn.(syscall.Conn).SyscallConn()
	polled := []unix.PollFd{{Events: unix.POLLRDHUP}}
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			polled[0].Fd = int32(fd)
			_, _ = unix.Poll(polled, 0) // a failure reports nothing, and the work is done
		})
	}
	return err != nil || polled[0].Revents != 0
}
