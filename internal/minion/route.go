package minion

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"strait/internal/minion/dial"
	"strait/internal/minion/proxyauth"
	"strait/internal/value"
)

// Salt's own ports.
const (
	saltRequestPort = 4506
	saltPublishPort = 4505
)

var hostName = regexp.MustCompile(`^(?i)[a-z0-9_][a-z0-9_-]*(\.[a-z0-9_][a-z0-9_-]*)*\.?$`)

// masters reads where the masters are, in the order to try them.
func (f *file) masters() []dial.Master {
	port := cmp.Or(f.port("master_port"), saltRequestPort)
	common := dial.Master{PublishPort: f.port("publish_port"), SNI: f.serverName("master_sni"), PublishSNI: f.serverName("publish_sni")}
	if f.flag("publish_port_shared", common.PublishPort == 0) {
		common.PublishPort = 0
	} else {
		common.PublishPort = cmp.Or(common.PublishPort, dial.Advertised)
	}

	var masters []dial.Master
	for i, text := range f.list("master") {
		m, err := parseMaster(text, port, common)
		if err != nil {
			f.failAt(f.line("master", i), "master", "%w", err)
		}
		masters = append(masters, m)
	}
	// master_shuffle is the older name.
	if f.flag("random_master", f.flag("master_shuffle", false)) {
		rand.Shuffle(len(masters), func(i, j int) { masters[i], masters[j] = masters[j], masters[i] })
	}
	return masters
}

func (f *file) serverName(name string) string {
	text := f.text(name, "")
	if text != "" && !isHost(text) {
		f.fail(name, "%q is not a host name", text)
	}
	return text
}

func isHost(text string) bool {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Zone() == "" || hostName.MatchString(ip.Zone())
	}
	return len(text) <= 254 && hostName.MatchString(text)
}

// parseMaster reads a name, an address, either with a port, or a tcp:// URL.
// What the text leaves out comes from port and m.
func parseMaster(text string, port int, m dial.Master) (dial.Master, error) {
	host := strings.TrimSpace(text)
	if strings.Contains(host, "@") {
		return m, errors.New("a master's address takes no user or password")
	}
	if strings.Contains(host, "://") {
		u, err := url.Parse(host)
		if err != nil || u.Scheme != "tcp" || strings.Trim(u.Path, "/") != "" {
			return m, fmt.Errorf("%q is not a URL such as tcp://salt.example.com:443/?publish_sni=NAME", text)
		}
		if err := applyQuery(&m, u.RawQuery); err != nil {
			return m, err
		}
		host = u.Host
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		if port, err = parsePort(p); err != nil {
			return m, err
		}
		host = h
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if !isHost(host) {
		return m, fmt.Errorf("%q is not a host name, an address, HOST:PORT or a tcp:// URL", text)
	}
	m.Addr = net.JoinHostPort(host, strconv.Itoa(port))
	return m, nil
}

func applyQuery(m *dial.Master, raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return err
	}
	for key := range query {
		switch v := query.Get(key); {
		case key == "publish_port":
			if m.PublishPort, err = parsePort(v); err != nil {
				return fmt.Errorf("publish_port: %w", err)
			}
		case key != "publish_sni" && key != "master_sni":
			return fmt.Errorf("unknown parameter %q; there are master_sni, publish_sni and publish_port", key)
		case !isHost(v):
			return fmt.Errorf("%s: %q is not a host name", key, v)
		case key == "publish_sni":
			m.PublishSNI = v
		default:
			m.SNI = v
		}
	}
	return nil
}

// route reads the way to the masters.
func (f *file) route() dial.Config {
	cfg := dial.Config{
		Proxy:       f.proxy(),
		LocalDNS:    !f.flag("defer_dns", true),
		OuterCAs:    f.certificates("proxy_ca"),
		NoMultiplex: !f.flag("multiplex", true),
		RetryDNS:    f.duration("retry_dns", time.Second),
		Timeout:     f.duration("connect_timeout", time.Second),
		CAs:         f.certificates("ssl.ca_certs"),
		CertFile:    f.filename("ssl.certfile"),
		KeyFile:     f.filename("ssl.keyfile"),
	}
	if _, ok := f.get("ssl").(*value.Map); !ok {
		cfg.Plain = !f.flag("ssl", true)
	}
	var err error
	if text := f.text("ssl.ca_fingerprint", ""); text != "" {
		if cfg.Fingerprint, err = dial.ParseFingerprint(text); err != nil {
			f.fail("ssl.ca_fingerprint", "%w", err)
		}
	}
	if cfg.CertFile != "" {
		cfg.KeyFile = cmp.Or(cfg.KeyFile, cfg.CertFile)
		if _, err := dial.ReadCertificate(cfg.CertFile, cfg.KeyFile); err != nil {
			f.fail("ssl.certfile", "%w", err)
		}
	} else if cfg.KeyFile != "" {
		f.fail("ssl.keyfile", "needs ssl.certfile too")
	}
	if text := f.text("tunnel", ""); text != "" {
		if cfg.Tunnel, err = dial.ParseTunnel(text); err != nil {
			f.fail("tunnel", "%w", err)
		} else if cfg.Plain {
			f.fail("tunnel", "the edge routes a tunnel by the TLS inside it, so ssl cannot be false")
		}
	}
	// Outside ssl these would be ignored, and the master trusted on other terms than meant.
	for _, key := range []string{"ca_certs", "ca_fingerprint", "certfile", "keyfile"} {
		if f.root.Has(key) {
			f.fail(key, "belongs under ssl, as in \"ssl: {%s: ...}\"", key)
		}
	}
	return cfg
}

// proxy reads the file's proxy or else the environment's. It may return nil.
func (f *file) proxy() *dial.Proxy {
	host, port := f.text("proxy_host", ""), f.port("proxy_port")
	user, password := f.text("proxy_username", ""), f.text("proxy_password", "")
	except, login := f.list("no_proxy"), f.proxyAuth()

	p := &dial.Proxy{}
	var err error
	if host == "" {
		if p, err = dial.ProxyFromEnv(os.Getenv); err != nil {
			f.faults = append(f.faults, err)
		}
		if p == nil {
			return nil
		}
	} else {
		if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
			host = "[" + host + "]"
		}
		if p.URL, err = dial.ParseProxy(host); err != nil {
			f.fail("proxy_host", "%w", err)
			return nil
		}
		switch {
		case p.URL.Port() != "":
		case port != 0:
			p.URL.Host = net.JoinHostPort(p.URL.Hostname(), strconv.Itoa(port))
		case !strings.Contains(host, "://"):
			p.URL.Host = net.JoinHostPort(p.URL.Hostname(), "3128")
		}
	}
	if user != "" {
		p.URL.User = url.UserPassword(user, password)
	} else if password != "" {
		f.fail("proxy_password", "needs proxy_username too")
	}
	p.Except, p.Auth = append(p.Except, except...), login
	p.Auth.BasicFirst = !strings.ContainsAny(p.Login().User, `\@`) // a domain's password waits for the proxy's challenge
	if err := p.Check(); err != nil {
		f.failAt(max(f.line("proxy_auth"), f.line("proxy_username"), f.line("proxy_host")), "the proxy's login", "%w", err)
	}
	return p
}

// proxyAuth reads how to log in to the proxy.
func (f *file) proxyAuth() proxyauth.Config {
	login := proxyauth.Config{
		Keytab: f.kerberosFile("proxy_keytab"), CCache: f.kerberosFile("proxy_ccache"),
		KRB5Conf: f.filename("proxy_krb5_conf"), SPN: f.text("proxy_spn", ""),
	}
	for i, name := range f.list("proxy_auth") {
		scheme, err := proxyauth.ParseScheme(name)
		if err != nil {
			f.failAt(f.line("proxy_auth", i), "proxy_auth", "%w", err)
			continue
		}
		login.Schemes = append(login.Schemes, scheme)
	}
	return login
}

func (f *file) kerberosFile(name string) string {
	path, err := proxyauth.ParsePath(f.text(name, ""))
	if err != nil {
		f.fail(name, "%w", err)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return f.beside(path)
}
