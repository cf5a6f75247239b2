package tenant

import (
	"cmp"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// These names under the domain are the host's own.
const (
	ConsoleLabel = "console"
	TunnelLabel  = "tunnel"
)

const httpsPort = 443

// Addresses are the host's keys that say where the world finds it.
type Addresses struct {
	Domain     string `toml:"domain"`      // each tenant is NAME.DOMAIN, and the console is console.DOMAIN
	PublicPort int    `toml:"public_port"` // at which those names are dialled
	URL        string `toml:"public_url"`  // of the API and the console, if not that
}

func (h *Host) completeAddresses() error {
	h.Domain, h.PublicPort = canonicalName(h.Domain), cmp.Or(h.PublicPort, httpsPort)
	if h.Domain != "" && (!hostName.MatchString(h.Domain) || strings.HasPrefix(h.Domain, "*") || net.ParseIP(h.Domain) != nil) {
		return h.file.Errorf([]string{"domain"}, "%q is not a domain name such as salt.example.com", h.Domain)
	}
	if h.PublicPort < 0 || h.PublicPort > math.MaxUint16 {
		return h.file.Errorf([]string{"public_port"}, "%d is not a port", h.PublicPort)
	}
	h.URL = strings.TrimSuffix(h.URL, "/")
	u, err := url.Parse(h.URL)
	if h.URL != "" && (err != nil || u.Hostname() == "" || h.URL != "https://"+u.Host && h.URL != "http://"+u.Host) {
		return h.file.Errorf([]string{"public_url"}, "%q is not a URL without a path, such as https://salt.example.com", h.URL)
	}
	return nil
}

// ConsoleName returns the host name under which the minions' ports serve the API and the console, or "" without a domain.
func (a Addresses) ConsoleName() string {
	if a.Domain == "" {
		return ""
	}
	return ConsoleLabel + "." + a.Domain
}

// IsConsole reports whether a name from SNI is ConsoleName.
func (a Addresses) IsConsole(name string) bool {
	domain, found := strings.CutPrefix(canonicalName(name), ConsoleLabel+".")
	return found && domain != "" && domain == a.Domain
}

// PublicURL returns where users reach the API and the console, with no final slash. It is "" if the host has not said.
func (a Addresses) PublicURL() string {
	switch {
	case a.URL != "" || a.Domain == "":
		return a.URL
	case a.PublicPort == httpsPort:
		return "https://" + a.ConsoleName()
	}
	return "https://" + net.JoinHostPort(a.ConsoleName(), strconv.Itoa(a.PublicPort))
}

// CertifiesConsole reports whether the console's certificate comes through ACME.
func (h *Host) CertifiesConsole() bool { return h.Domain != "" && h.ACME != nil && h.apiKey == "" }

// placeUnderDomain gives a table that is otherwise complete its name under the domain, and has its join tokens lead there.
// A tenant with a certificate of its own keeps to its own names, which are all that the certificate is good for.
func (h *Host) placeUnderDomain(c *Config) error {
	if h.Domain == "" {
		return nil
	}
	own := strings.ToLower(c.name) + "." + h.Domain
	for _, label := range []string{ConsoleLabel, TunnelLabel} {
		switch reserved := label + "." + h.Domain; {
		case own == reserved:
			return c.errorf("", "%s is the host's own name, so no tenant can be called %q", reserved, c.name)
		case slices.Contains(c.Names, reserved):
			return c.errorf("names", "%s is the host's own name", reserved)
		}
	}
	if c.Cert != "" {
		return nil
	}
	if !hostName.MatchString(own) {
		return c.errorf("", "the tenant's name must fit in a host name, and %q is none", own)
	}
	if !slices.Contains(c.Names, own) {
		c.Names = append(c.Names, own)
	}
	if c.PublicAddress == "" && len(c.Listen) == 0 {
		if strings.Contains(own, "-.") || strings.Contains(own, ".-") { // which Go's resolver, and so the relay, does not look up
			return c.errorf("", "minions could not look up %s, since a part of it starts or ends with a dash; choose another name", own)
		}
		c.PublicAddress = net.JoinHostPort(own, strconv.Itoa(h.PublicPort))
	}
	return nil
}
