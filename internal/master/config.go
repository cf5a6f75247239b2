package master

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"strait/internal/api"
	"strait/internal/config"
	"strait/internal/gateway"
	"strait/internal/tenant"
	"strait/internal/wire"
)

// Config is the master's configuration file.
type Config struct {
	tenant.Host
	gateway.Limits

	Store    string     `toml:"store"`     // the URL of a PostgreSQL database, which may hold a password; SQLite if empty
	NodeName string     `toml:"node_name"` // the host's name and the first port, if empty
	Admin    string     `toml:"admin"`     // serves /metrics and /healthz
	API      api.Config `toml:"api"`

	file *config.File
}

// maxHeartbeat is the silence that our minions are promised never to exceed, with room for two beats to be late.
const maxHeartbeat = 20 * time.Second

func (c *Config) setDefaults() {
	c.SetDefaults()
	c.MaxRequestMemory = cmp.Or(c.MaxRequestMemory, 32*max(c.MaxBoxedFrame, wire.DefaultBoxed))
	c.Heartbeat = cmp.Or(c.Heartbeat, config.Duration(maxHeartbeat))
	c.MemoryBudget = cmp.Or(c.MemoryBudget, 1<<30)
	c.CacheIdleTime = cmp.Or(c.CacheIdleTime, config.Duration(10*time.Minute))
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
	errAPI := c.API.Complete(c.file) // which makes its key's path absolute
	if err := errors.Join(c.check(), errAPI, c.checkStore(), c.Complete(c.file, c.API.Key)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) check() error {
	for _, address := range c.Listen {
		if err := config.CheckAddress(address); err != nil {
			return c.file.Errorf([]string{"listen"}, "%w", err)
		}
	}
	if err := config.CheckAddress(c.Admin); c.Admin != "" && err != nil {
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

// DatabasePath returns where SQLite keeps its file.
func (c *Config) DatabasePath() string { return filepath.Join(c.DataDir, "strait.db") }

// SocketPath returns where the operator's socket is.
func (c *Config) SocketPath() string { return filepath.Join(c.DataDir, "master.sock") }
