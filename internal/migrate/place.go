package migrate

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"strait/internal/value"
)

// place decides how minions will reach the tenant.
func (im *importer) place() error {
	f := im.file
	others := len(f.loaded.Tenants)
	if f.hasTenant() {
		others--
	}
	var own []string // the first tenant's --listen is the master's
	if !f.isNew {
		own = slices.DeleteFunc(slices.Clone(im.Listen), func(a string) bool { return others == 0 && slices.Contains(f.loaded.Listen, a) })
	}
	if err := im.checkFree(own); err != nil {
		return err
	}
	switch {
	case f.hasTenant():
	case others == 0:
		im.table.Set("default", true)
	case len(own)+len(im.Names) == 0:
		return fmt.Errorf("%s has a tenant already, and stock minions send no name to tell tenants apart by; give %s ports of "+
			"its own with --listen %s, or a name for relays and edges with --name", f.path, f.tenant,
			strings.Join(im.salt.addresses(), " --listen "))
	default:
		if err := f.keepDefault(); err != nil {
			return err
		}
	}
	if len(im.Names) > 0 {
		im.table.Set("names", value.List(im.Names))
	}
	if len(own) > 0 {
		im.table.Set("listen", value.List(own))
	}

	reached := slices.Clone(own)
	if old := f.loaded.Tenants[f.tenant]; old != nil {
		reached = append(reached, old.Listen...)
	}
	if old := f.loaded.Tenants[f.tenant]; others == 0 || old != nil && old.Default {
		reached = append(reached, f.loaded.Listen...)
	}
	im.keepPorts(reached)
	if others > 0 && len(own)+len(im.Names) > 0 {
		im.Route = im.route(own)
	}
	return nil
}

// checkFree refuses names and ports that lead elsewhere already.
func (im *importer) checkFree(own []string) error {
	for _, address := range own {
		clashes := func(other string) bool { return samePort(address, other) }
		if slices.ContainsFunc(im.file.loaded.Listen, clashes) {
			return fmt.Errorf("--listen %s: all tenants share that port, by listen in %s", address, im.file.path)
		}
		for name, other := range im.file.loaded.Tenants {
			if name != im.file.tenant && slices.ContainsFunc(other.Listen, clashes) {
				return fmt.Errorf("--listen %s: that is a port of the tenant %s", address, name)
			}
		}
	}
	for _, host := range im.Names {
		for name, other := range im.file.loaded.Tenants {
			if name != im.file.tenant && slices.Contains(other.Names, strings.ToLower(strings.TrimSuffix(host, "."))) {
				return fmt.Errorf("--name %s: that is a name of the tenant %s", host, name)
			}
		}
	}
	return nil
}

// keepDefault writes down what a lone tenant only implies, since a second would take that from it.
func (f *configFile) keepDefault() error {
	for name, lone := range f.loaded.Tenants {
		keys, _ := f.table(name)
		if len(f.loaded.Tenants) > 1 || lone.Default || len(lone.Names)+len(lone.Listen) > 0 || keys["default"] != nil {
			return nil
		}
		text, ok := f.insert(name, value.MapOf("default", true))
		if !ok {
			return fmt.Errorf("first set default = true for the tenant %s, which is the default only while it is alone", name)
		}
		f.text = text
	}
	return nil
}

// keepPorts has minions told the publish port that Salt told them, so that they need not notice a change of master in
// either direction.
func (im *importer) keepPorts(reached []string) {
	var missing []string
	for _, address := range im.salt.addresses() {
		_, port, _ := net.SplitHostPort(address)
		if !slices.ContainsFunc(reached, func(a string) bool { return strings.HasSuffix(a, ":"+port) }) {
			missing = append(missing, port)
		}
	}
	if port, err := strconv.ParseInt(im.salt.publishPort(), 10, 64); err == nil && !slices.Contains(missing, im.salt.publishPort()) {
		im.table.Set("publish_port", port)
	}
	if len(missing) > 0 {
		im.warnf("the tenant is not on Salt's port %s: running minions will reach it only if an edge there leads to it",
			strings.Join(missing, " or "))
	}
}

// route returns the edge's route to the tenant: by its names, and on the ports that Salt had.
func (im *importer) route(own []string) string {
	route := &value.Map{}
	if len(im.Names) > 0 {
		route.Set("names", value.List(im.Names))
	}
	proxied := len(im.file.loaded.ProxyFrom) > 0
	// Without a port of the tenant's own, only a PROXY header can tell the master whose a stock minion is.
	if len(own) > 0 || proxied {
		var ports []any
		for _, address := range im.salt.addresses() {
			_, port, _ := net.SplitHostPort(address)
			ports = append(ports, ":"+port)
		}
		route.Set("listen", ports)
	}
	backend := slices.Concat(own, im.file.loaded.Listen, []string{":4506"})[0]
	if host, port, _ := net.SplitHostPort(backend); isEveryAddress(host) {
		host, _ = os.Hostname() // without one, the operator fills it in
		backend = net.JoinHostPort(host, port)
	}
	route.Set("backends", []any{backend})
	if proxied {
		route.Set("proxy_protocol", true)
	}
	return "[[route]]\n" + tomlLines(route)
}

func samePort(a, b string) bool {
	hostA, portA, _ := net.SplitHostPort(a)
	hostB, portB, _ := net.SplitHostPort(b)
	return portA == portB && portA != "0" && (hostA == hostB || isEveryAddress(hostA) || isEveryAddress(hostB))
}

func isEveryAddress(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
