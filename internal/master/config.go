package master

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"time"

	"strait/internal/config"
	"strait/internal/wire"
	straittls "strait/tls"
)

// Config is the master's configuration file.
type Config struct {
	Listen    []string      `toml:"listen"`
	DataDir   string        `toml:"data_dir"`
	ProxyFrom config.Ranges `toml:"proxy_from"` // these peers must send a PROXY header; no other may
	Include   []string      `toml:"include"`    // globs of files with more tenants
	Admin     string        `toml:"admin"`      // serves /metrics and /healthz
	Limits

	Store    string `toml:"store"`     // the URL of a PostgreSQL database, which may hold a password; SQLite if empty
	StoreKey string `toml:"store_key"` // the file of keys that secrets are encrypted under
	NodeName string `toml:"node_name"` // the host's name and the first port, if empty

	API     APIConfig                `toml:"api"`
	ACME    *straittls.ACMEConfig    `toml:"acme"`
	Tenants map[string]*TenantConfig `toml:"tenant"`

	file                *config.File
	uncheckedSignatures bool
}

// Limits bound what all peers together can make the master do. Zero in a limit per source is no limit, since a whole
// company may be one address.
type Limits struct {
	MaxConnections          int             `toml:"max_connections"` // what the process has descriptors for, if zero
	MaxConnectionsPerSource int             `toml:"max_connections_per_source"`
	MaxClearFrame           config.Size     `toml:"max_clear_frame"`
	MaxBoxedFrame           config.Size     `toml:"max_boxed_frame"`
	MaxUnverified           config.Size     `toml:"max_unverified"` // bytes of large frames that are not yet proven
	MaxUnverifiedPerSource  config.Size     `toml:"max_unverified_per_source"`
	MaxRequestMemory        config.Size     `toml:"max_request_memory"` // for proven requests that are heavy
	HelloTimeout            config.Duration `toml:"hello_timeout"`      // for a PROXY header, and for a TLS handshake
	FrameTimeout            config.Duration `toml:"frame_timeout"`      // for a frame to arrive, or a write to be taken
	IdleTimeout             config.Duration `toml:"idle_timeout"`       // of request connections
	Heartbeat               config.Duration `toml:"heartbeat"`          // on idle publish streams
	MemoryBudget            config.Size     `toml:"memory_budget"`      // for all tenants' caches
	CacheIdleTime           config.Duration `toml:"cache_idle_time"`    // after which a tenant's are dropped
}

// maxHeartbeat is the silence that our minions are promised never to exceed, with room for two beats to be late.
const maxHeartbeat = 20 * time.Second

func (l *Limits) setDefaults() {
	l.MaxConnections = cmp.Or(l.MaxConnections, descriptorsForConnections())
	l.MaxClearFrame = cmp.Or(l.MaxClearFrame, wire.DefaultClear)
	l.MaxBoxedFrame = cmp.Or(l.MaxBoxedFrame, wire.DefaultBoxed)
	l.MaxUnverified = cmp.Or(l.MaxUnverified, 4*l.MaxUnverifiedPerSource, 16*l.MaxBoxedFrame)
	l.MaxUnverifiedPerSource = cmp.Or(l.MaxUnverifiedPerSource, 2*l.MaxBoxedFrame)
	l.MaxRequestMemory = cmp.Or(l.MaxRequestMemory, 32*max(l.MaxBoxedFrame, wire.DefaultBoxed))
	l.HelloTimeout = cmp.Or(l.HelloTimeout, config.Duration(10*time.Second))
	l.FrameTimeout = cmp.Or(l.FrameTimeout, config.Duration(30*time.Second))
	l.IdleTimeout = cmp.Or(l.IdleTimeout, config.Duration(time.Hour))
	l.Heartbeat = cmp.Or(l.Heartbeat, config.Duration(maxHeartbeat))
	l.MemoryBudget = cmp.Or(l.MemoryBudget, 1<<30)
	l.CacheIdleTime = cmp.Or(l.CacheIdleTime, config.Duration(10*time.Minute))
}

// LoadConfig reads a configuration file and those that it includes, makes their paths absolute and fills in the
// defaults. Errors, also those of Open and Reload, name the file and the line.
func LoadConfig(path string) (*Config, error) {
	return readConfig(func(c *Config) (*config.File, error) { return config.Load(path, c) })
}

// ParseConfig is LoadConfig for a text that is yet to be written at path.
func ParseConfig(path, text string) (*Config, error) {
	return readConfig(func(c *Config) (*config.File, error) { return config.Parse(path, []byte(text), c) })
}

func readConfig(decode func(*Config) (*config.File, error)) (*Config, error) {
	c := &Config{}
	var err error
	if c.file, err = decode(c); err != nil {
		return nil, err
	}
	if !c.file.Has("listen") {
		c.Listen = []string{":4506", ":4505"}
	}
	c.DataDir = c.file.Path(cmp.Or(c.DataDir, defaultDataDir))
	c.StoreKey = c.file.Path(c.StoreKey)
	c.setDefaults()
	if c.ACME != nil {
		c.ACME.CACerts, c.ACME.Storage = c.file.Path(c.ACME.CACerts), c.file.Path(c.ACME.Storage)
	}
	own := c.Tenants
	c.Tenants = map[string]*TenantConfig{}
	if err := errors.Join(c.check(), c.API.complete(c.file), c.checkStore(), c.addTenants(c.file, own)); err != nil {
		return nil, err
	}
	for _, pattern := range c.Include {
		if err := c.include(pattern); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Config) check() error {
	for _, address := range c.Listen {
		if err := checkAddress(address); err != nil {
			return c.file.Errorf([]string{"listen"}, "%w", err)
		}
	}
	if err := checkAddress(c.Admin); c.Admin != "" && err != nil {
		return c.file.Errorf([]string{"admin"}, "%w", err)
	}
	if time.Duration(c.Heartbeat) > maxHeartbeat {
		return c.file.Errorf([]string{"heartbeat"}, "heartbeat may be at most %v, which minions rely on", maxHeartbeat)
	}
	if c.ACME != nil {
		if err := c.ACME.Check(); err != nil {
			return c.file.Errorf([]string{"acme"}, "%w", err)
		}
	}
	return nil
}

// checkChange refuses what a running master cannot take up.
func (c *Config) checkChange(old *Config) error {
	if c.DataDir != old.DataDir {
		return c.file.Errorf([]string{"data_dir"}, "a change of data_dir needs a restart")
	}
	if c.Store != old.Store || c.StoreKey != old.StoreKey {
		return c.file.Errorf([]string{"store"}, "a change of store or store_key needs a restart")
	}
	return nil
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as \":4506\" or \"192.0.2.1:443\"", address)
	}
	return nil
}

func (c *Config) include(pattern string) error {
	paths, err := filepath.Glob(c.file.Path(pattern))
	if err != nil {
		return c.file.Errorf([]string{"include"}, "%q: %w", pattern, err)
	}
	for _, path := range paths {
		var included struct {
			Tenants map[string]*TenantConfig `toml:"tenant"`
		}
		file, err := config.Load(path, &included)
		if err != nil {
			return err
		}
		if err := c.addTenants(file, included.Tenants); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) addTenants(file *config.File, tenants map[string]*TenantConfig) error {
	for _, name := range slices.Sorted(maps.Keys(tenants)) {
		t := tenants[name]
		t.name, t.file, t.table = name, file, []string{"tenant", name}
		if first := c.Tenants[name]; first != nil {
			return t.errorf("", "the tenant %q is also defined in %s", name, first.file.Name())
		}
		if err := t.complete(); err != nil {
			return err
		}
		c.Tenants[name] = t
	}
	return nil
}

// trustSignatures leaves every master_pubkey_signature unchecked, also those of tenants that were added by command.
func (c *Config) trustSignatures() {
	c.uncheckedSignatures = true
	for _, t := range c.Tenants {
		t.uncheckedSignature = true
	}
}

// DatabasePath returns where SQLite keeps its file.
func (c *Config) DatabasePath() string { return filepath.Join(c.DataDir, "strait.db") }

// SocketPath returns where the operator's socket is.
func (c *Config) SocketPath() string { return filepath.Join(c.DataDir, "master.sock") }
