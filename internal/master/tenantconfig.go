package master

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/url"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"strait/internal/config"
	"strait/internal/fileserver"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/sls"
	"strait/internal/top"
)

// TenantConfig is a [tenant.NAME] table. Every key is optional, and one that Salt has too keeps Salt's meaning.
type TenantConfig struct {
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

	// What a minion's connection must have.
	RequireTLS        bool `toml:"require_tls"`
	RequireClientCert bool `toml:"require_client_cert"` // implies RequireTLS

	// Who may enrol.
	AutoAccept        bool              `toml:"auto_accept"`
	AutosignFile      string            `toml:"autosign_file"`
	AutorejectFile    string            `toml:"autoreject_file"`
	AutosignGrainsDir string            `toml:"autosign_grains_dir"`
	AutosignCerts     bool              `toml:"autosign_certs"`
	ClientCA          string            `toml:"client_ca"`
	ClientCRL         string            `toml:"client_crl"`
	CertGrains        map[string]string `toml:"cert_grains"` // by OID
	AllowKeyRevoke    *bool             `toml:"allow_minion_key_revoke"`

	// Signatures and keys.
	SignMasterKey      Switch           `toml:"master_sign_pubkey"`
	SignKey            string           `toml:"master_sign_key"`
	KeySignature       string           `toml:"master_pubkey_signature"`
	SignPublishes      Switch           `toml:"sign_pub_messages"`
	RequireSigned      Switch           `toml:"require_minion_sign_messages"`
	RequireSignedFiles Switch           `toml:"require_minion_sign_fileserver_messages"`
	MinimumAuthVersion int              `toml:"minimum_auth_version"`
	KeyPeriod          *config.Duration `toml:"publish_session"`
	RequestTTL         config.Duration  `toml:"request_server_ttl"`

	// Jobs.
	Timeout       config.Duration  `toml:"timeout"`
	GatherTimeout config.Duration  `toml:"gather_job_timeout"`
	KeepJobs      *config.Duration `toml:"keep_jobs_seconds"`

	// What minions may ask of each other, and git hosts of the master.
	Peer          MinionRights `toml:"peer"`
	MineGet       MinionRights `toml:"mine_get"`
	WebhookSecret string       `toml:"webhook_secret"`

	// Trees and policy.
	PillarRoots       map[string][]string `toml:"pillar_roots"`
	LinkRoots         []string            `toml:"link_roots"` // further folders that a symlink in a root may lead into
	TrustedCommandTTL *config.Duration    `toml:"trusted_command_ttl"`
	SaltOptions       map[string]any      `toml:"salt_options"` // more master options, for templates
	policyConfig
	filesConfig
	pillarConfig
	renderConfig
	top.Settings

	TenantLimits

	name               string
	file               *config.File
	table              []string // where in the file its keys are
	settings           string   // the text of the table, if the tenant was added by command
	uncheckedSignature bool
}

// These give the embedded structs names that differ.
type (
	policyConfig = policy.Config
	filesConfig  = fileserver.Config
	pillarConfig = pillar.Config
	renderConfig = sls.Config
)

// TenantLimits bound what one tenant's minions can make the master do.
type TenantLimits struct {
	MaxMinions          int         `toml:"max_minions"` // no limit if zero, as in Salt
	MaxPendingKeys      int         `toml:"max_pending_keys"`
	MaxStreams          int         `toml:"max_streams"`
	MaxStreamsPerMinion int         `toml:"max_streams_per_minion"`
	MaxSignIns          int         `toml:"max_sign_ins"` // in flight
	MaxRenders          int         `toml:"max_renders"`  // in flight
	MaxWaiting          int         `toml:"max_waiting"`  // sign-ins, and renders
	MaxStoredBytes      config.Size `toml:"max_stored_bytes"`
	MaxStoredPerMinion  config.Size `toml:"max_stored_bytes_per_minion"`
	MaxGrainsSize       config.Size `toml:"max_grains_size"`
	MaxEventSize        config.Size `toml:"max_event_size"`
	MaxEventRate        config.Size `toml:"max_event_rate"` // a second
	MaxEventBacklog     config.Size `toml:"max_event_backlog"`
	MaxAuditRecords     int         `toml:"max_audit_records"`
}

func (l *TenantLimits) setDefaults() {
	l.MaxMinions = cmp.Or(l.MaxMinions, math.MaxInt)
	l.MaxPendingKeys = cmp.Or(l.MaxPendingKeys, 10_000)
	l.MaxStreams = cmp.Or(l.MaxStreams, 1_000_000)
	l.MaxStreamsPerMinion = cmp.Or(l.MaxStreamsPerMinion, 32)
	l.MaxSignIns = cmp.Or(l.MaxSignIns, runtime.GOMAXPROCS(0))
	l.MaxRenders = cmp.Or(l.MaxRenders, runtime.GOMAXPROCS(0))
	l.MaxWaiting = cmp.Or(l.MaxWaiting, 200_000)
	l.MaxStoredBytes = cmp.Or(l.MaxStoredBytes, 64<<30)
	l.MaxStoredPerMinion = cmp.Or(l.MaxStoredPerMinion, max(l.MaxStoredBytes/8, 256<<20))
	l.MaxGrainsSize = cmp.Or(l.MaxGrainsSize, 4<<20)
	l.MaxEventSize = cmp.Or(l.MaxEventSize, 1<<20)
	l.MaxEventRate = cmp.Or(l.MaxEventRate, 4<<20)
	l.MaxEventBacklog = cmp.Or(l.MaxEventBacklog, 64<<20)
	l.MaxAuditRecords = cmp.Or(l.MaxAuditRecords, 100_000)
}

// Puppet's pp_role and pp_environment.
var defaultCertGrains = map[string]string{"1.3.6.1.4.1.34380.1.1.13": "roles", "1.3.6.1.4.1.34380.1.1.12": "stage"}

var (
	tenantName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	hostName   = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	objectID   = regexp.MustCompile(`^[0-2](\.[0-9]+)+$`)
)

// complete checks the table, makes its paths absolute and fills in the defaults.
func (c *TenantConfig) complete() error {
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
	if c.CertGrains == nil {
		c.CertGrains = defaultCertGrains
	}
	c.AllowKeyRevoke = cmp.Or(c.AllowKeyRevoke, new(true))
	c.MinimumAuthVersion = cmp.Or(c.MinimumAuthVersion, 2)
	c.KeyPeriod = cmp.Or(c.KeyPeriod, new(config.Duration(24*time.Hour)))
	c.Timeout = cmp.Or(c.Timeout, config.Duration(5*time.Second))
	c.GatherTimeout = cmp.Or(c.GatherTimeout, config.Duration(10*time.Second))
	c.KeepJobs = cmp.Or(c.KeepJobs, new(config.Duration(24*time.Hour)))
	c.TrustedCommandTTL = cmp.Or(c.TrustedCommandTTL, new(config.Duration(time.Second)))
	c.setDefaults()
	return errors.Join(c.checkAddresses(), c.checkCertificates())
}

func (c *TenantConfig) checkAddresses() error {
	for i, name := range c.Names {
		if c.Names[i] = canonicalName(name); net.ParseIP(name) != nil || !hostName.MatchString(c.Names[i]) {
			return c.errorf("names", "%q is not a host name, which is all that SNI can carry", name)
		}
	}
	for _, address := range c.Listen {
		if err := checkAddress(address); err != nil {
			return c.errorf("listen", "%w", err)
		}
	}
	if err := checkAddress(c.PublicAddress); c.PublicAddress != "" && err != nil {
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

func (c *TenantConfig) checkCertificates() error {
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
func (c *TenantConfig) errorf(key, format string, a ...any) error {
	if key == "" {
		return c.file.Errorf(c.table, format, a...)
	}
	return c.file.Errorf(c.key(key), format, a...)
}

// key returns the path in the file of one of the table's keys.
func (c *TenantConfig) key(name string) []string { return append(slices.Clip(c.table), name) }

// blame gives its line to an error from a package that knows keys but not files. Such an error starts with the key.
func (c *TenantConfig) blame(err error) error {
	key := err.Error()
	if end := strings.IndexAny(key, ": "); end >= 0 {
		key = key[:end]
	}
	return c.errorf(key, "%w", err)
}

// Path returns where a path in the tenant's table leads.
func (c *TenantConfig) Path(path string) string { return c.file.Path(path) }

// base returns the folder that the table's relative paths start in.
func (c *TenantConfig) base() string { return c.file.Path(".") }

// canonicalName is the form in which host names are compared.
func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
