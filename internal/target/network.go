package target

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// parseNetwork reads an address or a network as Python's ipaddress does, which takes masks too.
func parseNetwork(text string) (netip.Prefix, error) {
	host, mask, hasMask := strings.Cut(text, "/")
	addr, err := netip.ParseAddr(host)
	bits := addr.BitLen()
	if hasMask {
		bits = maskBits(mask, addr.Is4())
	}
	network := netip.PrefixFrom(addr, bits)
	switch {
	case err != nil || !network.IsValid():
		return network, mistakef("%.60q is neither an IP address nor a network such as 10.0.0.0/8", text)
	case network != network.Masked():
		return network, mistakef("the network %q has host bits set; write %s", text, network.Masked())
	}
	return network, nil
}

// maskBits returns the prefix length that 8, 255.0.0.0 or 0.255.255.255 stands for, or -1.
func maskBits(mask string, is4 bool) int {
	if bits, err := strconv.ParseUint(mask, 10, 8); err == nil {
		return int(bits)
	}
	if addr, err := netip.ParseAddr(mask); err == nil && addr.Is4() && is4 {
		b := addr.As4()
		for _, m := range []net.IPMask{b[:], {^b[0], ^b[1], ^b[2], ^b[3]}} {
			if ones, size := m.Size(); size != 0 {
				return ones
			}
		}
	}
	return -1
}

// grainFor returns the grain that has a minion's addresses of a network's kind.
func grainFor(network netip.Prefix) string {
	if network.Addr().Is4() {
		return "ipv4"
	}
	return "ipv6"
}

// inNetwork reports whether the ipv4 or ipv6 grain holds an address in network.
func (e *evaluation) inNetwork(network netip.Prefix) (bool, error) {
	key := grainFor(network)
	addresses := e.Grains.List(key)
	if addresses == nil {
		addresses = []any{e.Grains.Get(key)}
	}
	for _, item := range addresses {
		text, _ := item.(string)
		if err := e.spend(int64(len(text))); err != nil {
			return false, err
		}
		if addr, err := netip.ParseAddr(text); err == nil && network.Contains(addr.WithZone("")) {
			return true, nil
		}
	}
	return false, nil
}
