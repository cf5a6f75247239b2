package router

import (
	"net"
	"net/netip"
	"strings"

	"strait/router/internal/relay"
	straittls "strait/tls"
)

// The labels of what has no name of its own.
const (
	defaultLabel = "default"
	tunnelLabel  = "tunnel"
)

// A table is a checked configuration. It does not change once installed.
type table struct {
	cfg      *Config
	limits   Limits
	maxHello int
	timeouts *relay.Timeouts

	routes        []*route          // in the order written, without the tunnel
	exact         map[string]*route // nil for a name that is barred, as in wild
	wild          map[string]*route // by suffix, such as ".example.com"
	fallback      *route
	certified     []*route // those whose certificates come through ACME
	ports         []*port
	portByKey     map[string]*port
	portsByNumber map[uint16][]*port
	identities    identities

	acme *straittls.ACME // set by install
}

// A route is a [Route] made ready, or the tunnel.
type route struct {
	*Route
	where   place
	label   string   // what logs and metrics call it: its first name, if it has one
	names   []string // folded
	sources []netip.Addr
	cert    *identity // nil if TLS does not end here
	tunnel  bool

	requests, publishes []*backend
	account             *account // set by install, and kept from table to table
}

// A port is a listener, and what its connections are for.
type port struct {
	key    string // names it across reloads and upgrades
	host   string
	number uint16
	where  place
	route  *route // if it belongs to one
	admin  bool
	addr   net.Addr // set by install
}

func (p *port) shared() bool { return p.route == nil && !p.admin }

// serves says in a word what p is for.
func (p *port) serves() string {
	switch {
	case p.admin:
		return "admin"
	case p.route != nil:
		return p.route.label
	}
	return "all routes"
}

// indexOf returns where a folded name or wildcard is kept.
func (t *table) indexOf(pattern string) (index map[string]*route, key string) {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return t.wild, suffix
	}
	return t.exact, pattern
}

// lookup finds the route of a folded name.
func (t *table) lookup(name string) *route {
	if r, ok := t.exact[name]; ok {
		return r
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if r, ok := t.wild[name[i:]]; ok {
			return r
		}
	}
	return nil
}

// authority is the name under which a stream that gave none is passed on.
func (r *route) authority() string {
	for _, name := range r.names {
		if name[0] != '*' {
			return name
		}
	}
	return ""
}
