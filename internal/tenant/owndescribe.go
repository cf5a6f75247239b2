package tenant

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/settings"
	"strait/internal/value"
)

// privateKeys may hold the host's paths or secrets, so a tenant is not shown the values that the host gives them.
var privateKeys = []string{"policy_remote", "gpg_keys", "webhook_secret", "oidc"}

// DescribeSettings returns what the tenant may know of its table.
func (t *Tenant) DescribeSettings() (client.Settings, error) {
	c := t.registry.Routing().tables[t.name]
	if c == nil {
		return client.Settings{}, ErrNotServed
	}
	stored, err := settings.Parse(c.ownText)
	if err != nil {
		return client.Settings{}, err
	}
	own, hosts := settings.Hide(stored), settings.Hide(c.hostsTable().written())
	described := client.Settings{Limits: c.limits()}
	for _, key := range slices.Sorted(maps.Keys(config.Keys[Config]())) {
		if ownKeys()[key] == nil && !own.Has(key) {
			continue
		}
		s := client.Setting{Key: key, Stored: own.Has(key), Fault: c.ownFaults[key]}
		if _, err := c.ownKeyType(key); err != nil {
			s.Pinned = err.Error()
		}
		private := gitFamily(key) != "" || slices.Contains(codeKeys, key) || slices.Contains(privateKeys, key)
		switch {
		case hosts.Has(key) && private:
			s.SetBy = "host"
		case hosts.Has(key):
			s.SetBy, s.Value = "host", hosts.Get(key)
		case own.Has(key):
			s.SetBy, s.Value = "tenant", own.Get(key)
		}
		if s.Value != nil {
			s.TOML, _ = settings.FormatValue(s.Value) // a value of the host's that has no such form is shown without
		}
		described.Settings = append(described.Settings, s)
	}
	return described, nil
}

// limits returns the host's keys that are amounts, and those that say what the tenant may use.
func (c *Config) limits() *value.Map {
	limits := value.MapOf("python", string(c.Mode), "egress", append([]any{}, c.written().List("egress")...),
		"require_tls", c.RequireTLS || c.RequireClientCert, "require_client_cert", c.RequireClientCert, "file_recv", c.Recv)
	shown := c.HostConfig
	shown.renderHost, shown.pillarHost, shown.filesHost = c.renderHost.Limits(), c.pillarHost.Limits(), c.filesHost.Limits()
	fields := config.Fields(&shown)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		field := reflect.Indirect(fields[key])
		if !field.IsValid() || !field.CanInt() || strings.HasSuffix(key, "_port") || strings.HasPrefix(key, "trusted_command") {
			continue
		}
		switch amount := field.Interface().(type) {
		case config.Size:
			limits.Set(key, amount.String())
		case config.Duration:
			limits.Set(key, amount.String())
		default:
			if field.Int() != math.MaxInt {
				limits.Set(key, field.Int())
			}
		}
	}
	return limits
}
