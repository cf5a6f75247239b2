package gateway

import (
	"net"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"strait/internal/attempts"
	"strait/internal/tenant"
)

func TestSocketsAreProbedRarelyAndAreNotMultipath(t *testing.T) {
	check := func(t *testing.T, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const key = "127.0.0.1:0"
	g := &Gateway{listeners: map[string]*listener{}}
	g.SetRegistry(tenant.NewRegistry(tenant.Options{Node: &attempts.Node{Context: t.Context()}, Log: zap.NewNop()}), nil)
	check(t, g.Open(key))
	defer g.Serve(nil)
	client, err := net.Dial("tcp", g.Addr(key).String())
	check(t, err)
	defer client.Close()
	accepted, err := g.listeners[key].Accept()
	check(t, err)
	defer accepted.Close()
	raw, err := accepted.(*net.TCPConn).SyscallConn()
	check(t, err)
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
