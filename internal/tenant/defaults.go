package tenant

import (
	"slices"

	"strait/internal/config"
	"strait/internal/pyworker"
	"strait/internal/settings"
	"strait/internal/sls"
	"strait/internal/value"
)

// selfServiceDefaults suit a tenant that the host does not look after.
var selfServiceDefaults = value.MapOf(
	"max_minions", int64(10_000), "max_pending_keys", int64(1000), "max_streams", int64(40_000), "max_waiting", int64(20_000),
	"max_stored_bytes", "8GiB", "max_git_bytes", "1GiB", "max_grants", int64(20_000), "max_join_tokens", int64(10_000),
	"max_event_rate", "1MiB", "max_event_backlog", "16MiB", "max_event_queue", "128MiB", "max_reaction_rate", int64(50),
	"render_cache_size", "64MiB", "python", "sandbox", "python_workers", int64(4), "python_memory", "512MiB",
)

// unsharedKeys would give all tenants one tenant's address, trees, keys or users.
var unsharedKeys = []string{
	"self_service", "names", "default", "listen", "cert", "key", "file_roots", "pillar_roots", "policy", "policy_remote",
	"gpg_keydir", "webhook_secret", "oidc",
}

const defaultsTable = "tenant_defaults"

func (h *Host) checkTenantDefaults() error {
	for key, v := range sls.TableOf(h.file, defaultsTable).All() {
		at := []string{defaultsTable, value.Str(key)}
		if slices.Contains(unsharedKeys, at[1]) {
			return h.file.Errorf(at, "tenants cannot share %s; set it in each one's table", key)
		}
		if _, err := decode(value.MapOf(key, v), new(Config)); err != nil {
			return h.file.Errorf(at, "%w", err)
		}
	}
	return nil
}

// applyDefaults gives a table the keys that it lacks: those of a self-service tenant and, if it was added, the host's defaults.
func (h *Host) applyDefaults(c *Config) (err error) {
	defaults := &value.Map{}
	if c.SelfService {
		defaults.Update(selfServiceDefaults)
	}
	if c.table == nil {
		defaults.Update(sls.TableOf(h.file, defaultsTable))
	}
	for _, key := range c.file.Keys(c.table...) {
		defaults.Delete(key)
	}
	if defaults.Len() > 0 {
		c.defaults = defaults
		_, err = decode(defaults, c)
	}
	if err == nil && c.SelfService && c.Mode == pyworker.Host {
		return c.errorf("self_service", `python = "host" would let a self-service tenant read every other's keys; give it "sandbox" or "off"`)
	}
	return err
}

// decode reads keys that are in no file of the host's into a struct. Its error names no line.
func decode(keys *value.Map, into any) (*config.File, error) {
	text, err := settings.Format(keys)
	if err != nil {
		return nil, err
	}
	return config.ParseUnnamed(text, into)
}

// hostSets reports whether the host has given a key a value, in the table or by its defaults.
func (c *Config) hostSets(key string) bool {
	return c.file.Has(c.key(key)...) || c.defaults.Has(key)
}

// written returns the keys in force as they were written, whoever set them.
func (c *Config) written() *value.Map {
	table := sls.TableOf(c.file, c.table...)
	table.Update(c.defaults)
	if c.own != nil {
		table.Update(sls.TableOf(c.own))
	}
	return table
}
