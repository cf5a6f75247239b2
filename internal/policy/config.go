package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/tree"
	"strait/internal/value"
)

// Config is the keys of a tenant's table that concern policy. All are optional.
type Config struct {
	HostConfig
	OwnConfig
}

// HostConfig is the keys that only the host sets.
type HostConfig struct {
	Policy                string          `toml:"policy"` // a file; with PolicyRemote, a path in that
	TrustedCommand        Command         `toml:"trusted_command"`
	TrustedCommandTimeout config.Duration `toml:"trusted_command_timeout"`

	// Optional lets the file be absent until it has once been there.
	Optional bool `toml:"-"`
}

// OwnConfig is the keys that the tenant may set.
type OwnConfig struct {
	PolicyRemote  *tree.Remote `toml:"policy_remote"` // one branch of a git remote
	Nodegroups    Nodegroups   `toml:"nodegroups"`
	FilesMode     string       `toml:"files_mode"` // "enforce" or "audit"
	TrustedGrains []string     `toml:"trusted_grains"`
}

// plainKey is a name that every kind of target reads as itself.
var plainKey = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

func (c Config) check() error {
	for i, key := range c.TrustedGrains {
		switch {
		case !plainKey.MatchString(key):
			return config.KeyErrorf("trusted_grains", "trusted_grains: %q is not the name of a top-level grain", key)
		case slices.Contains(credentials, key):
			return config.KeyErrorf("trusted_grains", "trusted_grains: %q carries a secret, and is never kept", key)
		case slices.ContainsFunc(c.TrustedGrains[:i], func(other string) bool { return strings.EqualFold(key, other) }):
			return config.KeyErrorf("trusted_grains", "trusted_grains: %q is there twice", key)
		}
	}
	if len(c.TrustedCommand) > 0 && len(c.TrustedGrains) == 0 {
		return config.KeyErrorf("trusted_command", "trusted_command can give only the keys in trusted_grains, which is empty")
	}
	return checkMode(c.FilesMode)
}

func checkMode(mode string) error {
	if mode != "" && mode != "enforce" && mode != "audit" {
		return config.KeyErrorf("files_mode", "files_mode is enforce or audit, not %q", mode)
	}
	return nil
}

// Nodegroups are Salt's: each a compound target, or a list of words or ids.
type Nodegroups map[string]any

func (n Nodegroups) values() *value.Map {
	groups := &value.Map{}
	for _, name := range slices.Sorted(maps.Keys(n)) {
		groups.Set(name, n[name])
	}
	return groups
}
