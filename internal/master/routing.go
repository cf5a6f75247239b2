package master

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"strait/internal/config"
	"strait/internal/store"
	straittls "strait/tls"
)

// routing says which tenants there are, and which a connection belongs to. Once in force, it never changes.
type routing struct {
	config    *Config
	tenants   map[string]*Tenant // suspended ones too
	tables    map[string]*TenantConfig
	standings map[string]store.TenantRow // of those that were added or are suspended
	faults    map[string]string          // why some that were added are not among tenants

	byName   map[string]*Tenant // wildcards keep their "*."
	byListen map[string]*Tenant // by port key
	unnamed  *Tenant

	apiCertificate straittls.Source // nil unless [api] has one
	apiIssued      sync.Map         // by the host's authority, for each address
}

func newRouting(cfg *Config) *routing {
	return &routing{
		config: cfg, tenants: map[string]*Tenant{}, tables: map[string]*TenantConfig{}, standings: map[string]store.TenantRow{},
		faults: map[string]string{}, byName: map[string]*Tenant{}, byListen: map[string]*Tenant{},
	}
}

// checkRoom refuses a table that asks for what another tenant has.
func (r *routing) checkRoom(c *TenantConfig) error {
	taken := func(by *Tenant) bool { return by != nil && by.name != c.name }
	for _, name := range c.Names {
		if other := r.byName[name]; taken(other) {
			return c.errorf("names", "%q is also a name of the tenant %s", name, other.name)
		}
	}
	for _, address := range c.Listen {
		key := portKey(address, c.name)
		if other := r.byListen[key]; taken(other) {
			return c.errorf("listen", "%q is also a port of the tenant %s", address, other.name)
		}
		if slices.Contains(r.config.Listen, key) {
			return c.errorf("listen", "%q is also a port that all tenants share", key)
		}
	}
	if r.isDefault(c) && taken(r.unnamed) {
		return c.errorf("default", "the tenant %s is the default already", r.unnamed.name)
	}
	return nil
}

// isDefault also holds for the configuration's lone tenant if nothing else leads to it, since that is plainly meant.
func (r *routing) isDefault(c *TenantConfig) bool {
	lone := len(r.config.Tenants) == 1 && c.settings == "" && r.config.Tenants[c.name] == c
	return c.Default || lone && len(c.Names)+len(c.Listen) == 0 && !c.file.Has(c.key("default")...)
}

func (r *routing) add(t *Tenant, c *TenantConfig) {
	r.tenants[t.name], r.tables[t.name] = t, c
	for _, name := range c.Names {
		r.byName[name] = t
	}
	for _, address := range c.Listen {
		r.byListen[portKey(address, t.name)] = t
	}
	if r.isDefault(c) {
		r.unnamed = t
	}
}

func (r *routing) has(name string) bool       { return r.tenants[name] != nil || r.faults[name] != "" }
func (r *routing) suspended(name string) bool { return r.standings[name].Suspended }

func (r *routing) added(name string) bool {
	return r.standings[name].Settings != "" && r.config.Tenants[name] == nil
}

// names returns those of all tenants, served or not, sorted.
func (r *routing) names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.tenants)), maps.Keys(r.faults))
	slices.Sort(names)
	return names
}

func (r *routing) unknown(name string) error {
	if near := config.Nearest(name, r.names()); near != "" {
		return fmt.Errorf("the tenant %q is %w; did you mean %q?", name, store.ErrNotFound, near)
	}
	return fmt.Errorf("the tenant %q is %w", name, store.ErrNotFound)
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

// TenantAt returns the tenant that goes by a host name, or else the default or only one. It is nil if there is none.
func (s *Server) TenantAt(host string) *Tenant {
	r := s.routing.Load()
	if t := cmp.Or(r.choose("", host), r.unnamed); t != nil || len(r.tenants) != 1 {
		return t
	}
	return slices.Collect(maps.Values(r.tenants))[0]
}

// portKey names a listener across reloads. Every port 0 is a different one, so those need their owner too.
func portKey(address, owner string) string {
	if _, port, _ := net.SplitHostPort(address); port == "0" {
		return address + " " + owner
	}
	return address
}
