package tenant

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"strait/internal/config"
	"strait/internal/pyworker"
	"strait/internal/settings"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
)

// These bound the lists whose items each cost the master work without any request.
const (
	maxOwnRemotes   = 32
	maxOwnSources   = 32
	maxOwnSchedules = 256
)

var (
	hostKeys = sync.OnceValue(config.Keys[HostConfig])
	ownKeys  = sync.OnceValue(config.Keys[OwnConfig])
)

// codeKeys choose what Python runs, or with what options. Under python = "host" that is the host's to say.
var codeKeys = []string{
	"gitfs_remotes", "ext_pillar", "master_tops", "renderer", "salt_options", "external_auth", "event_return", "reactor", "schedule", "peer_run",
}

// chose reports whether a key's value is the tenant's choice, and not the host's.
func (c *Config) chose(key string) bool { return c.own != nil && c.own.Has(key) }

// hostsTable returns the table without the tenant's own keys.
func (c *Config) hostsTable() *Config { return cmp.Or(c.hosts, c) }

// gitFamily returns the key with the remotes that a key concerns, or "". The time between fetches stands alone.
func gitFamily(key string) string {
	switch {
	case strings.HasSuffix(key, "_update_interval"):
		return ""
	case strings.HasPrefix(key, "gitfs_"):
		return "gitfs_remotes"
	case strings.HasPrefix(key, "git_pillar_") || key == "ext_pillar":
		return "ext_pillar"
	}
	return ""
}

// pinnedBy returns the key of the host's that keeps the tenant from setting one of its own, or "". Remotes and their
// defaults are all one side's, so that the host's credentials never go to a tenant's remote, nor its choices to the host's.
func (c *Config) pinnedBy(key string) string {
	if c = c.hostsTable(); c.hostSets(key) {
		return key
	} else if key == "policy_remote" && c.Policy != "" {
		return "policy"
	}
	family := gitFamily(key)
	if family == "" && strings.HasSuffix(key, "_update_interval") { // of the host's remotes
		if family = gitFamily(strings.TrimSuffix(key, "update_interval")); c.hostSets(family) {
			return family
		}
		return ""
	}
	for _, other := range c.written().Keys() {
		if family != "" && gitFamily(value.Str(other)) == family {
			return value.Str(other)
		}
	}
	return ""
}

// ownKeyType returns the type of a key that the tenant may set, or why it may not.
func (c *Config) ownKeyType(key string) (reflect.Type, error) {
	switch by := c.pinnedBy(key); {
	case hostKeys()[key] != nil || key == "gitfs_proxy" || key == "git_pillar_proxy":
		return nil, fmt.Errorf("only the host can set %s", key)
	case ownKeys()[key] == nil:
		if near := config.Nearest(key, tableKeys()); near != "" {
			return nil, fmt.Errorf("unknown key %.80q; did you mean %q?", key, near)
		}
		return nil, fmt.Errorf("unknown key %.80q", key)
	case by == key:
		return nil, fmt.Errorf("the host has pinned %s", key)
	case by != "":
		return nil, fmt.Errorf("the host has pinned %s, by setting %s", key, by)
	case c.Mode == pyworker.Host && slices.Contains(codeKeys, key):
		return nil, fmt.Errorf("only the host can set %s, since this tenant's Python has no sandbox", key)
	}
	return ownKeys()[key], nil
}

// withOwn returns the host's table with keys of the tenant's. They are decoded as an OwnConfig, so none can be the host's.
func (c *Config) withOwn(keys *value.Map) (_ *Config, err error) {
	for key, v := range keys.All() {
		if _, err := c.ownKeyType(value.Str(key)); err != nil {
			return nil, err
		} else if settings.LacksSecret(value.Str(key), v) {
			return nil, fmt.Errorf("%s lacks its secret; set it again", key)
		}
	}
	next, chosen := new(*c.hostsTable()), new(OwnConfig)
	next.hosts = c.hostsTable()
	if keys.Len() == 0 {
		return next, nil
	}
	if next.own, err = decode(keys, chosen); err != nil {
		return nil, err
	}
	to, from := config.Fields(&next.OwnConfig), config.Fields(chosen)
	for _, key := range next.own.Keys() {
		to[key].Set(from[key])
	}
	if err := errors.Join(next.checkOwnSizes(keys), next.confine()); err != nil {
		return nil, err
	}
	return next, next.completeOwn()
}

func (c *Config) checkOwnSizes(keys *value.Map) error {
	switch {
	case len(settings.Remotes(keys)) > maxOwnRemotes:
		return fmt.Errorf("a tenant may have %d git remotes", maxOwnRemotes)
	case c.chose("ext_pillar") && len(c.ExtPillar) > maxOwnSources:
		return fmt.Errorf("ext_pillar may have %d sources", maxOwnSources)
	case c.chose("schedule") && len(c.Schedule) > maxOwnSchedules:
		return fmt.Errorf("schedule may have %d jobs", maxOwnSchedules)
	}
	return nil
}

// confine keeps the values that the tenant chose from the host's files, programs and network.
func (c *Config) confine() error {
	if c.chose("ext_pillar") {
		for i, source := range c.ExtPillar {
			c.ExtPillar[i] = source.Confined(c.Egress)
		}
	}
	for _, rule := range c.Reactor {
		if i := slices.IndexFunc(rule.Files, isHostPath); i >= 0 && c.chose("reactor") {
			return fmt.Errorf("reactor: %q must be a salt:// URL; only the host can name a path", rule.Files[i])
		}
	}
	for _, key := range c.own.Keys() {
		if text, _ := c.own.Value(key).(string); gitFamily(key) != "" {
			if err := tree.CheckInline(key, text); err != nil {
				return err
			}
		}
	}
	// Remotes are opened here too, since a setup does not open those that a pushed tree replaces.
	if c.chose("policy_remote") {
		c.PolicyRemote, c.Policy = new(c.PolicyRemote.Confined(c.Egress)), "policy.yaml"
		if err := checkGit(c.PolicyRemote.Open); err != nil {
			return fmt.Errorf("policy_remote: %w", err)
		}
	}
	if c.chose("gitfs_remotes") {
		for i, remote := range c.Remotes {
			c.Remotes[i] = remote.Confined(c.Egress)
		}
		if err := checkGit(c.Open); err != nil {
			return fmt.Errorf("gitfs_remotes: %w", err)
		}
	}
	return nil
}

func isHostPath(file string) bool { return !strings.HasPrefix(file, "salt://") }

func checkGit(open func(tree.GitOptions) (*tree.Git, error)) error {
	source, err := open(tree.GitOptions{})
	if err == nil {
		source.Close()
	}
	return err
}

// ownKeysInForce returns those of the tenant's own keys that c has.
func (c *Config) ownKeysInForce() *value.Map {
	if c.own == nil {
		return &value.Map{}
	}
	return sls.TableOf(c.own)
}

// ownOptions returns the tenant's own keys together with those in its salt_options.
func (c *Config) ownOptions() *value.Map {
	options := c.ownKeysInForce()
	options.Update(options.Map("salt_options"))
	return options
}

func (c *Config) ownOptionNames() (names []string) {
	for name := range c.ownOptions().All() {
		names = append(names, value.Str(name))
	}
	return names
}

// withholdSecrets keeps the secrets that the tenant has stored from its templates.
func (c *Config) withholdSecrets(options *sls.MasterOptions) {
	for key, v := range c.ownOptions().All() {
		if name := value.Str(key); len(settings.Secrets(name, v)) > 0 {
			options.Withhold(name)
		}
	}
}
