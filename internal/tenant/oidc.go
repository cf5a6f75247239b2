package tenant

import (
	"strait/internal/egress"
	"strait/internal/sso"
)

func (c *Config) checkOIDC() error {
	if c.OIDC == nil {
		return nil
	}
	if err := c.OIDC.Check(); err != nil {
		return c.errorf("oidc", "oidc: %w", err)
	}
	return nil
}

// newProvider holds a provider that the tenant chose to its egress.
func (c *Config) newProvider() *sso.Provider {
	var reach egress.List
	if c.chose("oidc") {
		reach = c.Egress.OrPublic()
	}
	return sso.New(c.OIDC, reach)
}

// Provider returns a tenant's OpenID provider, or nil if it has none.
func (reg *Registry) Provider(name string) *sso.Provider {
	if t := reg.Routing().tenants[name]; t != nil {
		return t.Setup().provider
	}
	return nil
}
