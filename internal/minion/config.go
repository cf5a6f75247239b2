// Package minion is what the minion command does: it reads the configuration,
// runs the relay or the agent, joins a master, and finds where a way to one breaks.
//
//	cfg, err := minion.Load("/etc/strait/minion.yaml")
//	healthy, err := minion.Doctor(ctx, cfg, os.Stdout)
//
// The file has the form of Salt's minion file, without include. To run a relay
// or an agent with no file, use packages relay and agent.
package minion

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/minion/grains"
	"strait/internal/minion/relay"
	"strait/internal/value"
)

// idFile keeps an id that was not configured, so that a change of host name does not make a new minion.
const idFile = "minion_id"

// A Config is a minion's file, read and checked.
type Config struct {
	Agent agent.Config
	Relay relay.Config

	file    *file
	isRelay bool   // the file has one of the relay's own keys
	saltDir string // the stock minion's configuration folder, if the file names it
	// The settings that the relay reads, and those that the agent does.
	relayKeys, agentKeys []string
}

// DefaultPath returns where the configuration is when nothing says otherwise.
func DefaultPath() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("ProgramData"), "Strait", "minion.yaml")
	}
	return "/etc/strait/minion.yaml"
}

// Load reads a configuration that must name a master. It reports every fault,
// each by file and line, and writes nothing.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; write one with %q, or name it with --config", err, daemon.Command("minion join TOKEN"))
	} else if err != nil {
		return nil, err
	}
	cfg, err := parse(path, text)
	if err == nil && len(cfg.Agent.Masters) == 0 {
		err = fmt.Errorf("%s:%d: master is not set", path, cfg.file.line("master"))
		if unused := cfg.Unused(); unused != "" {
			err = fmt.Errorf("%w; %s", err, unused)
		}
	}
	return cfg, err
}

// LoadLocal is Load for work that needs no master, and so no file either.
func LoadLocal(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return parse(path, text)
}

// checkPath guards against the master's or the edge's file, which STRAIT_CONFIG names for them too.
func checkPath(path string) error {
	if filepath.Ext(path) == ".toml" {
		return fmt.Errorf("%s is TOML, as the master's and the edge's files are; name the minion's YAML file with --config, or unset STRAIT_CONFIG", path)
	}
	return nil
}

func parse(path string, text []byte) (*Config, error) {
	f, err := parseFile(path, text)
	if err != nil {
		return nil, cmp.Or(checkPath(path), err)
	}
	cfg := &Config{file: f}
	cfg.Agent = agent.Config{Masters: f.masters(), Failover: f.failover(), Dial: f.route(), PKIDir: f.pkiDir()}
	cfg.Agent.ID = f.id(cfg.Agent.PKIDir)
	shared := slices.Clone(f.asked)

	cfg.Relay = relay.Config{
		Masters: cfg.Agent.Masters, Dial: cfg.Agent.Dial,
		Listen: f.listener("relay_listen", saltRequestPort), PublishListen: f.listener("relay_publish_listen", saltPublishPort),
	}
	cfg.saltDir = f.filename("salt_config_dir")
	cfg.isRelay = f.root.Has("relay_listen") || f.root.Has("relay_publish_listen") || cfg.saltDir != ""
	cfg.relayKeys, f.asked = f.asked, shared

	f.trust(&cfg.Agent)
	f.behaviour(&cfg.Agent)
	cfg.agentKeys = f.asked
	return cfg, errors.Join(f.faults...)
}

// Keys returns the settings that the relay or the agent looked for.
func (c *Config) Keys() []string { return slices.Concat(c.relayKeys, c.agentKeys) }

// Unused describes in one line the settings that neither the relay nor the agent reads. It is empty if there are none.
func (c *Config) Unused() string { return c.unusedBut(c.Keys()) }

func (c *Config) unusedBut(known []string) string {
	if notes := c.file.unused(known); notes != nil {
		return "these keys are not used: " + strings.Join(notes, ", ")
	}
	return ""
}

// Check goes as far towards starting as it can without writing or connecting.
func (c *Config) Check() error {
	if c.isRelay {
		return c.checkRelay()
	}
	if _, err := agent.ReadKey(c.Agent.PKIDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, err := agent.New(c.Agent, zap.NewNop())
	return err
}

// Summary says in a few lines where the configuration leads.
func (c *Config) Summary() string {
	var b strings.Builder
	route := c.Agent.Dial
	for _, m := range c.Agent.Masters {
		for _, s := range []dial.Stream{dial.Request, dial.Publish} {
			addr, name := m.Endpoint(s)
			if route.Plain {
				fmt.Fprintf(&b, "%s %s without TLS", s, addr)
			} else {
				fmt.Fprintf(&b, "%s %s as %s", s, addr, name)
			}
			if route.Tunnel != nil {
				addr = route.Destination(m)
				fmt.Fprintf(&b, ", in the tunnel to %s", addr)
			}
			if route.Proxy.Carries(addr) {
				fmt.Fprintf(&b, ", through %s://%s", route.Proxy.URL.Scheme, route.Proxy.Addr())
			}
			b.WriteString("\n")
		}
	}
	return b.String() + c.file.path + " is valid\n"
}

func (c *Config) checkRelay() error {
	f := c.file
	if c.Relay.Listen == c.Relay.PublishListen && !strings.HasSuffix(c.Relay.Listen, ":0") {
		return fmt.Errorf("%s:%d: relay_listen and relay_publish_listen must differ", f.path, max(f.line("relay_listen"), f.line("relay_publish_listen")))
	}
	if err := c.Relay.Check(); err != nil {
		return fmt.Errorf("%s:%d: %w", f.path, f.line("master"), err)
	}
	return nil
}

func (f *file) failover() bool {
	kind := strings.ToLower(f.text("master_type", "str"))
	if kind != "str" && kind != "failover" {
		f.fail("master_type", "%q is not supported; use failover or str", kind)
	}
	return kind == "failover"
}

// listener reads an address to listen on. A bare port means loopback.
func (f *file) listener(name string, port int) string {
	addr := f.text(name, strconv.Itoa(port))
	if !strings.Contains(addr, ":") {
		addr = "127.0.0.1:" + addr
	}
	host, service, err := net.SplitHostPort(addr)
	if _, badPort := strconv.ParseUint(service, 10, 16); err != nil || badPort != nil || host != "" && !isHost(host) {
		f.fail(name, "%q is not an address and port, such as 127.0.0.1:%d", f.text(name, ""), port)
	}
	return addr
}

// pkiDir is "pki" beside the file, unless Salt's keys say otherwise.
func (f *file) pkiDir() string {
	root, dir := f.filename("root_dir"), f.text("pki_dir", "")
	switch {
	case dir == "" && root == "":
		return f.beside("pki")
	case dir != "" && !filepath.IsAbs(dir):
		return f.beside(dir)
	}
	return underRoot(root, cmp.Or(dir, "/etc/salt/pki/minion"))
}

// underRoot applies root_dir as Salt does: to every path that is not inside it already.
func underRoot(root, path string) string {
	if rel, err := filepath.Rel(root, path); root == "" || err == nil && filepath.IsLocal(rel) {
		return path
	}
	return filepath.Join(root, strings.TrimPrefix(path, filepath.VolumeName(path)))
}

func (f *file) id(pkiDir string) string {
	id := f.text("id", "")
	if id == "" {
		id = defaultID(filepath.Dir(f.path), pkiDir)
	}
	if err := auth.CheckID(id); err != nil {
		f.fail("id", "%w", err)
	}
	return id
}

// defaultID returns the id kept in the first of dirs that has one, or else the machine's name.
func defaultID(dirs ...string) string {
	for _, dir := range dirs {
		text, _ := os.ReadFile(filepath.Join(dir, idFile))
		if id := strings.Trim(string(text), "\ufeff \t\r\n"); id != "" {
			return id
		}
	}
	return grains.FQDN()
}

// trust reads how the agent and its master prove themselves to each other.
func (f *file) trust(a *agent.Config) {
	if finger := f.text("master_finger", ""); finger != "" {
		sum, err := dial.ParseFingerprint(finger)
		if err != nil {
			f.fail("master_finger", "%w", err)
		}
		a.MasterFinger = strings.ReplaceAll(fmt.Sprintf("% x", sum), " ", ":")
	}
	// The signature is checked at every sign-in, so either key asks for the same.
	verify, always := f.flag("verify_master_pubkey_sign", false), f.flag("always_verify_signature", false)
	name := f.text("master_sign_key_name", "master_sign")
	var err error
	if verify || always {
		if a.SigningKey, err = agent.ReadPublicKey(filepath.Join(a.PKIDir, name+".pub")); err != nil {
			line := max(f.line("verify_master_pubkey_sign"), f.line("always_verify_signature"))
			f.failAt(line, "verify_master_pubkey_sign", "%w; it must hold the master's signing key, from %q",
				err, daemon.Command("master pki master_sign.pub"))
		}
	}
	a.Suite, err = auth.ParseSuite(f.text("encryption_algorithm", ""), f.text("signing_algorithm", ""))
	if errors.Is(err, auth.ErrEncryption) {
		f.fail("encryption_algorithm", "expected OAEP-SHA1 or OAEP-SHA224")
	} else if err != nil {
		f.fail("signing_algorithm", "expected PKCS1v15-SHA1 or PKCS1v15-SHA224")
	}
	a.SignMessages = f.flag("minion_sign_messages", false)
	a.SignFileRequests = f.flag("minion_sign_fileserver_messages", false)
	a.SignedPublishes = f.flag("sign_pub_messages", false)
}

func (f *file) behaviour(a *agent.Config) {
	var ok bool
	if a.Grains, ok = f.get("grains").(*value.Map); !ok && f.get("grains") != nil {
		f.fail("grains", "expected a map, such as {roles: [web]}")
	}
	if f.root.Get("transport") == "tcp" { // any other is reported as not used
		f.get("transport")
	}
	a.GrainsFile = f.beside("grains")
	a.AutosignGrains = f.list("autosign_grains")
	a.SaltEnv, a.PillarEnv = f.text("saltenv", ""), f.text("pillarenv", "")
	if f.flag("pillarenv_from_saltenv", false) {
		a.PillarEnv = cmp.Or(a.PillarEnv, a.SaltEnv)
	}
	a.AcceptanceWait = f.duration("acceptance_wait_time", time.Second)
	a.AcceptanceWaitMax = f.duration("acceptance_wait_time_max", time.Second)
	a.ReconnectWait = f.duration("recon_default", time.Millisecond)
	a.ReconnectWaitMax = f.duration("recon_max", time.Millisecond)
	a.RequestTimeout = f.duration("request_channel_timeout", time.Second)
}
