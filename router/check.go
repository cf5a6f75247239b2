package router

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

const (
	maxName = 253 // RFC 1035, without the final dot
	// The bounds of what may be configured: beyond them a number is a slip.
	minHello     = 1 << 10
	maxHello     = 16 << 20
	maxLoops     = 256
	maxKeepAlive = 9 * time.Hour // Linux takes at most 32,767 seconds
)

// foldName returns the form of a server name that is looked up: lower case,
// without a final dot. It reports false for what is not a host name, so nothing
// else reaches a wildcard, a PROXY header or a log.
func foldName(name string) (string, bool) {
	name = strings.TrimSuffix(name, ".")
	last := byte('.')
	for i := range len(name) {
		switch c := name[i]; {
		case c == '.' && last != '.', c == '-', c == '_':
		case '0' <= c && c <= '9', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		default:
			return "", false
		}
		last = name[i]
	}
	return strings.ToLower(name), last != '.' && len(name) <= maxName
}

// parsePattern folds a name or a wildcard from the configuration.
func parsePattern(pattern string) (string, error) {
	host, wild := strings.CutPrefix(pattern, "*.")
	name, ok := foldName(host)
	switch {
	case parseIP(strings.Trim(host, "[].")).IsValid():
		return "", fmt.Errorf("%q is an IP address, which clients never send as a name; use default = true, or give the route a listen", pattern)
	case pattern == "*":
		return "", errors.New(`"*" is not allowed, since an unknown name is always refused; write "*.example.com", or default = true for clients that send no name`)
	case strings.Contains(host, "*"):
		return "", fmt.Errorf(`%q: a wildcard can only be the whole first label, as in "*.example.com"`, pattern)
	case strings.ContainsAny(host, ":/"):
		return "", fmt.Errorf("%q is not a host name; leave out any scheme, port or path", pattern)
	case !ok:
		return "", fmt.Errorf("%q is not a host name: use letters, digits, hyphens and single dots, and xn-- for an international name", pattern)
	case wild:
		return "*." + name, nil
	case name == defaultLabel || name == tunnelLabel:
		return "", fmt.Errorf("the name %q is reserved; write default = true, or a [tunnel] table", pattern)
	}
	return name, nil
}

// parseIP returns the zero address for what is none. It spares a name the cost
// of an error.
func parseIP(host string) netip.Addr {
	if host == "" || host[len(host)-1] > '9' && !strings.Contains(host, ":") {
		return netip.Addr{}
	}
	ip, _ := netip.ParseAddr(host)
	return ip
}

// splitAddress takes host:port apart. The host may be empty, and the port 0.
func splitAddress(address, example string) (string, uint16, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not an address and port, such as %s", address, example)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("the port of %q is not a number up to 65535", address)
	}
	if ip := parseIP(host); ip.Is4() {
		return host, uint16(port), nil // which has only one spelling
	} else if ip.IsValid() {
		return ip.Unmap().String(), uint16(port), nil
	}
	// No top-level domain is a number, so 10.0.1.256 is a slip and not a name.
	if _, ok := foldName(host); host != "" && (!ok || strings.Trim(host, "0123456789.") == "") {
		return "", 0, fmt.Errorf("%q in %q is neither an IP address nor a host name", host, address)
	}
	return strings.ToLower(host), uint16(port), nil
}

func joinAddress(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// overlap reports whether two hosts cannot both listen on one port.
func overlap(a, b string) bool {
	every := func(host string) bool { return host == "" || host == "0.0.0.0" || host == "::" }
	return a == b || every(a) || every(b)
}

type count struct {
	key   string
	value int
}

func checkCounts(where place, counts ...count) error {
	for _, c := range counts {
		if c.value < 0 {
			return where.at(c.key).errorf("%s cannot be negative", c.key)
		}
	}
	return nil
}

func (l *Limits) check(where place) error {
	if l.Allow != nil && len(l.Allow) == 0 {
		return where.at("allow").errorf(`allow is empty; remove it to admit everyone, or write deny = ["0.0.0.0/0", "::/0"] to admit nobody`)
	}
	return checkCounts(where,
		count{"max_streams", l.MaxStreams}, count{"max_streams_per_source", l.MaxStreamsPerSource},
		count{"max_pending", l.MaxPending}, count{"max_pending_per_source", l.MaxPendingPerSource},
		count{"max_rate", l.MaxRate}, count{"max_rate_per_source", l.MaxRatePerSource})
}

// checkNumbers checks the keys at the top of the file that stand alone.
func (c *Config) checkNumbers(top place) error {
	switch {
	case c.MaxHello != 0 && (c.MaxHello < minHello || c.MaxHello > maxHello):
		return top.at("max_hello").errorf("max_hello must be between %v and %v", Size(minHello), Size(maxHello))
	case time.Duration(c.KeepAlive) > maxKeepAlive:
		return top.at("keepalive").errorf("keepalive must be at most %v", Duration(maxKeepAlive))
	case c.Loops > maxLoops:
		return top.at("loops").errorf("loops must be at most %d", maxLoops)
	}
	if err := checkCounts(top, count{"loops", c.Loops}, count{"drain_rate", c.DrainRate}); err != nil {
		return err
	}
	return c.check(top)
}
