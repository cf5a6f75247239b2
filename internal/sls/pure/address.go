package pure

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"strait/internal/jinja/py"
)

// An address is what Python's ip_address or ip_interface gives.
type address struct {
	netip.Addr
	bits int // -1 if no length or mask was given
}

// parseAddress reads a number, or an address with or without a length, a netmask or a host mask.
func parseAddress(v any) (address, bool) {
	n, isNumber := py.Defined(v).(*big.Int)
	if small, ok := py.AsInt(v); ok {
		n, isNumber = big.NewInt(small), true
	}
	if isNumber {
		if n.Sign() < 0 || n.BitLen() > 128 {
			return address{}, false
		}
		size := 16
		if n.BitLen() <= 32 {
			size = 4
		}
		addr, ok := netip.AddrFromSlice(n.FillBytes(make([]byte, size)))
		return address{addr, -1}, ok
	}
	text, _ := py.AsString(v)
	const longest = 256
	if len(text) > longest {
		return address{}, false
	}
	host, mask, hasMask := strings.Cut(text, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil || !hasMask {
		return address{addr, -1}, err == nil
	}
	if length, err := strconv.ParseUint(mask, 10, 8); err == nil {
		return address{addr, int(length)}, int(length) <= addr.BitLen()
	}
	m, err := netip.ParseAddr(mask)
	if err != nil || !m.Is4() || !addr.Is4() {
		return address{}, false
	}
	b := m.As4()
	word := binary.BigEndian.Uint32(b[:])
	for _, word := range []uint32{word, ^word} {
		if ones := bits.OnesCount32(word); ones == bits.LeadingZeros32(^word) {
			return address{addr, ones}, true
		}
	}
	return address{}, false
}

func mustAddress(t *py.Thread, v any) address {
	a, ok := parseAddress(v)
	if !ok {
		py.Raise("%.100s is not an IP address or network", t.Repr(v))
	}
	return a
}

// host returns an address that must have no length.
func host(t *py.Thread, v any) address {
	a := mustAddress(t, v)
	if a.bits >= 0 {
		py.Raise("%s is a network, where an address is needed", a)
	}
	return a
}

// String writes an IPv4 address within an IPv6 one in hex, as Python 3.11 does.
func (a address) String() string {
	text := a.Addr.String()
	if b := a.As16(); a.Is4In6() {
		text = "::ffff:" + strconv.FormatInt(int64(b[12])<<8|int64(b[13]), 16) + ":" + strconv.FormatInt(int64(b[14])<<8|int64(b[15]), 16)
	}
	if a.bits >= 0 {
		text += "/" + strconv.Itoa(a.bits)
	}
	return text
}

func (a address) length() int {
	if a.bits < 0 {
		return a.BitLen()
	}
	return a.bits
}

func (a address) network() netip.Prefix { return netip.PrefixFrom(a.Addr, a.length()).Masked() }

// exactNetwork reports false if the address has bits set beyond its length.
func (a address) exactNetwork() (netip.Prefix, bool) {
	return a.network(), a.network().Addr() == a.WithZone("")
}

// withHostBits returns the network's mask, or its last address.
func (a address) withHostBits(mask bool) address {
	b := a.AsSlice()
	for i := range b {
		hostBits := byte(0xFF) >> min(max(a.length()-8*i, 0), 8)
		if b[i] |= hostBits; mask {
			b[i] = ^hostBits
		}
	}
	addr, _ := netip.AddrFromSlice(b)
	return address{addr, -1}
}

func networks(list string) []netip.Prefix {
	var all []netip.Prefix
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// classes are the ranges behind Python's is_private and its kin.
var classes = map[string][]netip.Prefix{
	"private": networks("0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/29 192.0.0.170/31 192.0.2.0/24 " +
		"192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10"),
	"reserved":    networks("240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5 f800::/6 fe00::/9"),
	"link-local":  networks("169.254.0.0/16 fe80::/10"),
	"loopback":    networks("127.0.0.0/8 ::1/128"),
	"multicast":   networks("224.0.0.0/4 ff00::/8"),
	"site-local":  networks("fec0::/10"),
	"unspecified": networks("0.0.0.0/32 ::/128"),
}

// is reports whether the address is of a class. As in Salt, a class that does not exist holds every address.
func (a address) is(class string) bool {
	addr := a.WithZone("")
	switch class {
	case "global", "public":
		return !a.is("private")
	case "private":
		addr = addr.Unmap()
	case "linklocal", "link_local", "ll":
		class = "link-local"
	case "site_local", "sl":
		class = "site-local"
	case "lo":
		class = "loopback"
	}
	return classes[class] == nil || slices.ContainsFunc(classes[class], func(p netip.Prefix) bool { return p.Contains(addr) })
}
