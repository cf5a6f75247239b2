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
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/minion/relay"
	"strait/internal/textfile"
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
	text, err := textfile.Read(path)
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
	text, err := textfile.Read(path)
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
	cfg.Relay.Users = f.relayUsers()
	cfg.isRelay = f.root.Has("relay_users") || f.root.Has("relay_listen") || f.root.Has("relay_publish_listen") || cfg.saltDir != ""
	cfg.Relay.Users.UIDs = append(cfg.Relay.Users.UIDs, cfg.stockUIDs()...)
	cfg.relayKeys, f.asked = f.asked, shared

	f.trust(&cfg.Agent)
	f.behaviour(&cfg.Agent)
	cfg.agentKeys = f.asked
	f.refuseSlips(cfg.Keys())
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
	if err := c.file.checkModuleLimits(); err != nil {
		return err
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
	return c.checkStockMinionVerifies()
}
