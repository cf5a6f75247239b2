package fileserver

import (
	"cmp"
	"crypto"
	"errors"
	"path/filepath"
	"slices"

	"strait/internal/config"
	"strait/internal/pyre"
	"strait/internal/tree"
)

// Config is the keys of a tenant's table that concern files. All are optional.
type Config struct {
	HostConfig
	OwnConfig
}

// HostConfig is the keys that only the host sets.
type HostConfig struct {
	FileRoots  map[string][]string `toml:"file_roots"`
	HTTP       []Mount             `toml:"fileserver_http"`
	BufferSize config.Size         `toml:"file_buffer_size"`

	Recv           bool        `toml:"file_recv"`
	RecvMaxSize    int64       `toml:"file_recv_max_size"` // of one file; in MiB, as in Salt
	RecvQuota      config.Size `toml:"file_recv_quota"`
	RecvTotalQuota config.Size `toml:"file_recv_total_quota"`
}

// Limits returns c with the defaults filled in, for people to read.
func (c HostConfig) Limits() HostConfig {
	c.BufferSize, c.RecvMaxSize = cmp.Or(c.BufferSize, defaultBufferSize), cmp.Or(c.RecvMaxSize, defaultRecvMaxSize)
	c.RecvQuota, c.RecvTotalQuota = cmp.Or(c.RecvQuota, defaultRecvQuota), cmp.Or(c.RecvTotalQuota, defaultRecvTotalQuota)
	return c
}

// OwnConfig is the keys that the tenant may set.
type OwnConfig struct {
	tree.GitConfig
	Backends []string `toml:"fileserver_backend"` // the order of roots and gitfs

	IgnoreRegex    []string `toml:"file_ignore_regex"`
	IgnoreGlob     []string `toml:"file_ignore_glob"`
	IgnoreSymlinks bool     `toml:"fileserver_ignoresymlinks"` // leaves the symlinks of file_roots out of lists
	HashType       string   `toml:"hash_type"`

	StateTopOnMaster *bool          `toml:"state_top_on_master"`
	MasterTops       map[string]any `toml:"master_tops"` // the settings of Python modules that give states, by name

	// Minions take these from the master when they run states.
	Failhard       bool      `toml:"failhard"`
	StateAutoOrder *bool     `toml:"state_auto_order"`
	StateEvents    bool      `toml:"state_events"`
	StateAggregate Aggregate `toml:"state_aggregate"`
}

const (
	defaultBufferSize = 1 << 20
	maxBufferSize     = 32 << 20
)

var hashes = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224,
	"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

func resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

func (c Config) roots(base string) (map[string][]string, error) {
	roots := map[string][]string{}
	for env, dirs := range c.FileRoots {
		roots[env] = nil
		for _, dir := range dirs {
			if dir == "" {
				return nil, config.KeyErrorf("file_roots", "file_roots: %s has an empty path", env)
			}
			roots[env] = append(roots[env], resolve(base, dir))
		}
	}
	return roots, nil
}

// ignores are file_ignore_glob and file_ignore_regex.
type ignores struct {
	globs   []pyre.Glob
	regexps []*pyre.Regexp
}

func (c Config) ignores() (ignores, error) {
	var ig ignores
	for _, pattern := range c.IgnoreGlob {
		ig.globs = append(ig.globs, pyre.NewGlob(pattern))
	}
	for _, pattern := range c.IgnoreRegex {
		re, err := pyre.Compile(pattern, 0)
		if err != nil {
			return ig, config.KeyErrorf("file_ignore_regex", "file_ignore_regex %q: %w", pattern, err)
		}
		ig.regexps = append(ig.regexps, re)
	}
	return ig, nil
}

// match tries path with and without a leading slash. Salt tries the relative path
// in lists and the absolute one in reads, and patterns are written for either.
func (ig ignores) match(path string) (bool, error) {
	if len(ig.globs)+len(ig.regexps) == 0 {
		return false, nil
	}
	for _, name := range []string{path, "/" + path} {
		for _, glob := range ig.globs {
			if glob.Match(name) {
				return true, nil
			}
		}
		for _, re := range ig.regexps {
			if found, err := re.Search(name); found != nil || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

// backendOrder returns "roots" and "gitfs", as far as they are in use.
func (c Config) backendOrder() ([]string, error) {
	if c.Backends == nil {
		return []string{"roots", "gitfs"}, nil
	}
	var order []string
	for _, name := range c.Backends {
		if name == "git" {
			name = "gitfs"
		}
		if name != "roots" && name != "gitfs" {
			return nil, config.KeyErrorf("fileserver_backend", "fileserver_backend: %q is not roots or gitfs; any other can be mounted with fileserver_http", name)
		}
		if !slices.Contains(order, name) {
			order = append(order, name)
		}
	}
	return order, nil
}

// Aggregate is Salt's state_aggregate: true, false, or names of state modules.
type Aggregate struct{ setting any }

// UnmarshalTOML implements toml.Unmarshaler.
func (a *Aggregate) UnmarshalTOML(data any) error {
	list, isList := data.([]any)
	notName := func(item any) bool { _, ok := item.(string); return !ok }
	if _, isBool := data.(bool); !isBool && (!isList || slices.ContainsFunc(list, notName)) {
		return errors.New("must be true, false, or a list of state modules")
	}
	a.setting = data
	return nil
}

func (a Aggregate) value() any {
	if a.setting == nil {
		return false
	}
	return a.setting
}
