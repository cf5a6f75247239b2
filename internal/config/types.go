package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Duration is written "10s", "1h30m", "7d" or as a number of seconds, and is never negative. It also serves as a flag.
type Duration time.Duration

var durationForm = regexp.MustCompile(`^(?:([0-9.]+)|([0-9.]+)d(.*))$`) // seconds, or days and the rest

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	days, rest := "0", strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	if m := durationForm.FindStringSubmatch(rest); m != nil && m[1] != "" {
		rest += "s"
	} else if m != nil {
		days, rest = m[2], cmp.Or(m[3], "0")
	}
	hours, daysErr := time.ParseDuration(days + "h")
	parsed, err := time.ParseDuration(rest)
	if err != nil || daysErr != nil || parsed < 0 || hours > (math.MaxInt64-parsed)/24 {
		return fmt.Errorf(`%q is not a duration; write one such as "10s", "1h30m" or "7d"`, text)
	}
	*d = Duration(24*hours + parsed)
	return nil
}

// UnmarshalTOML takes a string or a number.
func (d *Duration) UnmarshalTOML(data any) error { return d.Set(scalar(data)) }

// Set reads a flag's value.
func (d *Duration) Set(text string) error { return d.UnmarshalText([]byte(text)) }

// Type names the value in a flag's help.
func (*Duration) Type() string { return "duration" }

func (d Duration) String() string { return time.Duration(d).String() }

// A Size is written "64MiB", "1.5GB" or as a number of bytes.
type Size int64

// UnmarshalTOML takes a string or a number.
func (s *Size) UnmarshalTOML(data any) error {
	text := scalar(data)
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf(`%q is not a size; write one such as "64MiB", or a number of bytes`, text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

func scalar(data any) string {
	if f, ok := data.(float64); ok {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return fmt.Sprint(data)
}

// Ranges is a list of networks, each written in CIDR form or as one address.
type Ranges []netip.Prefix

// UnmarshalTOML takes a list of strings.
func (r *Ranges) UnmarshalTOML(data any) error {
	list, ok := data.([]any)
	if !ok {
		return errors.New(`expected a list such as ["10.0.0.0/8", "192.0.2.7"]`)
	}
	*r = make(Ranges, 0, len(list))
	for _, item := range list {
		text := strings.TrimSpace(scalar(item))
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return fmt.Errorf(`%q is not an address or a range such as "10.0.0.0/8"`, text)
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		*r = append(*r, prefix.Masked())
	}
	return nil
}

// Contains reports whether any range holds addr. An IPv4 peer of an IPv6 socket counts as IPv4.
func (r Ranges) Contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}
