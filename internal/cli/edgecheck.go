package cli

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"

	"strait/internal/master"
	"strait/internal/review"
	"strait/router"
)

// withEdgeFault adds the fault that checkEdgeBeside finds to each tenant's result.
func withEdgeFault(results []checked, path string, cfg *master.Config) []checked {
	if err := checkEdgeBeside(path, cfg); err != nil {
		fault := review.Finding{Error: true, Area: "configuration", Text: err.Error()}
		for i := range results {
			results[i].Findings = slices.Insert(results[i].Findings, 0, fault)
		}
	}
	return results
}

// checkEdgeBeside fails if the edge.toml beside the master's file leads to this master on loopback, and the two
// disagree about PROXY headers. Each file is valid alone, and yet no minion could connect.
func checkEdgeBeside(path string, cfg *master.Config) error {
	edgePath := filepath.Join(filepath.Dir(path), edgeFile)
	edge, err := router.LoadConfig(edgePath)
	if err != nil {
		return nil //nolint:nilerr // there is no edge here, or its own check reports the fault
	}
	for _, route := range edge.Routes {
		for _, backend := range slices.Concat(route.Backends, route.PublishBackends) {
			for _, source := range loopbackSources(route, backend, cfg) {
				switch listed := cfg.ProxyFrom.Contains(source); {
				case route.ProxyProtocol && !listed:
					return fmt.Errorf("%s sends PROXY headers to %s, and the master would refuse them; add %q to proxy_from, at the top of %s",
						edgePath, backend, source, path)
				case listed && !route.ProxyProtocol:
					return fmt.Errorf("%s sends no PROXY headers to %s, and the master's proxy_from requires them; set proxy_protocol = true in that route",
						edgePath, backend)
				}
			}
		}
	}
	return nil
}

// loopbackSources returns the addresses that a route calls a backend from, if the backend is this master on loopback.
func loopbackSources(route router.Route, backend string, cfg *master.Config) (sources []netip.Addr) {
	host, port, _ := net.SplitHostPort(backend) // a malformed backend matches no listener
	if host == "localhost" {
		host = "127.0.0.1"
	}
	to, err := netip.ParseAddr(host)
	if err != nil || !to.IsLoopback() || !listensAt(cfg, host, port) {
		return nil
	}
	for _, written := range route.SourceAddresses {
		if source, err := netip.ParseAddr(written); err == nil {
			sources = append(sources, source)
		}
	}
	switch {
	case sources != nil:
		return sources
	case to.Is4(): // the system calls all of 127.0.0.0/8 from this one address
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return []netip.Addr{to}
}

func listensAt(cfg *master.Config, host, port string) bool {
	addresses := slices.Clone(cfg.Listen)
	for _, tenant := range cfg.Tenants {
		addresses = append(addresses, tenant.Listen...)
	}
	return slices.ContainsFunc(addresses, func(address string) bool {
		h, p, _ := net.SplitHostPort(address) // the configuration has been checked
		return p == port && (h == host || h == "" || h == "localhost" || net.ParseIP(h).IsUnspecified())
	})
}
