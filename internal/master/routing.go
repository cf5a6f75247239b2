package master

import (
	"net"
	"strings"
)

// routing says which tenant a connection belongs to, under one configuration. It never changes.
type routing struct {
	config   *Config
	tenants  map[string]*Tenant
	byName   map[string]*Tenant // wildcards keep their "*."
	byListen map[string]*Tenant // by port key
	unnamed  *Tenant
}

func newRouting(cfg *Config) *routing {
	return &routing{config: cfg, tenants: map[string]*Tenant{}, byName: map[string]*Tenant{}, byListen: map[string]*Tenant{}}
}

func (r *routing) add(t *Tenant, c *TenantConfig) error {
	r.tenants[t.name] = t
	for _, name := range c.Names {
		if other := r.byName[name]; other != nil && other != t {
			return c.errorf("names", "%q is also a name of the tenant %s", name, other.name)
		}
		r.byName[name] = t
	}
	for _, address := range c.Listen {
		key := portKey(address, t.name)
		if other := r.byListen[key]; other != nil {
			return c.errorf("listen", "%q is also a port of the tenant %s", address, other.name)
		}
		r.byListen[key] = t
	}
	// A lone tenant that nothing else leads to is plainly meant to be the default.
	if c.Default || len(r.config.Tenants) == 1 && len(c.Names)+len(c.Listen) == 0 && !c.file.Has("tenant", c.name, "default") {
		if r.unnamed != nil {
			return c.errorf("default", "the tenant %s is the default already", r.unnamed.name)
		}
		r.unnamed = t
	}
	return nil
}

// choose returns the tenant of a connection that came to a port, with a name from SNI or the PROXY header or with
// none. An unknown name gets nil, never the default tenant.
func (r *routing) choose(port, name string) *Tenant {
	if t := r.byListen[port]; t != nil {
		return t
	}
	if name == "" {
		return r.unnamed
	}
	name = canonicalName(name)
	if t := r.byName[name]; t != nil {
		return t
	}
	for rest, more := name, true; more; {
		if _, rest, more = strings.Cut(rest, "."); r.byName["*."+rest] != nil {
			return r.byName["*."+rest]
		}
	}
	if r.unnamed != nil && r.unnamed.setup.Load().answersTo(name) {
		return r.unnamed
	}
	return nil
}

// portKey names a listener across reloads. Every port 0 is a different one, so those need their owner too.
func portKey(address, owner string) string {
	if _, port, _ := net.SplitHostPort(address); port == "0" {
		return address + " " + owner
	}
	return address
}
