package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/master"
	straittls "strait/tls"
)

// firstTenant ends a first configuration.
const firstTenant = `default = true # takes the minions that send no name, as stock ones do
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
policy = "policy.yaml"
trusted_grains = [] # grains that only the master may give, such as "roles"
auto_accept = false
`

// firstFiles are written beside a first configuration, where they are missing.
var firstFiles = map[string]string{
	"policy.yaml":       "# Groups, trusted grains and file rules. Edits take effect within a second.\ngroups: {}\n",
	"salt/top.sls":      "base:\n  '*':\n    - hello\n",
	"salt/hello.sls":    "hello:\n  test.show_notification:\n    - text: {{ pillar['greeting'] | yaml_encode }}\n",
	"pillar/top.sls":    "base:\n  '*':\n    - common\n",
	"pillar/common.sls": "greeting: Hello, {{ grains['id'] }}\n",
}

// edgeFile is the name of the edge's configuration, where that is beside the master's.
const edgeFile = "edge.toml"

// A firstSetup is what init is asked to write.
type firstSetup struct {
	tenant, dataDir    string
	listen, names      []string
	domain, edgeListen string // without a domain there is no edge
	acme               straittls.ACMEConfig
}

func (a *app) initCommand() *cobra.Command {
	var s firstSetup
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a first configuration, with one tenant, a store key and a small tree beside it",
		Long: "Write a first configuration, with one tenant, a store key and a small tree beside it.\n\n" +
			"Minions reach this master directly, on Salt's ports. With --domain, init writes edge.toml too, and all share\n" +
			"port 443: each tenant's minions as TENANT.DOMAIN, and the console and the API as console.DOMAIN. The console gets\n" +
			"its certificate through ACME, which accepts the CA's terms.",
		Example: "  master init --data-dir /var/lib/strait\n  master init --data-dir /var/lib/strait --tenant acme --domain salt.example.com",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.domain == "" && (cmd.Flags().Changed("edge-listen") || cmd.Flags().Changed("domain") || s.acme != straittls.ACMEConfig{}) {
				return misuse("an edge needs a domain; give one, such as --domain salt.example.com")
			}
			s.tenant = cmp.Or(a.tenant, "main")
			if err := s.complete(); err != nil {
				return err
			}
			return s.write(cmd, *a.configPath)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&s.listen, "listen", nil, "an `address` for minions; may be repeated (default :4506 and :4505; with --domain, 127.0.0.1:4506)")
	flags.StringVar(&s.dataDir, "data-dir", "data", "the `folder` for keys and jobs, from that of the configuration")
	flags.StringSliceVar(&s.names, "name", []string{}, "a host `name` of the tenant's; may be repeated")
	flags.StringVar(&s.domain, "domain", "", "also write edge.toml, for an edge on this host that serves the names under this `domain`")
	flags.StringVar(&s.edgeListen, "edge-listen", ":443", "with --domain, the edge's `address`")
	flags.StringVar(&s.acme.Email, "acme-email", "", "with --domain, the `address` at which the CA can reach you")
	flags.StringVar(&s.acme.Directory, "acme-directory", "", "with --domain, the `URL` of another CA than Let's Encrypt")
	flags.StringVar(&s.acme.CACerts, "acme-ca-certs", "", "a `file` with the roots for that URL")
	return cmd
}

// complete fills in the addresses that follow from the flags, and checks them.
func (s *firstSetup) complete() (err error) {
	if s.acme.CACerts != "" {
		if s.acme.CACerts, err = filepath.Abs(s.acme.CACerts); err != nil {
			return err
		}
	}
	s.domain = strings.ToLower(strings.Trim(strings.TrimPrefix(s.domain, "*"), "."))
	if strings.ContainsAny(s.domain, ":/") || net.ParseIP(s.domain) != nil {
		return misuse("--domain takes a domain name alone, such as salt.example.com")
	}
	switch {
	case len(s.listen) > 0:
	case s.domain == "":
		s.listen = []string{":4506"}
	default:
		s.listen = []string{"127.0.0.1:4506"}
	}
	for _, address := range append([]string{s.edgeListen}, s.listen...) {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return misuse("%q is not an address such as :4506 or 192.0.2.1:443", address)
		}
	}
	host, port, _ := net.SplitHostPort(s.listen[0])
	if s.domain == "" && len(s.listen) == 1 && port == "4506" {
		s.listen = append(s.listen, net.JoinHostPort(host, "4505"))
	}
	return nil
}

// A tomlText is a configuration that is being written.
type tomlText struct{ strings.Builder }

func (t *tomlText) line(key string, v any, comment string) {
	fmt.Fprintln(t, strings.TrimSuffix(key+" = "+tomlValue(v)+" # "+comment, " # "))
}

func (s *firstSetup) masterText() string {
	var t tomlText
	if s.domain == "" {
		t.line("listen", s.listen, "stock ZeroMQ minions check for a connection to their publish_port, 4505 by default")
		t.WriteString("# proxy_from = [\"127.0.0.1\"] # needed behind an edge whose route has proxy_protocol = true\n")
	} else {
		s.writeDomainKeys(&t)
	}
	t.line("data_dir", s.dataDir, "")
	t.line("store_key", master.StoreKeyFile, "keep a copy elsewhere")
	s.writeACME(&t, "for the console's certificate")
	fmt.Fprintf(&t, "\n[%s]\n", toml.Key{"tenant", s.tenant})
	if s.domain == "" || len(s.names) > 0 {
		t.line("names", s.names, "that minions ask for by SNI")
	}
	return t.String() + firstTenant
}

// write writes nothing unless the configuration loads and would replace no file.
func (s *firstSetup) write(cmd *cobra.Command, path string) error {
	dir := filepath.Dir(path)
	edgePath := filepath.Join(dir, edgeFile)
	configs := map[string]string{path: s.masterText()}
	if s.domain != "" {
		configs[edgePath] = s.edgeText()
	}
	for _, name := range []string{path, edgePath} {
		if _, err := os.Lstat(name); err == nil && configs[name] != "" {
			return fmt.Errorf("%s exists already, and is left as it is", name)
		}
	}
	cfg, err := master.ParseConfig(path, configs[path])
	if err != nil {
		return err
	}
	for name, text := range firstFiles {
		if err := writeNew(filepath.Join(dir, name), text); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	if s.domain != "" {
		if err := os.MkdirAll(filepath.Join(dir, edgeFolder), 0o755); err != nil {
			return err
		}
	}
	advice, err := master.CreateStoreKey(cfg.StoreKey)
	if err != nil {
		return err
	}
	for name, text := range configs {
		if err := writeNew(name, text); err != nil {
			return err
		}
	}
	cmd.PrintErrln(advice)
	if err := checkEdgeBeside(path, cfg); err != nil {
		remark(cmd, "warning: %v", err)
	}
	s.printNextSteps(cmd, cfg, path, edgePath)
	return nil
}

func (s *firstSetup) printNextSteps(cmd *cobra.Command, cfg *master.Config, path, edgePath string) {
	serve := daemon.Command("master serve") + " --config " + path
	if s.domain != "" {
		s.printDomainSteps(cmd, cfg, path, edgePath)
		return
	}
	if _, port, _ := net.SplitHostPort(s.listen[0]); len(s.listen) == 1 && port != "0" {
		cmd.PrintErrf("On one port, give each stock ZeroMQ minion publish_port: %s\n", port)
	}
	cmd.PrintErrf("Wrote %s, for minions that connect directly; --domain writes one for an edge. Start the master with:\n\n  %s\n", path, serve)
}

func tomlValue(v any) string {
	line, _ := toml.Marshal(map[string]any{"v": v}) // strings, and lists of them, always marshal
	return strings.TrimSpace(strings.TrimPrefix(string(line), "v ="))
}

// writeNew never replaces a file.
func writeNew(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
