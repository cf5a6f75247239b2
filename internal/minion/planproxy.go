package minion

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"strait/internal/minion/dial"
	"strait/internal/minion/proxyauth"
	"strait/internal/textfile"
	"strait/internal/value"
)

// These are the copies of --proxy-ca and --proxy-keytab, beside the configuration. The relay's unit names the second.
const (
	proxyCAFile     = "proxy-ca.crt"
	proxyKeytabFile = "proxy.keytab"
)

// ProxyOptions are the choices of "minion join" about a proxy.
type ProxyOptions struct {
	Proxy   string // a URL; if empty, the environment's
	ProxyCA string // a PEM file

	ProxyUser, ProxyPasswordFile string // replace the URL's
	ProxyAuth                    []string

	ProxyKeytab, ProxyCCache, ProxyKRB5Conf string // files
	ProxySPN                                string
}

// findProxy also writes down the environment's proxy, which a service would not inherit.
func (p *plan) findProxy() error {
	if p.Proxy != "" {
		u, err := dial.ParseProxy(p.Proxy)
		if err != nil {
			return fmt.Errorf("--proxy: %w", err)
		}
		p.route.Proxy = &dial.Proxy{URL: u}
	} else if proxy, err := dial.ProxyFromEnv(os.Getenv); err != nil {
		return err
	} else if proxy.Carries(p.route.Destination(p.master)) {
		p.route.Proxy = proxy
	}
	if proxy := p.route.Proxy; proxy != nil {
		p.settings.Set("proxy_host", (&url.URL{Scheme: proxy.URL.Scheme, Host: proxy.Addr()}).String())
		if err := cmp.Or(p.findProxyUser(proxy), p.findProxyAuth(&proxy.Auth), proxy.Check()); err != nil {
			return fmt.Errorf("the proxy's login: %w", err)
		}
	} else if cmp.Or(p.ProxyUser, p.ProxyPasswordFile, p.ProxyKeytab, p.ProxyCCache, p.ProxyKRB5Conf, p.ProxySPN) != "" || len(p.ProxyAuth) > 0 {
		return errors.New("there is no proxy to log in to; name it with --proxy")
	}
	if p.ProxyCA == "" {
		return nil
	}
	certs, err := readCertificates(p.ProxyCA)
	if err != nil {
		return fmt.Errorf("--proxy-ca: %w", err)
	}
	p.route.OuterCAs = certs
	p.settings.Set("proxy_ca", proxyCAFile)
	p.files = append(p.files, plannedFile{filepath.Join(filepath.Dir(p.Path), proxyCAFile), certificatesText(certs), 0o644})
	return nil
}

func (p *plan) findProxyUser(proxy *dial.Proxy) error {
	login := proxy.Login()
	user, password := cmp.Or(p.ProxyUser, login.User), login.Password
	if p.ProxyPasswordFile != "" {
		text, err := textfile.Read(p.ProxyPasswordFile)
		if err != nil {
			return err
		}
		password = strings.TrimRight(string(text), "\r\n")
	}
	if user == "" && password != "" {
		return errors.New("a password needs --proxy-user")
	}
	if user != "" {
		proxy.URL.User = url.UserPassword(user, password)
		p.settings.Set("proxy_username", user)
		p.settings.Set("proxy_password", password)
	}
	return nil
}

func (p *plan) findProxyAuth(login *proxyauth.Config) (err error) {
	for _, name := range p.ProxyAuth {
		scheme, err := proxyauth.ParseScheme(name)
		if err != nil {
			return err
		}
		login.Schemes = append(login.Schemes, scheme)
	}
	p.setProxyAuth(login.Schemes...)
	if login.SPN = p.ProxySPN; login.SPN != "" {
		p.settings.Set("proxy_spn", login.SPN)
	}
	if login.KRB5Conf, err = p.setPath("proxy_krb5_conf", cmp.Or(p.ProxyKRB5Conf, os.Getenv("KRB5_CONFIG"))); err != nil {
		return err
	}
	if login.CCache, err = p.setPath("proxy_ccache", p.ProxyCCache); err != nil {
		return err
	}
	if login.CCache != "" {
		p.notes = append(p.notes, "warning: keep "+login.CCache+" renewed, and readable by the service")
	}
	if login.Keytab, err = proxyauth.ParsePath(p.ProxyKeytab); err != nil || login.Keytab == "" {
		return err
	}
	keys, err := os.ReadFile(login.Keytab)
	p.settings.Set("proxy_keytab", proxyKeytabFile)
	p.files = append(p.files, plannedFile{filepath.Join(filepath.Dir(p.Path), proxyKeytabFile), keys, 0o600})
	return err
}

// setPath writes down a file of Kerberos's by its full path, if one is named.
func (p *plan) setPath(key, name string) (path string, err error) {
	if path, err = proxyauth.ParsePath(name); err != nil || path == "" {
		return "", err
	}
	if path, err = filepath.Abs(path); err == nil {
		p.settings.Set(key, path)
	}
	return path, err
}

func (p *plan) setProxyAuth(schemes ...proxyauth.Scheme) {
	var names []string
	for _, scheme := range schemes {
		names = append(names, strings.ToLower(string(scheme)))
	}
	if names != nil {
		p.settings.Set("proxy_auth", value.List(names))
	}
}

// keepProxyScheme writes down a strong scheme that has worked, so that the password never goes out in Basic later.
func (p *plan) keepProxyScheme(worked proxyauth.Scheme) {
	alreadyStrong := p.ProxyKeytab != "" || p.ProxyCCache != ""
	if len(p.ProxyAuth) == 0 && !alreadyStrong && worked != proxyauth.Basic && worked != "" {
		p.setProxyAuth(worked)
	}
}
