package parking

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A poller is an epoll instance. Go's own poller waits on it, so it needs no thread, and closing it ends the wait.
type poller struct {
	file *os.File
	raw  syscall.RawConn
}

func openPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // which is how NewFile knows to poll it; this cannot fail on an open descriptor
	p := &poller{file: os.NewFile(uintptr(fd), "epoll")}
	p.raw, err = p.file.SyscallConn()
	return p, err
}

func (p *poller) close() { _ = p.file.Close() }

func (p *poller) watchOnce(conn syscall.Conn, id uint64, known bool) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	op := unix.EPOLL_CTL_ADD
	if known {
		op = unix.EPOLL_CTL_MOD
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: int32(id), Pad: int32(id >> 32)}
	var errConn, errWatch error
	err = p.raw.Control(func(epoll uintptr) {
		errConn = raw.Control(func(fd uintptr) { errWatch = unix.EpollCtl(int(epoll), op, int(fd), &event) })
	})
	return errors.Join(err, errConn, errWatch)
}

// run calls ready with the id of each connection that becomes so, until the poller is closed.
func (p *poller) run(ready func(id uint64)) {
	events := make([]unix.EpollEvent, 128)
	_ = p.raw.Read(func(epoll uintptr) (done bool) {
		for {
			n, err := unix.EpollWait(int(epoll), events, 0)
			for _, event := range events[:max(n, 0)] {
				ready(uint64(uint32(event.Fd)) | uint64(event.Pad)<<32)
			}
			if n < len(events) && !errors.Is(err, unix.EINTR) {
				return false
			}
		}
	})
}
