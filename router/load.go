package router

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"
)

// LoadConfig reads a TOML file and those that it includes, and makes their paths
// absolute. Later errors about the result name the file and the line. A fault in
// an included file is one of those later errors.
func LoadConfig(path string) (*Config, error) { return loadConfig(path, new(Config)) }

// loadConfig takes from before the files and routes that have not changed.
func loadConfig(path string, before *Config) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	c := new(Config)
	if c.file, err = parseRoutes(path, text, c, &c.Routes, before.Routes[:before.ownRoutes]); err != nil {
		return nil, err
	}
	paths := []*string{&c.DataDir, &c.PIDFile}
	if c.Tunnel != nil {
		paths = append(paths, &c.Tunnel.Cert, &c.Tunnel.Key)
	}
	if c.ACME != nil {
		paths = append(paths, &c.ACME.CACerts, &c.ACME.Storage)
	}
	for _, p := range paths {
		*p = c.file.Path(*p)
	}
	if err := c.checkIncludes(); err != nil {
		return nil, err
	}
	c.ownRoutes = len(c.Routes)
	c.setIncluded(c.readIncluded(before.included))
	return c, nil
}

// setIncluded makes c.Routes those of the main file, and then those of files.
func (c *Config) setIncluded(files []*routeFile) {
	more := 0
	for _, f := range files {
		more += len(f.routes)
	}
	c.included, c.Routes = files, slices.Grow(slices.Clip(c.Routes[:c.ownRoutes]), more)
	for _, f := range files {
		c.Routes = append(c.Routes, f.routes...)
	}
}

// IncludedFiles returns the paths of the files that [Config.Include] has found, in order.
func (c *Config) IncludedFiles() (paths []string) {
	for _, f := range c.included {
		paths = append(paths, f.path)
	}
	return paths
}

// Check finds the faults that [Start] would, short of binding a port or reaching
// another host: the first of each included file, and the first of the main one.
func (c *Config) Check() error {
	faults, err := c.salvage(func(c *Config) error {
		_, err := newTable(c, zap.NewNop(), nil)
		return err
	})
	return errors.Join(append(faults, err)...)
}

// ReloadFiles is [Router.Reload] with what the files of a configuration from
// [LoadConfig] hold now. It returns the configuration that is then in force.
func (r *Router) ReloadFiles() (*Config, error) {
	old := r.table.Load().cfg
	if old.file == nil {
		return nil, errors.New("the configuration did not come from a file")
	}
	cfg, err := loadConfig(old.file.Name(), old)
	if err != nil {
		r.stale.Store(true)
		return nil, err
	}
	return cfg, r.Reload(cfg)
}
