package master

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSocketsAreProbedRarelyAndAreNotMultipath(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 3).subscribe()
	raw := must(r.acme().awake.Load().seats.allStreams()[0].conn.raw.(*net.TCPConn).SyscallConn())
	for name, c := range map[string]struct{ level, option, want int }{
		"keep-alive":     {unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
		"first probe":    {unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 300},
		"unacknowledged": {unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 90_000},
		"protocol":       {unix.SOL_SOCKET, unix.SO_PROTOCOL, unix.IPPROTO_TCP},
	} {
		check(t, raw.Control(func(fd uintptr) {
			if got, err := unix.GetsockoptInt(int(fd), c.level, c.option); got != c.want {
				t.Errorf("%s is %d (%v), want %d", name, got, err, c.want)
			}
		}))
	}
}
