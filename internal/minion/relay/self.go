package relay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"strait/internal/minion/dial"
)

var errSelf = errors.New("the relay would dial itself; its file must name the real master, and only the stock minion's file the relay")

// Check refuses a relay with no master, or one that leads back to itself.
// Names other than localhost are checked later, each time they are resolved.
func (cfg Config) Check() error {
	if len(cfg.Masters) == 0 {
		return errors.New("the relay has no master")
	}
	if cfg.Dial.Tunnel != nil {
		return nil // a master's address is never dialled
	}
	for _, m := range cfg.Masters {
		for _, stream := range []dial.Stream{dial.Request, dial.Publish} {
			addr, _ := m.Endpoint(stream)
			if p := cfg.Dial.Proxy; p.Carries(addr) && !literal(p.Addr()).Addr().IsLoopback() {
				continue
			}
			if reaches(literal(addr), literal(cfg.Listen)) || reaches(literal(addr), literal(cfg.PublishListen)) {
				return fmt.Errorf("master %s: %w", addr, errSelf)
			}
		}
	}
	return nil
}

// literal returns the address of a host:port that needs no DNS, or else the zero value.
func literal(addr string) netip.AddrPort {
	host, port, _ := net.SplitHostPort(addr)
	if host == "" {
		host = "::"
	} else if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	parsed, _ := netip.ParseAddrPort(net.JoinHostPort(host, port))
	return parsed
}

// reaches reports whether a connection to one address arrives at a listener on the other.
func reaches(to, listener netip.AddrPort) bool {
	if !to.IsValid() || to.Port() != listener.Port() {
		return false
	}
	ip, bound := to.Addr().Unmap(), listener.Addr().Unmap()
	if !bound.IsUnspecified() {
		return ip == bound || ip.IsUnspecified() && bound.IsLoopback()
	}
	own, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == ip
	})
}
