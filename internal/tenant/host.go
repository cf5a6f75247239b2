package tenant

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"strait/internal/config"
	straittls "strait/tls"
)

// Host is the part of the master's configuration file that is about tenants.
type Host struct {
	Addresses

	Listen    []string      `toml:"listen"`
	DataDir   string        `toml:"data_dir"`
	StoreKey  string        `toml:"store_key"`  // the file of keys that secrets are encrypted under
	ProxyFrom config.Ranges `toml:"proxy_from"` // these peers must send a PROXY header; no other may
	Include   []string      `toml:"include"`    // globs of files with more tenants

	SaltPython string `toml:"salt_python"` // the interpreter that can import Salt

	MaxRequestMemory config.Size     `toml:"max_request_memory"` // for proven requests that are heavy
	Heartbeat        config.Duration `toml:"heartbeat"`          // on idle publish streams
	MemoryBudget     config.Size     `toml:"memory_budget"`      // for all tenants' caches
	CacheIdleTime    config.Duration `toml:"cache_idle_time"`    // after which a tenant's are dropped

	ACME           *straittls.ACMEConfig `toml:"acme"`
	Tenants        map[string]*Config    `toml:"tenant"`
	TenantDefaults map[string]any        `toml:"tenant_defaults"` // for the tenants that are added by command

	file                *config.File
	apiKey              string
	uncheckedSignatures bool
}

// Complete checks and completes the tenants' tables, and reads the included files. The file is the one that h was
// decoded from, and apiKey the path of a further private key that no tenant may serve.
func (h *Host) Complete(file *config.File, apiKey string) error {
	own := h.Tenants
	h.file, h.apiKey, h.Tenants = file, apiKey, map[string]*Config{}
	if filepath.Base(h.SaltPython) != h.SaltPython { // a bare name is looked for on PATH
		h.SaltPython = file.Path(h.SaltPython)
	}
	if err := h.completeAddresses(); err != nil {
		return err
	}
	if err := h.checkTenantDefaults(); err != nil {
		return err
	}
	if err := h.addTenants(file, own); err != nil {
		return err
	}
	for _, pattern := range h.Include {
		if err := h.include(pattern); err != nil {
			return err
		}
	}
	return nil
}

// SkipSignatureChecks leaves every master_pubkey_signature unchecked, also those of tenants that were added by command.
func (h *Host) SkipSignatureChecks() { h.uncheckedSignatures = true }

func (h *Host) include(pattern string) error {
	paths, err := filepath.Glob(h.file.Path(pattern))
	if err != nil {
		return h.file.Errorf([]string{"include"}, "%q: %w", pattern, err)
	}
	for _, path := range paths {
		var included struct {
			Tenants map[string]*Config `toml:"tenant"`
		}
		file, err := config.Load(path, &included)
		if err != nil {
			return err
		}
		if err := h.addTenants(file, included.Tenants); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) addTenants(file *config.File, tenants map[string]*Config) error {
	for _, name := range slices.Sorted(maps.Keys(tenants)) {
		t := tenants[name]
		t.name, t.file, t.table = name, file, []string{"tenant", name}
		if first := h.Tenants[name]; first != nil {
			return t.errorf("", "the tenant %q is also defined in %s", name, first.file.Name())
		}
		if err := h.completeTable(t); err != nil {
			return err
		}
		h.Tenants[name] = t
	}
	return nil
}

// parseAdded reads the table of a tenant that is added by command. Its paths start where the configuration's do.
func (h *Host) parseAdded(name, settings string) (*Config, error) {
	t := &Config{name: name, text: settings}
	if !tenantName.MatchString(name) {
		return nil, fmt.Errorf("a tenant's name is up to 63 letters, digits, dots, dashes and underscores, not %.80q", name)
	}
	var err error
	if t.file, err = config.Parse(h.file.Path("<tenant "+name+">"), []byte(settings), t); err != nil {
		return nil, err
	}
	if !t.file.Has("policy") && t.PolicyRemote == nil && !t.SelfService { // the file may be written later
		t.Policy, t.Optional = path.Join("srv", name, "policy.yaml"), true
	}
	return t, h.completeTable(t)
}

func (h *Host) completeTable(t *Config) error {
	if err := h.applyDefaults(t); err != nil {
		return err
	}
	if err := t.complete(); err != nil {
		return err
	}
	return h.placeUnderDomain(t)
}

// Table returns h's table for a tenant, to be changed before h is opened. One that was added by command gets one.
func (h *Host) Table(t *Tenant) (_ *Config, err error) {
	if h.Tenants[t.name] == nil {
		h.Tenants[t.name], err = h.parseAdded(t.name, t.Config().text)
	}
	return h.Tenants[t.name], err
}
