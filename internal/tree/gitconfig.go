package tree

import (
	"cmp"

	"go.uber.org/zap"

	"strait/internal/config"
)

// GitOptions are what a git source needs from its owner.
type GitOptions struct {
	Base  string // relative paths in the configuration start here
	Cache string // a folder for copies of the remotes, for this tenant and this use alone
	Log   *zap.Logger

	// These are as in Options.
	Memory    Memory
	Copies    *Copies
	Top       string
	ForStates bool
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
func (c GitConfig) Open(o GitOptions) (*Git, error) { return openGit(c.defaults(), c.Remotes, o) }

func (c GitConfig) defaults() settings {
	return settings{
		base: c.Base, fallback: c.Fallback, root: c.Root, mountpoint: c.Mountpoint,
		refTypes: c.RefTypes, whitelist: c.Whitelist, blacklist: c.Blacklist, envs: c.Saltenv,
		disableMapping: c.DisableMapping, interval: c.Interval,
		user: c.User, password: c.Password, insecureAuth: c.InsecureAuth,
		privkey: c.Privkey, passphrase: c.Passphrase, knownHosts: c.KnownHosts,
		sslVerify: c.SSLVerify == nil || *c.SSLVerify, caCerts: c.CACerts, proxy: c.Proxy,
	}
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
	return openGit(c.defaults(), remotes, o)
}

func (c GitPillarConfig) defaults() settings {
	return settings{
		base: c.GitBase, oneBranch: true, branch: c.GitBranch, env: c.GitEnv,
		fallback: c.GitFallback, root: c.GitRoot, interval: c.GitInterval,
		user: c.GitUser, password: c.GitPassword, insecureAuth: c.GitInsecureAuth,
		privkey: c.GitPrivkey, passphrase: c.GitPassphrase, knownHosts: c.GitKnownHosts,
		sslVerify: c.GitSSLVerify == nil || *c.GitSSLVerify, caCerts: c.GitCACerts, proxy: c.GitProxy,
	}
}

// Select returns the name that the pillar of r has for a minion that asks for an environment, which may be "", and the
// environment of r's source that holds it. If that is "", it is the source's only one.
func (c GitPillarConfig) Select(r Remote, asked string) (name, env string) {
	option := func(key, otherwise string) string {
		text, _ := r.options[key].(string)
		return cmp.Or(text, otherwise)
	}
	branch, base := option("branch", cmp.Or(c.GitBranch, defaultBranch)), option("base", cmp.Or(c.GitBase, defaultBranch))
	name = option("env", c.GitEnv)
	if branch == AnyEnv || r.options["all_saltenvs"] != nil {
		env = cmp.Or(asked, "base")
	}
	switch {
	case r.options["all_saltenvs"] != nil, name == "" && branch == AnyEnv:
		return env, env
	case name == AnyEnv: // with none asked for, Salt takes the name of the base branch
		return cmp.Or(asked, c.GitBase, defaultBranch), env
	case name == "" && branch == base:
		return "base", env
	}
	return cmp.Or(name, branch), env
}
