package tenant

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/eauth"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/keyring"
	"strait/internal/mine"
	"strait/internal/outputter"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/publish"
	"strait/internal/pyworker"
	"strait/internal/quota"
	"strait/internal/reaction"
	"strait/internal/schedule"
	"strait/internal/sls"
	"strait/internal/sso"
	"strait/internal/top"
	"strait/internal/trust"
	"strait/internal/turns"
	"strait/internal/value"
)

// Config is a [tenant.NAME] table. Every key is optional, and one that Salt has too keeps Salt's meaning.
//
// Each key is in one of its two halves. A key that one service reads is in a struct of that service's, which the half embeds.
type Config struct {
	HostConfig
	OwnConfig

	name  string
	file  *config.File
	table []string // where in the file its keys are
	text  string   // of the table, if the tenant was added by command

	defaults *value.Map // the keys that it has from applyDefaults; nil if there are none

	// These are set if the tenant has stored keys of its own.
	hosts     *Config           // the table without them
	own       *config.File      // those that are in force; nil if there are none
	ownText   string            // all of them, as they are stored
	ownFaults map[string]string // why the others are not in force, by key
	onTrial   bool              // they are only being checked, so their faults are not for the log
}

// HostConfig is the keys that only the host sets: paths, programs, ports, limits and network reach.
type HostConfig struct {
	SelfService bool `toml:"self_service"` // it has no folder on the host, and tighter limits

	// How minions reach it.
	Names         []string `toml:"names"`
	Default       bool     `toml:"default"`
	Listen        []string `toml:"listen"`
	PublicAddress string   `toml:"public_address"`
	Tunnel        string   `toml:"tunnel"`
	PublishPort   int      `toml:"publish_port"`
	Cert          string   `toml:"cert"`
	Key           string   `toml:"key"`
	ACME          bool     `toml:"acme"`

	// What the gateway demands of minions.
	RequireTLS         bool             `toml:"require_tls"`
	RequireClientCert  bool             `toml:"require_client_cert"` // implies RequireTLS
	MinimumAuthVersion int              `toml:"minimum_auth_version"`
	KeyPeriod          *config.Duration `toml:"publish_session"`

	// What the other users of the master's machine may do, on the operator's socket.
	PublisherACL acl.LocalRights `toml:"publisher_acl"`

	// How long rows are kept.
	KeepJobs        *config.Duration `toml:"keep_jobs_seconds"`
	MaxAuditRecords int              `toml:"max_audit_records"`

	PillarRoots map[string][]string `toml:"pillar_roots"`
	LinkRoots   []string            `toml:"link_roots"`    // further folders that a symlink in a root may lead into
	MaxGitBytes config.Size         `toml:"max_git_bytes"` // of the copies of its remotes, on each node

	enrolHost
	eventsConfig
	filesHost
	fleetConfig
	keyringConfig
	pillarHost
	policyHost
	pythonConfig
	quotaConfig
	reactionHost
	renderHost
	trustConfig
	turnsConfig
}

// OwnConfig is the keys that the tenant may set, unless the host has.
type OwnConfig struct {
	// What the gateway demands of minions, and gives them.
	SignMasterKey      fleet.Switch    `toml:"master_sign_pubkey"`
	SignPublishes      fleet.Switch    `toml:"sign_pub_messages"`
	RequireSigned      fleet.Switch    `toml:"require_minion_sign_messages"`
	RequireSignedFiles fleet.Switch    `toml:"require_minion_sign_fileserver_messages"`
	RequestTTL         config.Duration `toml:"request_server_ttl"`

	ExternalAuth eauth.Backends `toml:"external_auth"`
	OIDC         *sso.Config    `toml:"oidc"`

	// How commands show state runs, unless a flag says otherwise.
	StateOutput  string `toml:"state_output"`
	StateVerbose *bool  `toml:"state_verbose"`

	SaltOptions   map[string]any `toml:"salt_options"` // more master options, for templates
	WebhookSecret string         `toml:"webhook_secret"`

	enrolOwn
	events.ReturnConfig
	filesOwn
	mineConfig
	pillarOwn
	policyOwn
	publishConfig
	reactionOwn
	renderOwn
	scheduleConfig
	top.Settings
}

// These give the embedded structs names that differ.
type (
	enrolHost      = enrol.HostConfig
	enrolOwn       = enrol.OwnConfig
	eventsConfig   = events.Config
	filesHost      = fileserver.HostConfig
	filesOwn       = fileserver.OwnConfig
	fleetConfig    = fleet.Config
	keyringConfig  = keyring.Config
	mineConfig     = mine.Config
	pillarHost     = pillar.HostConfig
	pillarOwn      = pillar.OwnConfig
	policyHost     = policy.HostConfig
	policyOwn      = policy.OwnConfig
	publishConfig  = publish.Config
	pythonConfig   = pyworker.Config
	quotaConfig    = quota.Config
	reactionHost   = reaction.HostConfig
	reactionOwn    = reaction.OwnConfig
	renderHost     = sls.HostConfig
	renderOwn      = sls.OwnConfig
	scheduleConfig = schedule.Config
	trustConfig    = trust.Config
	turnsConfig    = turns.Config
)

// joinedConfigs are those of the services that have keys in both halves.
type joinedConfigs struct {
	enrolConfig  enrol.Config
	filesConfig  fileserver.Config
	pillarConfig pillar.Config
	policyConfig policy.Config
	renderConfig sls.Config
}

func (c *Config) join() joinedConfigs {
	return joinedConfigs{
		enrol.Config{HostConfig: c.enrolHost, OwnConfig: c.enrolOwn},
		fileserver.Config{HostConfig: c.filesHost, OwnConfig: c.filesOwn},
		pillar.Config{HostConfig: c.pillarHost, OwnConfig: c.pillarOwn},
		policy.Config{HostConfig: c.policyHost, OwnConfig: c.policyOwn},
		sls.Config{HostConfig: c.renderHost, OwnConfig: c.renderOwn, HasPython: c.Mode != pyworker.Off},
	}
}

var (
	tenantName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	hostName   = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	objectID   = regexp.MustCompile(`^[0-2](\.[0-9]+)+$`)
)

// complete checks the table, makes its paths absolute and fills in the defaults.
func (c *Config) complete() error {
	if !tenantName.MatchString(c.name) {
		return c.errorf("", "a tenant's name is up to 63 letters, digits, dots, dashes and underscores, not %q", c.name)
	}
	for _, path := range []*string{
		&c.Cert, &c.Key, &c.AutosignFile, &c.AutorejectFile, &c.AutosignGrainsDir, &c.ClientCA, &c.ClientCRL,
		&c.SignKey, &c.KeySignature, &c.GPGKeyDir,
	} {
		*path = c.file.Path(*path)
	}
	for _, folders := range c.PillarRoots {
		for i := range folders {
			folders[i] = c.file.Path(folders[i])
		}
	}
	for i, folder := range c.LinkRoots {
		if folder == "" {
			return c.errorf("link_roots", "link_roots has an empty path")
		}
		c.LinkRoots[i] = c.file.Path(folder)
	}
	c.MinimumAuthVersion = cmp.Or(c.MinimumAuthVersion, 2)
	c.KeyPeriod = cmp.Or(c.KeyPeriod, new(config.Duration(24*time.Hour)))
	c.KeepJobs = cmp.Or(c.KeepJobs, new(config.Duration(24*time.Hour)))
	c.MaxGitBytes = cmp.Or(c.MaxGitBytes, 64<<30)
	c.MaxAuditRecords = cmp.Or(c.MaxAuditRecords, 100_000)
	for _, service := range []interface{ SetDefaults() }{
		&c.enrolHost, &c.eventsConfig, &c.fleetConfig, &c.pythonConfig, &c.quotaConfig, &c.reactionHost,
		&c.trustConfig, &c.turnsConfig,
	} {
		service.SetDefaults()
	}
	return errors.Join(c.checkAddresses(), c.CompletePython(c.file, c.errorf), c.completeOwn())
}

// completeOwn is the part of complete that is repeated with the tenant's own keys. It changes nothing that the host's table shares.
func (c *Config) completeOwn() error {
	c.StateOutput, c.StateVerbose = strings.ToLower(cmp.Or(c.StateOutput, "full")), cmp.Or(c.StateVerbose, new(true))
	if !slices.Contains(outputter.StateOutputs, c.StateOutput) {
		return c.errorf("state_output", "state_output is one of %s, not %q", strings.Join(outputter.StateOutputs, ", "), c.StateOutput)
	}
	c.enrolOwn.SetDefaults()
	c.publishConfig.SetDefaults()
	return errors.Join(c.checkCertificates(), c.checkExternalAuth(), c.checkOIDC())
}

func (c *Config) checkAddresses() error {
	for i, name := range c.Names {
		if c.Names[i] = canonicalName(name); net.ParseIP(name) != nil || !hostName.MatchString(c.Names[i]) {
			return c.errorf("names", "%q is not a host name, which is all that SNI can carry", name)
		}
	}
	for _, address := range c.Listen {
		if err := config.CheckAddress(address); err != nil {
			return c.errorf("listen", "%w", err)
		}
	}
	if err := config.CheckAddress(c.PublicAddress); c.PublicAddress != "" && err != nil {
		return c.errorf("public_address", "%w", err)
	}
	if u, err := url.Parse(c.Tunnel); c.Tunnel != "" && (err != nil || u.Scheme != "wss" && u.Scheme != "ws") {
		return c.errorf("tunnel", "%q is not a URL such as wss://gate.example.com/tunnel", c.Tunnel)
	}
	if c.PublishPort < 0 || c.PublishPort > math.MaxUint16 {
		return c.errorf("publish_port", "%d is not a port", c.PublishPort)
	}
	if c.MinimumAuthVersion > 3 {
		return c.errorf("minimum_auth_version", "no minion speaks a version above 3")
	}
	return nil
}

func (c *Config) checkCertificates() error {
	switch {
	case (c.Cert == "") != (c.Key == ""):
		return c.errorf("cert", "cert and key go together")
	case c.ACME && c.Cert != "":
		return c.errorf("acme", "choose either acme, or cert and key")
	case c.ACME && len(c.Names) == 0:
		return c.errorf("acme", "acme needs names to get certificates for")
	case c.ClientCA == "" && c.AutosignCerts:
		return c.errorf("autosign_certs", "autosign_certs needs client_ca")
	case c.ClientCA == "" && c.RequireClientCert:
		return c.errorf("require_client_cert", "require_client_cert needs client_ca")
	case c.ClientCA == "" && c.ClientCRL != "":
		return c.errorf("client_crl", "client_crl needs client_ca")
	}
	for oid := range c.CertGrains {
		if !objectID.MatchString(oid) {
			return c.errorf("cert_grains", "%q is not an OID; write, for example, \"1.3.6.1.4.1.34380.1.1.13\" = \"roles\"", oid)
		}
	}
	return nil
}

// errorf returns an error that names the line of a key in the table or, if key is empty, of the table.
func (c *Config) errorf(key, format string, a ...any) error {
	if c.own != nil { // the tenant may be shown it
		return fmt.Errorf(format, a...)
	} else if key == "" {
		return c.file.Errorf(c.table, format, a...)
	}
	return c.file.Errorf(c.key(key), format, a...)
}

// key returns the path in the file of one of the table's keys.
func (c *Config) key(name string) []string { return append(slices.Clip(c.table), name) }

// withLine gives its line to an error from a package that knows keys but not files.
func (c *Config) withLine(err error) error {
	if named, ok := errors.AsType[*config.KeyError](err); ok {
		return c.errorf(named.Key, "%w", err)
	}
	return c.errorf("", "%w", err)
}

// Path returns where a path in the tenant's table leads.
func (c *Config) Path(path string) string { return c.file.Path(path) }

// base returns the folder that the table's relative paths start in.
func (c *Config) base() string { return c.file.Path(".") }

// canonicalName is the form in which host names are compared.
func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
