// Package localuser decides which of this machine's users may connect to a TCP port. It asks the kernel who owns the
// other end of a connection, which only Linux tells.
//
//	if err := (localuser.Allowed{UIDs: []int{998}}).Check(conn); err != nil {
//		conn.Close()
//	}
package localuser

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
)

// Allowed is a set of users. Root and this process's user are always in it.
type Allowed struct {
	Everyone bool
	UIDs     []int
}

var errNoSocket = errors.New("the kernel lists no open socket at its other end")

// Check refuses an accepted connection from a local user who is not allowed, or who cannot be told. A connection from
// another machine has no local user, and passes: listening where it can arrive is a choice of its own. If the peer has
// closed its socket already, the error is [net.ErrClosed].
func (a Allowed) Check(conn net.Conn) error {
	if a.Everyone || !canTellOwners {
		return nil
	}
	local, peer := addrPort(conn.LocalAddr()), addrPort(conn.RemoteAddr())
	uid, err := socketOwner(peer, local)
	switch {
	case errors.Is(err, errNoSocket) && isRemote(peer.Addr()):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell which user connected from %s: %w", peer, err)
	case uid == 0, uid == os.Geteuid(), slices.Contains(a.UIDs, uid):
		return nil
	}
	return fmt.Errorf("the user with uid %d is not allowed", uid)
}

func addrPort(addr net.Addr) netip.AddrPort {
	both := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

// isRemote reports whether ip is surely none of this machine's.
func isRemote(ip netip.Addr) bool {
	if ip.IsLoopback() {
		return false
	}
	own, err := net.InterfaceAddrs()
	return err == nil && !slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err != nil || prefix.Addr() == ip.WithZone("")
	})
}
