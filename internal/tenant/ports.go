package tenant

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"go.uber.org/zap"
)

// Ports are where minions connect. Each has a key, which [PortAddress] reads and [Routing.Choose] takes.
type Ports interface {
	// Open binds a port, unless it is bound, and does not serve it yet.
	Open(key string) error
	// Serve serves these ports, where they are bound, and closes all others.
	Serve(keys map[string]bool)
	// Addr returns nil for a port that is not bound.
	Addr(key string) net.Addr
}

func (r *Routing) portKeys() map[string]bool {
	keys := map[string]bool{}
	for _, address := range r.host.Listen {
		keys[portKey(address, "")] = true
	}
	for key := range r.byListen {
		keys[key] = true
	}
	return keys
}

func (r *Routing) openPorts(ports Ports) error {
	for _, address := range r.host.Listen {
		if err := ports.Open(portKey(address, "")); err != nil {
			return r.host.file.Errorf([]string{"listen"}, "%w", err)
		}
	}
	for key, t := range r.byListen {
		if err := ports.Open(key); err != nil && !r.added(t.name) {
			return r.tables[t.name].errorf("listen", "%w", err)
		} else if err != nil { // it was free on the node that added the tenant
			t.log.Error("the tenant's own port is not served", zap.Error(err))
		}
	}
	return nil
}

// Addr returns the address that the first port of the named tenant is bound to or, for a tenant without one or an
// empty name, the first shared port. It is nil if there is none.
func (reg *Registry) Addr(tenant string) net.Addr {
	r := reg.Routing()
	addresses := r.host.Listen
	if c := r.tables[tenant]; c != nil && len(c.Listen) > 0 {
		addresses = c.Listen
	} else {
		tenant = ""
	}
	for _, address := range addresses {
		if addr := reg.Ports.Addr(portKey(address, tenant)); addr != nil {
			return addr
		}
	}
	return nil
}

const (
	saltRequestPort = 4506
	// SaltPublishPort is where a stock ZeroMQ minion expects its subscription, unless its own publish_port says otherwise.
	SaltPublishPort = 4505
)

// HasPublishPortBeside reports whether the listen that has a port also has SaltPublishPort, at the same address.
func (r *Routing) HasPublishPortBeside(key string) bool {
	listen := r.host.Listen
	if t := r.byListen[key]; t != nil {
		listen = r.tables[t.name].Listen
	}
	host, _, _ := net.SplitHostPort(PortAddress(key))
	return hasPublishPort(listen, host)
}

func hasPublishPort(listen []string, wantedHost string) bool {
	return slices.ContainsFunc(listen, func(address string) bool {
		host, port, _ := net.SplitHostPort(address)
		return port == strconv.Itoa(SaltPublishPort) && (host == wantedHost || host == "")
	})
}

// CheckPublishPort finds a tenant that stock ZeroMQ minions can dial on Salt's request port, without its publish port.
func (s *Setup) CheckPublishPort() error {
	r, c := s.tenant.registry.Routing(), s.Config
	if len(r.host.ProxyFrom) > 0 || c.PublishPort != 0 {
		return nil
	}
	listen := c.Listen
	if len(listen) == 0 && r.unnamed == s.tenant {
		listen = r.host.Listen
	}
	for _, address := range listen {
		if host, port, _ := net.SplitHostPort(address); port == strconv.Itoa(saltRequestPort) && !hasPublishPort(listen, host) {
			return fmt.Errorf("listen has %q without %q, so a stock ZeroMQ minion may keep reconnecting; add that address, "+
				"or set publish_port: %s on each such minion", address, net.JoinHostPort(host, strconv.Itoa(SaltPublishPort)), port)
		}
	}
	return nil
}
