package tree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/value"
)

// GitOptions are what a git source needs from its owner.
type GitOptions struct {
	Base  string // relative paths in the configuration start here
	Cache string // a folder for copies of the remotes, for this tenant and this use alone
	Log   *zap.Logger
}

// GitConfig is Salt's gitfs settings. All but the first are defaults for the
// remotes, which may each set the same key without its prefix.
type GitConfig struct {
	Remotes        []Remote        `toml:"gitfs_remotes"`
	Base           string          `toml:"gitfs_base"`
	Fallback       string          `toml:"gitfs_fallback"`
	Root           string          `toml:"gitfs_root"`
	Mountpoint     string          `toml:"gitfs_mountpoint"`
	RefTypes       []string        `toml:"gitfs_ref_types"`
	Whitelist      []string        `toml:"gitfs_saltenv_whitelist"`
	Blacklist      []string        `toml:"gitfs_saltenv_blacklist"`
	Saltenv        EnvSettings     `toml:"gitfs_saltenv"`
	DisableMapping bool            `toml:"gitfs_disable_saltenv_mapping"`
	Interval       config.Duration `toml:"gitfs_update_interval"`
	User           string          `toml:"gitfs_user"`
	Password       string          `toml:"gitfs_password"`
	InsecureAuth   bool            `toml:"gitfs_insecure_auth"`
	Privkey        string          `toml:"gitfs_privkey"`
	Pubkey         string          `toml:"gitfs_pubkey"` // unused: the private key holds it
	Passphrase     string          `toml:"gitfs_passphrase"`
	KnownHosts     string          `toml:"gitfs_known_hosts"`
	SSLVerify      *bool           `toml:"gitfs_ssl_verify"`
	CACerts        string          `toml:"gitfs_ca_certs"`
	Proxy          string          `toml:"gitfs_proxy"`
}

// Open returns a source whose environments are the remotes' branches and tags,
// the first remote on top. Nothing is fetched until it is used.
func (c GitConfig) Open(o GitOptions) (*Git, error) {
	defaults := settings{
		base: c.Base, fallback: c.Fallback, root: c.Root, mountpoint: c.Mountpoint,
		refTypes: c.RefTypes, whitelist: c.Whitelist, blacklist: c.Blacklist, envs: c.Saltenv,
		disableMapping: c.DisableMapping, interval: c.Interval,
		user: c.User, password: c.Password, insecureAuth: c.InsecureAuth,
		privkey: c.Privkey, passphrase: c.Passphrase, knownHosts: c.KnownHosts,
		sslVerify: c.SSLVerify == nil || *c.SSLVerify, caCerts: c.CACerts, proxy: c.Proxy,
	}
	return openGit(defaults, c.Remotes, o)
}

// GitPillarConfig is Salt's defaults for the remotes of the git ext_pillar.
type GitPillarConfig struct {
	GitBase         string          `toml:"git_pillar_base"`
	GitBranch       string          `toml:"git_pillar_branch"`
	GitEnv          string          `toml:"git_pillar_env"`
	GitFallback     string          `toml:"git_pillar_fallback"`
	GitRoot         string          `toml:"git_pillar_root"`
	GitInterval     config.Duration `toml:"git_pillar_update_interval"`
	GitUser         string          `toml:"git_pillar_user"`
	GitPassword     string          `toml:"git_pillar_password"`
	GitInsecureAuth bool            `toml:"git_pillar_insecure_auth"`
	GitPrivkey      string          `toml:"git_pillar_privkey"`
	GitPubkey       string          `toml:"git_pillar_pubkey"` // unused: the private key holds it
	GitPassphrase   string          `toml:"git_pillar_passphrase"`
	GitKnownHosts   string          `toml:"git_pillar_known_hosts"`
	GitSSLVerify    *bool           `toml:"git_pillar_ssl_verify"`
	GitCACerts      string          `toml:"git_pillar_ca_certs"`
	GitProxy        string          `toml:"git_pillar_proxy"`
}

// OpenGit returns a source in which each remote gives one environment, that of
// its branch. The branch AnyEnv gives one for every branch and tag.
func (c GitPillarConfig) OpenGit(o GitOptions, remotes ...Remote) (*Git, error) {
	defaults := settings{
		base: c.GitBase, branch: cmp.Or(c.GitBranch, defaultBranch), env: c.GitEnv,
		fallback: c.GitFallback, root: c.GitRoot, interval: c.GitInterval,
		user: c.GitUser, password: c.GitPassword, insecureAuth: c.GitInsecureAuth,
		privkey: c.GitPrivkey, passphrase: c.GitPassphrase, knownHosts: c.GitKnownHosts,
		sslVerify: c.GitSSLVerify == nil || *c.GitSSLVerify, caCerts: c.GitCACerts, proxy: c.GitProxy,
	}
	return openGit(defaults, remotes, o)
}

// FollowsRequest reports whether the branch that r gives depends on the
// environment that is asked for.
func (c GitPillarConfig) FollowsRequest(r Remote) bool {
	branch, _ := r.options["branch"].(string)
	return cmp.Or(branch, c.GitBranch) == AnyEnv || r.options["all_saltenvs"] != nil
}

// A Remote is one repository as it is configured: "URL", "BRANCH URL", a table
// with the key url beside the others, or Salt's {"URL": [{key: value}, ...]}.
type Remote struct {
	url     string
	options map[string]any
}

// ParseRemote reads a Remote from TOML's data, or from a value.
func ParseRemote(data any) (Remote, error) {
	r := Remote{options: map[string]any{}}
	if url, ok := data.(string); ok {
		r.url = url
	} else if table, ok := tableOf(data); !ok {
		return r, errors.New("a remote is a URL or a table")
	} else if url, ok := table["url"].(string); ok {
		delete(table, "url")
		r.url, r.options = url, table
	} else if len(table) == 1 {
		r.url = slices.Collect(maps.Keys(table))[0]
		if r.options, ok = tableOf(table[r.url]); !ok {
			r.url = ""
		}
	}
	r.url = strings.TrimSpace(r.url)
	if branch, url, ok := strings.Cut(r.url, " "); ok && !strings.Contains(branch, ":") && !strings.ContainsAny(branch[:1], "/.") {
		r.url, r.options["branch"] = strings.TrimSpace(url), branch
	}
	if r.url == "" {
		return r, errors.New("a remote needs a url")
	}
	return r, new(settings).apply(r.options)
}

// Mounted reports whether r has a mountpoint of its own.
func (r Remote) Mounted() bool {
	mountpoint, _ := r.options["mountpoint"].(string)
	return mountpoint != ""
}

// Open returns a source whose only environment, base, is one branch of r: the
// one that it names, or else its base.
func (r Remote) Open(o GitOptions) (*Git, error) {
	base, _ := r.options["base"].(string)
	return openGit(settings{branch: cmp.Or(base, defaultBranch), env: "base", sslVerify: true}, []Remote{r}, o)
}

// UnmarshalTOML implements toml.Unmarshaler.
func (r *Remote) UnmarshalTOML(data any) (err error) {
	*r, err = ParseRemote(data)
	return err
}

// EnvSettings gives some environments a ref, root or mountpoint of their own.
type EnvSettings map[string]map[string]string

// UnmarshalTOML implements toml.Unmarshaler.
func (e *EnvSettings) UnmarshalTOML(data any) error {
	malformed := errors.New(`write it as {ENV = {ref = "...", root = "...", mountpoint = "..."}}`)
	envs, ok := tableOf(data)
	if !ok {
		return malformed
	}
	merged := EnvSettings{}
	maps.Copy(merged, *e)
	for env, data := range envs {
		table, ok := tableOf(data)
		if !ok {
			return malformed
		}
		own := map[string]string{}
		maps.Copy(own, merged[env])
		for key, v := range table {
			if own[key], ok = v.(string); !ok || !slices.Contains([]string{"ref", "root", "mountpoint"}, key) {
				return malformed
			}
		}
		merged[env] = own
	}
	*e = merged
	return nil
}

// tableOf reads a table, or the list of small tables that Salt writes for one.
func tableOf(data any) (map[string]any, bool) {
	table := map[string]any{}
	switch data := data.(type) {
	case map[string]any:
		maps.Copy(table, data)
	case *value.Map:
		for key, v := range data.All() {
			table[value.Str(key)] = v
		}
	case []map[string]any:
		return tableOf(value.List(data))
	case []any:
		for _, item := range data {
			part, ok := tableOf(item)
			if !ok {
				return nil, false
			}
			maps.Copy(table, part)
		}
	default:
		return nil, false
	}
	return table, true
}

// settings are a remote's options, laid over the defaults.
type settings struct {
	branch, env                     string // one branch alone, and its environment
	base, fallback, allEnvs         string
	root, mountpoint                string
	refTypes, whitelist, blacklist  []string
	envs                            EnvSettings
	disableMapping                  bool
	interval                        config.Duration
	user, password                  string
	privkey, passphrase, knownHosts string
	insecureAuth, sslVerify         bool
	caCerts, proxy                  string
}

func (s *settings) apply(options map[string]any) error {
	fields := map[string]any{
		"branch": &s.branch, "env": &s.env, "base": &s.base, "fallback": &s.fallback, "all_saltenvs": &s.allEnvs,
		"root": &s.root, "mountpoint": &s.mountpoint, "ref_types": &s.refTypes,
		"saltenv_whitelist": &s.whitelist, "saltenv_blacklist": &s.blacklist, "saltenv": &s.envs,
		"disable_saltenv_mapping": &s.disableMapping, "update_interval": &s.interval,
		"user": &s.user, "password": &s.password, "insecure_auth": &s.insecureAuth,
		"privkey": &s.privkey, "passphrase": &s.passphrase, "known_hosts": &s.knownHosts,
		"ssl_verify": &s.sslVerify, "ca_certs": &s.caCerts, "proxy": &s.proxy,
		"pubkey": new(string), "name": new(string), // Salt needs these; we do not
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		field, known := fields[key]
		if !known {
			names := slices.Sorted(maps.Keys(fields))
			if near := config.Nearest(key, names); near != "" {
				return fmt.Errorf("unknown key %q; did you mean %q?", key, near)
			}
			return fmt.Errorf("unknown key %q; a remote has url, %s", key, strings.Join(names, ", "))
		}
		if err := assign(field, options[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// assign never quotes v, which may be a password.
func assign(field, v any) error {
	var ok bool
	switch field := field.(type) {
	case *string:
		if *field, ok = v.(string); !ok {
			return errors.New("must be a string")
		}
	case *bool:
		if *field, ok = v.(bool); !ok {
			return errors.New("must be true or false")
		}
	case *[]string:
		list, ok := v.([]any)
		*field = make([]string, len(list))
		for i := 0; ok && i < len(list); i++ {
			(*field)[i], ok = list[i].(string)
		}
		if !ok {
			return errors.New("must be a list of strings")
		}
	case interface{ UnmarshalTOML(any) error }:
		return field.UnmarshalTOML(v)
	}
	return nil
}
