// Package egress limits where a tenant's own choices may make the master connect.
//
//	list, err := egress.Parse("vault.acme.example:8200", "*.github.com:443", "10.1.0.0/16:5432")
//	client := &http.Client{Transport: &http.Transport{DialContext: list.DialContext}}
//
// The check is on the address that is dialled, so neither a redirect nor a name's owner can lead anywhere else.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrRefused is wrapped by the error for a connection that a list does not allow.
var ErrRefused = errors.New("egress does not allow it")

const dialTimeout = 30 * time.Second

// A Rule allows one TCP port at a name, at the names under a domain, or at a range of addresses.
//
// Whoever owns a name chooses its addresses. So a name never leads to this machine's loopback or to a link-local
// address, and the names under a domain, which anyone may be able to get, lead only to public addresses.
type Rule struct {
	name      string // ".github.com" for *.github.com
	addresses []netip.Prefix
	port      uint16
	public    bool // it allows every port at every public address, and has no other field
}

// A List allows what any of its rules does. The empty list allows nothing.
type List []Rule

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

// Parse reads rules as [Rule.UnmarshalText] does.
func Parse(rules ...string) (List, error) {
	list := make(List, len(rules))
	for i, text := range rules {
		if err := list[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// OrPublic returns l or, if that is empty, a list that allows every public address. It is for dialling alone.
func (l List) OrPublic() List {
	if len(l) == 0 {
		return List{{public: true}}
	}
	return l
}

// UnmarshalText reads NAME:PORT, *.DOMAIN:PORT, ADDRESS:PORT or NETWORK/BITS:PORT. IPv6 goes in brackets.
func (r *Rule) UnmarshalText(text []byte) error {
	host, portText, errSplit := net.SplitHostPort(string(text))
	port, errPort := strconv.ParseUint(portText, 10, 16)
	if errSplit != nil || errPort != nil || port == 0 {
		return fmt.Errorf("%q is not a host and a port, such as \"vault.example.com:8200\"", text)
	}
	*r, host = Rule{port: uint16(port)}, canonical(host)
	address, errAddress := netip.ParseAddr(host)
	network, errNetwork := netip.ParsePrefix(host)
	switch {
	case errAddress == nil && address.Zone() == "":
		r.addresses = []netip.Prefix{netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())}
	case errNetwork == nil:
		r.addresses = []netip.Prefix{network.Masked()}
	case host == "localhost":
		r.addresses = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128")}
	case hostName.MatchString(host):
		r.name = strings.TrimPrefix(host, "*")
	default:
		return fmt.Errorf("%q is not a host name, *.domain, address or network", host)
	}
	return nil
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (r Rule) isDomain() bool { return strings.HasPrefix(r.name, ".") }

func (r Rule) hasName(name string) bool {
	return r.name != "" && (name == r.name || r.isDomain() && strings.HasSuffix(name, r.name))
}

func (r Rule) hasAddress(address netip.Addr) bool {
	return slices.ContainsFunc(r.addresses, func(network netip.Prefix) bool { return network.Contains(address) })
}

// Allows reports whether a connection may be made to an address, which was found under the name host.
func (l List) Allows(host string, to netip.AddrPort) bool {
	name, address := canonical(host), to.Addr().Unmap()
	return slices.ContainsFunc(l, func(r Rule) bool {
		switch {
		case r.public:
			return isPublic(address)
		case r.port != to.Port():
			return false
		case !r.hasName(name):
			return r.hasAddress(address)
		case r.isDomain():
			return isPublic(address)
		}
		return address.IsGlobalUnicast()
	})
}

// MayAllow reports whether Allows could hold for a name or an address, whatever a lookup would give.
func (l List) MayAllow(host string, port uint16) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return l.Allows(host, netip.AddrPortFrom(address, port))
	} else if canonical(host) == "localhost" {
		return l.MayAllow("127.0.0.1", port) || l.MayAllow("::1", port)
	}
	return slices.ContainsFunc(l, func(r Rule) bool {
		return r.public || r.port == port && (r.name == "" || r.hasName(canonical(host)))
	})
}

// notPublic is what IANA reserves beyond the private networks, and the ranges of IPv6 that carry an address of IPv4.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"),
}

func isPublic(address netip.Addr) bool {
	reserved := Rule{addresses: notPublic}
	return address.IsGlobalUnicast() && !address.IsPrivate() && !reserved.hasAddress(address)
}

// Reaches reports whether a name is allowed at some port, by itself or by an address that it has. A name that no rule
// could allow is not looked up.
func (l List) Reaches(ctx context.Context, name string) bool {
	if slices.ContainsFunc(l, func(r Rule) bool { return r.hasName(canonical(name)) }) {
		return true
	}
	listed := Rule{addresses: l.Networks()}
	if len(listed.addresses) == 0 {
		return false
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // a name that is not found reaches nothing
	return slices.ContainsFunc(addresses, func(address netip.Addr) bool { return listed.hasAddress(address.Unmap()) })
}

// DialContext is [net.Dialer.DialContext] for the TCP connections that the list allows.
func (l List) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	mayAllow := func(r Rule) bool { return r.name == "" || r.hasName(canonical(host)) }
	if !strings.HasPrefix(network, "tcp") || !slices.ContainsFunc(l, mayAllow) {
		return nil, fmt.Errorf("dial %s %s: %w", network, address, ErrRefused)
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, dialled string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(dialled); err != nil || !l.Allows(host, to) {
			return ErrRefused
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

// Ports returns the ports that the rules name, sorted.
func (l List) Ports() (ports []uint16) {
	for _, r := range l {
		ports = append(ports, r.port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Networks returns the addresses that the rules name.
func (l List) Networks() (networks []netip.Prefix) {
	for _, r := range l {
		networks = append(networks, r.addresses...)
	}
	return networks
}
