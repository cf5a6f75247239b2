package pure

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"strait/internal/jinja/py"
)

var networkFilters = []*py.Func{
	py.NewFunc("is_ip(ip_addr, options=None)", func(t *py.Thread, a py.Args) any { return checked(t, a.At(0), 0, a.At(1)) != nil }),
	py.NewFunc("is_ipv4(ip_addr, options=None)", func(t *py.Thread, a py.Args) any { return checked(t, a.At(0), 4, a.At(1)) != nil }),
	py.NewFunc("is_ipv6(ip_addr, options=None)", func(t *py.Thread, a py.Args) any { return checked(t, a.At(0), 6, a.At(1)) != nil }),
	py.NewFunc("ipaddr(value, options=None)", func(t *py.Thread, a py.Args) any { return addresses(t, a.At(0), 0, a.At(1)) }),
	py.NewFunc("ipv4(value, options=None)", func(t *py.Thread, a py.Args) any { return addresses(t, a.At(0), 4, a.At(1)) }),
	py.NewFunc("ipv6(value, options=None)", func(t *py.Thread, a py.Args) any { return addresses(t, a.At(0), 6, a.At(1)) }),
	perAddress("ip_host", func(_ *py.Thread, a address) any { return address{a.Addr, a.length()}.String() }),
	perAddress("network_size", func(t *py.Thread, a address) any { return t.Binary("**", int64(2), int64(a.BitLen()-a.length())) }),
	perAddress("network_hosts", hosts),
	py.NewFunc("ipwrap(data)", func(t *py.Thread, a py.Args) any {
		wrap := func(v any) any {
			if checked(t, v, 6, nil) == nil {
				return v
			}
			return "[" + host(t, v).String() + "]"
		}
		if isSequence(a.At(0)) {
			return mapped(t, a.At(0), wrap)
		}
		return wrap(a.At(0))
	}),
	py.NewFunc("filter_by_networks(values, networks)", filterByNetworks),
	py.NewFunc("mac_str_to_bytes(mac_str)", func(_ *py.Thread, a py.Args) any {
		text := a.Str(0)
		if len(text) == 17 {
			text = strings.ReplaceAll(text, text[2:3], "")
		}
		if len(text) != 12 {
			a.Refuse(0, "a MAC address")
		}
		return py.Bytes(py.Must(hex.DecodeString(text)))
	}),
}

var networkFunctions = []*py.Func{
	py.NewFunc("network.ip_in_subnet(ip_addr, cidr)", func(t *py.Thread, a py.Args) any {
		cidr, ok := parseAddress(a.At(1))
		network, exact := cidr.exactNetwork()
		list := a.At(0)
		if !isSequence(list) {
			list = py.Tuple{list}
		}
		return ok && exact && slices.ContainsFunc(t.Items(list), func(v any) bool { return network.Contains(host(t, v).WithZone("")) })
	}),
	py.NewFunc("network.calc_net(ip_addr, netmask=None)", func(t *py.Thread, a py.Args) any {
		v := a.At(0)
		if a.At(1) != nil {
			v = t.Str(v) + "/" + t.Str(a.At(1))
		}
		network := mustAddress(t, v).network()
		return address{network.Addr(), network.Bits()}.String()
	}),
	py.NewFunc("network.convert_cidr(cidr)", func(t *py.Thread, a py.Args) any {
		cidr := mustAddress(t, a.At(0))
		return t.NewDict("network", address{cidr.network().Addr(), -1}.String(),
			"netmask", cidr.withHostBits(true).String(), "broadcast", cidr.withHostBits(false).String())
	}),
	py.NewFunc("network.is_private(ip_addr)", func(t *py.Thread, a py.Args) any { return host(t, a.At(0)).is("private") }),
	py.NewFunc("network.is_loopback(ip_addr)", func(t *py.Thread, a py.Args) any { return host(t, a.At(0)).is("loopback") }),
	py.NewFunc("network.reverse_ip(ip_addr)", func(t *py.Thread, a py.Args) any {
		addr := host(t, a.At(0))
		labels, zone := strings.Split(hex.EncodeToString(addr.AsSlice()), ""), ".ip6.arpa"
		if addr.Is4() {
			labels, zone = strings.Split(addr.String(), "."), ".in-addr.arpa"
		}
		slices.Reverse(labels)
		return strings.Join(labels, ".") + zone
	}),
}

// checked returns v in its usual spelling if it is an address of the given version (0 for either) and of all the
// classes that options lists, and otherwise nil.
func checked(t *py.Thread, v any, version int, options any) any {
	t.Step(4)
	a, ok := parseAddress(v)
	if !ok || version == 4 && !a.Is4() || version == 6 && !a.Is6() {
		return nil
	}
	if t.Truth(options) {
		for class := range strings.SplitSeq(scanned(t, Data(options)), ",") {
			if !a.is(strings.TrimSpace(class)) {
				return nil
			}
		}
	}
	return paid(t, a.String())
}

// addresses is checked for a string. Of a list it keeps those that pass, IPv4 first.
func addresses(t *py.Thread, v any, version int, options any) any {
	if _, ok := py.AsString(v); ok {
		return checked(t, v, version, options)
	}
	if _, isGenerator := v.(*py.Iterator); !isSequence(v) && !isGenerator {
		return nil
	}
	if version == 0 {
		return t.Binary("+", addresses(t, v, 4, options), addresses(t, v, 6, options))
	}
	return filtered(t, mapped(t, v, func(item any) any { return checked(t, item, version, options) }), t.Truth)
}

// perAddress returns a filter that applies f to an address or to each of a list, and gives None if there is none.
func perAddress(name string, f func(*py.Thread, address) any) *py.Func {
	return py.NewFunc(name+"(value, options=None, version=None)", func(t *py.Thread, a py.Args) any {
		version := 0
		if t.Truth(a.At(2)) {
			if version, _ = strconv.Atoi(t.Repr(a.At(2))); version != 4 && version != 6 {
				return nil
			}
		}
		found := addresses(t, a.At(0), version, a.At(1))
		apply := func(v any) any { return f(t, mustAddress(t, v)) }
		switch {
		case !t.Truth(found):
			return nil
		case isSequence(found):
			return mapped(t, found, apply)
		}
		return apply(found)
	})
}

// hosts leaves out a network's first address, and the last of an IPv4 one, unless it has only one or two.
func hosts(t *py.Thread, a address) any {
	network, small := a.network(), a.BitLen()-a.length() < 2
	first, last := network.Addr(), a.withHostBits(false).Addr
	if !small {
		if first = first.Next(); a.Is4() {
			last = last.Prev()
		}
	}
	var list []any
	for addr := first; addr.IsValid() && !last.Less(addr); addr = addr.Next() {
		list = t.Append(list, paid(t, address{addr, -1}.String()))
	}
	return py.NewList(list...)
}

func filterByNetworks(t *py.Thread, a py.Args) any {
	if a.At(1) == nil {
		return a.At(0)
	}
	var within []netip.Prefix
	for v := range t.Each(a.At(1)) {
		t.Alloc(32)
		network, exact := mustAddress(t, v).exactNetwork()
		if !exact {
			py.Raise("filter_by_networks: %s has host bits set", t.Repr(v))
		}
		within = append(within, network)
	}
	keep := func(list any) any {
		var kept []any
		for v := range t.Each(list) {
			for _, network := range within {
				if t.Step(4); network.Contains(host(t, v).WithZone("")) {
					kept = t.Append(kept, v)
				}
			}
		}
		return py.NewList(kept...)
	}
	interfaces, ok := a.At(0).(*py.Dict)
	if !ok {
		return keep(a.At(0))
	}
	result := t.NewDict()
	for name, list := range interfaces.All(t) {
		result.Set(t, name, keep(list))
	}
	return result
}
