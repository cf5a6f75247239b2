package cli

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/tenant"
)

// privateDomains are those under which no public CA issues: see RFC 2606, RFC 6762 and RFC 8375.
var privateDomains = []string{
	"test", "example", "invalid", "localhost", "local", "internal", "home.arpa", "example.com", "example.net", "example.org",
}

const (
	httpsPort  = 443
	edgeFolder = "edge.d" // of included files, beside the edge's configuration
)

// backend returns the address at which an edge on this host reaches the master.
func (s *firstSetup) backend() (host, port string) {
	host, port, _ = net.SplitHostPort(s.listen[0]) // complete has checked it
	if host == "" || host == "localhost" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return host, port
}

func (s *firstSetup) edgePort() int {
	_, text, _ := net.SplitHostPort(s.edgeListen) // complete has checked it
	port, _ := net.LookupPort("tcp", text)        // the edge reports one that is wrong
	return port
}

// usesACME is false where Let's Encrypt could only refuse, unless another CA is named. It calls on port 443 alone.
func (s *firstSetup) usesACME() bool {
	private := slices.ContainsFunc(privateDomains, func(d string) bool { return strings.HasSuffix("."+s.domain, "."+d) })
	return s.acme.Directory != "" || strings.Contains(s.domain, ".") && !private && s.edgePort() == httpsPort
}

func (s *firstSetup) tunnelName() string { return tenant.TunnelLabel + "." + s.domain }

func (s *firstSetup) writeDomainKeys(t *tomlText) {
	edge, _ := s.backend()
	if strings.HasPrefix(edge, "127.") { // the system calls all of 127.0.0.0/8 from one address
		edge = "127.0.0.1"
	}
	t.line("domain", s.domain, "each tenant is NAME.DOMAIN, and the console is console.DOMAIN")
	if s.edgePort() != httpsPort {
		t.line("public_port", s.edgePort(), "the edge's")
	}
	t.line("listen", s.listen, "")
	t.line("proxy_from", []string{edge}, "the edge, whose route has proxy_protocol = true")
}

func (s *firstSetup) writeACME(t *tomlText, purpose string) {
	if !s.usesACME() {
		return
	}
	fmt.Fprintf(t, "\n[acme] # %s; using it accepts the CA's terms\n", purpose)
	for _, key := range [][2]string{{"email", s.acme.Email}, {"directory", s.acme.Directory}, {"ca_certs", s.acme.CACerts}} {
		if key[1] != "" {
			t.line(key[0], key[1], "")
		}
	}
}

// edgeText has a tunnel only with ACME, since the proxies that make one necessary accept no private CA.
func (s *firstSetup) edgeText() string {
	var t tomlText
	t.line("listen", []string{s.edgeListen}, "")
	t.line("include", []string{edgeFolder + "/*.toml"}, "further routes, read at each reload")
	if s.usesACME() {
		t.line("data_dir", filepath.Clean(s.dataDir)+"-edge", "")
		t.WriteString("\n[tunnel] # for minions behind a proxy that inspects TLS\n")
		t.line("names", []string{s.tunnelName()}, "")
	}
	s.writeACME(&t, "for the tunnel's certificate")
	t.WriteString("\n[[route]] # the console, and every tenant\n")
	t.line("names", append([]string{"*." + s.domain}, s.names...), "")
	t.line("backends", []string{net.JoinHostPort(s.backend())}, "")
	t.line("proxy_protocol", true, "the master lists this edge in proxy_from")
	return t.String()
}

func (s *firstSetup) printDomainSteps(cmd *cobra.Command, cfg *master.Config, path, edgePath string) {
	command := func(words string) string { return daemon.Command("master "+words) + " --config " + path }
	cmd.PrintErrf("Wrote %s and %s.\n\nPoint the domain's names at this host in DNS, with AAAA records too if it has IPv6:\n\n", path, edgePath)
	for _, name := range append([]string{"*." + s.domain}, s.names...) {
		cmd.PrintErrf("  %s.  IN  A  THIS_HOSTS_ADDRESS\n", name)
	}
	cmd.PrintErrf("\nStart both:\n\n  %s\n  %s --config %s\n", command("serve"), daemon.Command("edge serve"), edgePath)
	cmd.PrintErrf("\nAdd a login for yourself, and a first customer:\n\n  %s\n  %s\n",
		command("user add NAME --operator"), command("tenant add NAME --self-service"))
	cmd.PrintErrf("\nThe console and the API are at %s\n", cfg.PublicURL())
	if !s.usesACME() {
		cmd.PrintErrf("Let's Encrypt cannot certify that address, so the certificate is from the host's own CA. Have browsers and\n"+
			"--ca-file trust that, or set cert and key under [api]. To print it:\n\n  %s\n", command("pki host-ca.crt"))
		return
	}
	tunnel := strings.Replace(cfg.PublicURL(), "https://"+cfg.ConsoleName(), "wss://"+s.tunnelName(), 1)
	cmd.PrintErrf("Behind a proxy that inspects TLS, a minion joins with --tunnel %s/tunnel\n"+
		"Both get their certificates through ACME. Starting them accepts the CA's terms.\n", tunnel)
}
