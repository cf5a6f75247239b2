package tenant

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/store"
)

// A Routing says which tenants there are, and which a connection belongs to. Once in force, it never changes.
type Routing struct {
	host    *Host
	tenants map[string]*Tenant // suspended ones too
	tables  map[string]*Config
	rows    map[string]store.TenantRow // of those that were added, are suspended or have set keys
	faults  map[string]string          // why some that were added are not among tenants

	byName   map[string]*Tenant // wildcards keep their "*."
	byListen map[string]*Tenant // by port key
	unnamed  *Tenant

	replaced chan struct{}
}

func newRouting(host *Host) *Routing {
	return &Routing{
		host: host, tenants: map[string]*Tenant{}, tables: map[string]*Config{}, rows: map[string]store.TenantRow{},
		faults: map[string]string{}, byName: map[string]*Tenant{}, byListen: map[string]*Tenant{}, replaced: make(chan struct{}),
	}
}

// checkClash refuses a table that asks for what another tenant has.
func (r *Routing) checkClash(c *Config) error {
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
		if slices.Contains(r.host.Listen, key) {
			return c.errorf("listen", "%q is also a port that all tenants share", key)
		}
	}
	if r.isDefault(c) && taken(r.unnamed) {
		return c.errorf("default", "the tenant %s is the default already", r.unnamed.name)
	}
	return nil
}

// isDefault also holds for the configuration's lone tenant if nothing else leads to it, since that is plainly meant.
func (r *Routing) isDefault(c *Config) bool {
	lone := len(r.host.Tenants) == 1 && c.text == "" && r.host.Tenants[c.name] == c.hostsTable()
	return c.Default || lone && len(c.Names)+len(c.Listen) == 0 && !c.file.Has(c.key("default")...)
}

func (r *Routing) add(t *Tenant, c *Config) {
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

func (r *Routing) has(name string) bool { return r.tenants[name] != nil || r.faults[name] != "" }

// Suspended reports whether the host's operator has suspended the named tenant.
func (r *Routing) Suspended(name string) bool { return r.rows[name].Suspended }

func (r *Routing) added(name string) bool {
	return r.rows[name].Settings != "" && r.host.Tenants[name] == nil
}

// names returns those of all tenants, served or not, sorted.
func (r *Routing) names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.tenants)), maps.Keys(r.faults))
	slices.Sort(names)
	return names
}

func (r *Routing) unknown(name string) error {
	if near := config.Nearest(name, r.names()); near != "" {
		return fmt.Errorf("the tenant %q is %w; did you mean %q?", name, store.ErrNotFound, near)
	}
	return fmt.Errorf("the tenant %q is %w", name, store.ErrNotFound)
}

// Choose returns the tenant of a connection that came to a port, with a name from SNI or the PROXY header or with
// none. An unknown name gets nil, never the default tenant.
func (r *Routing) Choose(port, name string) *Tenant {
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

// Replaced returns a channel that is closed once another routing is in force.
func (r *Routing) Replaced() <-chan struct{} { return r.replaced }

// HasPublisherACL reports whether any tenant gives rights to the machine's users.
func (r *Routing) HasPublisherACL() bool {
	for _, c := range r.tables {
		if len(c.PublisherACL) > 0 {
			return true
		}
	}
	return false
}

// Host returns the configuration that the routing follows from.
func (r *Routing) Host() *Host { return r.host }

// PortAddress returns the address in a port's key.
func PortAddress(key string) string {
	address, _, _ := strings.Cut(key, " ")
	return address
}
