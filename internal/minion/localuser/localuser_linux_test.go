package localuser

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
)

// connect returns both ends of a connection.
func connect(t *testing.T, listen, host string) (client, accepted net.Conn) {
	t.Helper()
	ln, err := net.Listen("tcp", listen)
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	_, port, _ := net.SplitHostPort(ln.Addr().String())
	if client, err = net.Dial("tcp", net.JoinHostPort(host, port)); err != nil {
		t.Fatal(err)
	}
	if accepted, err = ln.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); accepted.Close() })
	return client, accepted
}

func TestOnlyAnOpenSocketHasAnOwner(t *testing.T) {
	for listen, host := range map[string]string{"127.0.0.1:0": "127.0.0.1", "127.0.0.9:0": "127.0.0.9", "[::1]:0": "::1"} {
		client, accepted := connect(t, listen, host)
		if uid, err := socketOwner(addrPort(client.LocalAddr()), addrPort(client.RemoteAddr())); err != nil || uid != os.Geteuid() {
			t.Errorf("%s: uid %d, %v", listen, uid, err)
		}
		if err := (Allowed{}).Check(accepted); err != nil {
			t.Errorf("%s: %v", listen, err)
		}
		client.Close()
		if err := (Allowed{}).Check(accepted); !errors.Is(err, net.ErrClosed) {
			t.Errorf("%s: a closed socket, which the kernel lists as root's, gives %v", listen, err)
		}
		if err := (Allowed{Everyone: true}).Check(accepted); err != nil {
			t.Errorf("%s: %v", listen, err)
		}
	}
}

// claimed is a connection that has only addresses.
type claimed struct {
	net.Conn
	peer netip.AddrPort
}

func (c claimed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }
func (c claimed) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func TestPeersWithoutASocket(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	if (Allowed{}).Check(claimed{peer: addrPort(ln.Addr())}) == nil {
		t.Error("a listener on the peer's port was taken for the peer")
	}
	if err := (Allowed{}).Check(claimed{peer: netip.MustParseAddrPort("203.0.113.77:40000")}); err != nil {
		t.Errorf("another machine: %v", err)
	}
}
