package tenant

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"strait/internal/keyring"
	straittls "strait/tls"
)

func (c *Config) servesOwnCA() bool { return c.Cert == "" && !c.ACME }

func (s *Setup) openCertificates() (err error) {
	if s.Cert != "" {
		if s.certificate, err = straittls.Files(s.Cert, s.Key, s.tenant.log); err != nil {
			return s.errorf("cert", "%w", err)
		}
	}
	if s.ClientCA != "" {
		if s.ClientAuthority, err = straittls.LoadClientCA(s.ClientCA, s.ClientCRL); err != nil {
			return s.errorf("client_ca", "%w", err)
		}
	}
	if s.ACME && s.host.ACME == nil {
		return s.errorf("acme", "acme = true needs an [acme] table")
	}
	for _, name := range s.Names {
		if err := straittls.CheckACMEName(name); s.ACME && err != nil {
			return s.errorf("names", "%w", err)
		}
	}
	return nil
}

// manageCertificates has ACME keep certificates for the console, and for the tenants that ask for it.
func (reg *Registry) manageCertificates(r *Routing) error {
	var names []string
	if r.host.CertifiesConsole() {
		names = append(names, r.host.ConsoleName())
	}
	for _, c := range r.tables {
		if c.ACME {
			names = append(names, c.Names...)
		}
	}
	acme := reg.acme.Load()
	if acme == nil {
		if len(names) == 0 {
			return nil
		}
		shared := reg.Addr("")
		if shared == nil {
			return r.host.file.Errorf([]string{"listen"}, "ACME needs a shared port for its challenges")
		}
		var err error
		if acme, err = straittls.NewACME(*r.host.ACME, r.host.DataDir, shared.String(), reg.Log); err != nil {
			return r.host.file.Errorf([]string{"acme"}, "%w", err)
		}
		reg.acme.Store(acme)
	}
	return acme.Manage(reg.Context, names)
}

// TLSConfig returns a new configuration. A client's certificate is only asked for here; whom it names is judged later, against
// the minion that the connection proves to be.
func (s *Setup) TLSConfig(dialled netip.Addr) *tls.Config {
	config := &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // stock minions never resume; see MinionTLS
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			source, err := s.certificateSource(hello.ServerName == "", dialled)
			if err != nil {
				return nil, err
			}
			return source(hello)
		},
	}
	if s.ClientAuthority != nil {
		config.ClientAuth = tls.RequestClientCert
	}
	return config
}

type issuedKey struct {
	ca      *straittls.CA
	address netip.Addr
}

func (s *Setup) certificateSource(unnamed bool, dialled netip.Addr) (straittls.Source, error) {
	t := s.tenant
	if s.certificate != nil {
		return s.certificate, nil
	}
	if s.ACME {
		if acme := t.registry.acme.Load(); acme != nil {
			return acme.Source(s.Names...), nil
		}
		return nil, errors.New("ACME has not started")
	}
	ca, err := t.Keyring.CA(t.registry.Context)
	if err != nil {
		return nil, err
	}
	key := issuedKey{ca: ca}
	if unnamed { // a stock minion, which checks the certificate against the address that it dialled
		key.address = dialled.WithZone("")
	}
	source, ok := s.issued.Load(key)
	if !ok {
		names := append(s.ImpliedNames(), s.Names...)
		if unnamed {
			names = append(names, key.address.String())
		}
		slices.Sort(names)
		source, _ = s.issued.LoadOrStore(key, ca.Server(slices.Compact(names)))
	}
	return source.(straittls.Source), nil
}

// ImpliedNames are those that a tenant goes by without listing them: its public address and, if it has no names at
// all, the machine's.
func (c *Config) ImpliedNames() (names []string) {
	if host, _, _ := net.SplitHostPort(c.PublicAddress); host != "" {
		names = append(names, canonicalName(host))
	}
	if len(c.Names) == 0 {
		names = append(names, "localhost")
		if host, err := os.Hostname(); err == nil && hostName.MatchString(canonicalName(host)) {
			names = append(names, canonicalName(host))
		}
	}
	return names
}

func (c *Config) answersTo(name string) bool { return slices.Contains(c.ImpliedNames(), name) }

// KeyStatus lists the tenant's keys and certificates, and makes none.
func (s *Setup) KeyStatus(ctx context.Context) ([]keyring.Status, error) {
	list, err := s.tenant.Keyring.Status(ctx, &s.keyringConfig)
	if err != nil {
		return nil, err
	}
	if s.Cert != "" {
		list = append(list, keyring.CertificateStatus("cert", s.Cert))
	}
	if s.ClientCA != "" {
		list = append(list, keyring.CertificateStatus("client_ca", s.ClientCA))
	}
	if s.ACME {
		for _, name := range s.Names {
			list = append(list, keyring.ACMEStatus(cmp.Or(s.host.ACME.Storage, filepath.Join(s.host.DataDir, "acme")), name))
		}
	}
	for i := range list {
		list[i].Tenant = s.name
	}
	return list, nil
}
