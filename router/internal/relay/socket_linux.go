package relay

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Every socket here is non-blocking, so the calls that each stream makes go
// past Go's scheduler, and past the wrappers that would allocate an address.

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func receive(fd int32, b []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0))
}

func send(fd int32, b []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0))
}

func splice(from, to int32, n int) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(n), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK))
}

// shutdown sends a FIN. If the socket is dead, epoll says so.
func shutdown(fd int32) { _, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0) }

func closeFD(fd int32) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func setOption(fd int32, level, name uintptr, value int32) error {
	_, err := result(unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), level, name, uintptr(unsafe.Pointer(&value)), 4, 0))
	return os.NewSyscallError("setsockopt", err)
}

func (l *loop) control(op int, fd, serial int32, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: fd, Pad: serial}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(l.epoll), op, int(fd), &event))
}

// socketError returns and clears the error that epoll has reported.
func socketError(fd int32) error {
	errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return err
}

func noDelay(fd int32) error { return setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) }

func keepAlive(fd int32, t *Timeouts) error {
	probes := t.keepAlive()
	return errors.Join(
		setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int32(probes.Idle/time.Second)),
		setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int32(probes.Interval/time.Second)),
		setOption(fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, int32(probes.Count)),
		setOption(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
	)
}

func accept(listener int32) (fd int32, peer netip.AddrPort, err error) {
	var addr sockaddr
	size := uint32(len(addr))
	n, err := result(unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&addr)), uintptr(unsafe.Pointer(&size)),
		unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
	if err != nil {
		return noSocket, peer, err
	}
	return int32(n), addr.get(), nil
}

func localAddress(fd int32) netip.AddrPort {
	var addr sockaddr
	_ = addr.ask(unix.SYS_GETSOCKNAME, fd) // cannot fail on an open socket
	return addr.get()
}

func isConnected(fd int32) bool { return new(sockaddr).ask(unix.SYS_GETPEERNAME, fd) == nil }

// connect returns a socket that has begun to connect. If the caller will speak
// first, the handshake's last ACK waits to ride on that, which saves a packet.
func connect(target Target, speak bool) (int32, error) {
	var addr sockaddr
	family := addr.set(target.Addr)
	n, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return noSocket, os.NewSyscallError("socket", err)
	}
	fd := int32(n)
	if err = noDelay(fd); err == nil && speak {
		err = setOption(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
	}
	if err == nil && target.Source.IsValid() {
		err = bind(fd, target.Source)
	}
	if err == nil {
		if err = addr.call(unix.SYS_CONNECT, fd); err == nil || errors.Is(err, unix.EINPROGRESS) {
			return fd, nil
		}
		err = os.NewSyscallError("connect", err)
	}
	closeFD(fd)
	return noSocket, err
}

func bind(fd int32, source netip.Addr) error {
	if err := deferPort(fd); err != nil {
		return err
	}
	var addr sockaddr
	addr.set(netip.AddrPortFrom(source, 0))
	return os.NewSyscallError("bind", addr.call(unix.SYS_BIND, fd))
}

// deferPort leaves the choice of a source port to connect, which may use the
// same port for different backends. Bind would give each port out only once.
func deferPort(fd int32) error {
	return setOption(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
}

func sharePorts(_, _ string, conn syscall.RawConn) (err error) {
	controlErr := conn.Control(func(fd uintptr) { err = deferPort(int32(fd)) })
	return errors.Join(controlErr, err)
}

// duplicate returns a descriptor for l that Go's poller knows nothing of.
func duplicate(l *net.TCPListener) (int32, error) {
	raw, err := l.SyscallConn()
	if err != nil {
		return noSocket, err
	}
	var fd int
	controlErr := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	return int32(fd), errors.Join(controlErr, os.NewSyscallError("fcntl", err))
}

// A sockaddr is the kernel's sockaddr_in, family(2) port(2) address(4), or its
// sockaddr_in6, family(2) port(2) flow(4) address(16) scope(4).
type sockaddr [unix.SizeofSockaddrInet6]byte

func (a *sockaddr) get() netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(a[4:]))
	if binary.NativeEndian.Uint16(a[:]) == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:]))
}

func (a *sockaddr) set(to netip.AddrPort) (family int) {
	binary.BigEndian.PutUint16(a[2:], to.Port())
	if ip := to.Addr(); ip.Is4() {
		family = unix.AF_INET
		*(*[4]byte)(a[4:]) = ip.As4()
	} else {
		family = unix.AF_INET6
		*(*[16]byte)(a[8:]) = ip.As16()
		binary.NativeEndian.PutUint32(a[24:], scope(ip.Zone()))
	}
	binary.NativeEndian.PutUint16(a[:], uint16(family))
	return family
}

func (a *sockaddr) call(trap uintptr, fd int32) error {
	_, err := result(unix.RawSyscall(trap, uintptr(fd), uintptr(unsafe.Pointer(a)), uintptr(len(a))))
	return err
}

// ask fills a by getsockname or getpeername.
func (a *sockaddr) ask(trap uintptr, fd int32) error {
	size := uint32(len(a))
	_, err := result(unix.RawSyscall(trap, uintptr(fd), uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(&size))))
	return err
}

// scope returns the number of the interface that a link-local address names.
func scope(zone string) uint32 {
	if zone == "" {
		return 0
	}
	if device, err := net.InterfaceByName(zone); err == nil {
		return uint32(device.Index)
	}
	index, _ := strconv.ParseUint(zone, 10, 32)
	return uint32(index)
}
