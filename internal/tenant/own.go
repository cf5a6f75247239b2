package tenant

import (
	"context"
	"net"
)

// chose reports whether a key's value is the tenant's choice, and not the host's.
func (c *Config) chose(key string) bool { return c.own != nil && c.own.Has(key) }

// Dialer returns what connects to the addresses in a key's value. What the tenant chose is held to egress.
func (c *Config) Dialer(key string) func(ctx context.Context, network, address string) (net.Conn, error) {
	if c.chose(key) {
		return c.Egress.OrPublic().DialContext
	}
	return new(net.Dialer).DialContext
}
