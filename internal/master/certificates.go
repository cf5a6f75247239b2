package master

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"strait/internal/store"
	straittls "strait/tls"
)

func (s *setup) openCertificates(t *Tenant, cfg *Config) (err error) {
	if s.Cert != "" {
		if s.certificate, err = straittls.Files(s.Cert, s.Key, t.log); err != nil {
			return s.errorf("cert", "%w", err)
		}
	}
	if s.ClientCA != "" {
		if s.clientCA, err = straittls.LoadClientCA(s.ClientCA, s.ClientCRL); err != nil {
			return s.errorf("client_ca", "%w", err)
		}
	}
	if s.ACME && cfg.ACME == nil {
		return s.errorf("acme", "acme = true needs an [acme] table")
	}
	for _, name := range s.Names {
		if err := straittls.CheckACMEName(name); s.ACME && err != nil {
			return s.errorf("names", "%w", err)
		}
	}
	return nil
}

// manageCertificates has ACME keep certificates for the tenants that ask for it.
func (s *Server) manageCertificates(r *routing) error {
	var names []string
	for _, c := range r.tables {
		if c.ACME {
			names = append(names, c.Names...)
		}
	}
	acme := s.acme.Load()
	if acme == nil {
		if len(names) == 0 {
			return nil
		}
		shared := s.addr("")
		if shared == nil {
			return r.config.file.Errorf([]string{"listen"}, "ACME needs a shared port for its challenges")
		}
		var err error
		if acme, err = straittls.NewACME(*r.config.ACME, r.config.DataDir, shared.String(), s.log); err != nil {
			return r.config.file.Errorf([]string{"acme"}, "%w", err)
		}
		s.acme.Store(acme)
	}
	return acme.Manage(s.ctx, names)
}

// tlsConfig is for one handshake. A client's certificate is only asked for here; whom it names is judged later, against
// the minion that the connection proves to be.
func (t *Tenant) tlsConfig(dialled netip.Addr, promiseHeartbeats bool) *tls.Config {
	s := t.setup.Load()
	config := &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // a connection lasts for months, so resuming one saves nothing
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			source, err := t.certificateSource(s, hello.ServerName == "", dialled)
			if err != nil {
				return nil, err
			}
			return source(hello)
		},
	}
	if s.clientCA != nil {
		config.ClientAuth = tls.RequestClientCert
	}
	if promiseHeartbeats {
		config.NextProtos = []string{heartbeatALPN}
	}
	return config
}

type issuedKey struct {
	ca      *straittls.CA
	address netip.Addr
}

func (t *Tenant) certificateSource(s *setup, unnamed bool, dialled netip.Addr) (straittls.Source, error) {
	if s.certificate != nil {
		return s.certificate, nil
	}
	if s.ACME {
		if acme := t.server.acme.Load(); acme != nil {
			return acme.Source(s.Names...), nil
		}
		return nil, errors.New("ACME has not started")
	}
	ca, err := t.CA(t.server.ctx)
	if err != nil {
		return nil, err
	}
	key := issuedKey{ca: ca}
	if unnamed { // a stock minion, which checks the certificate against the address that it dialled
		key.address = dialled.WithZone("")
	}
	source, ok := s.issued.Load(key)
	if !ok {
		names := append(s.impliedNames(), s.Names...)
		if unnamed {
			names = append(names, key.address.String())
		}
		slices.Sort(names)
		source, _ = s.issued.LoadOrStore(key, ca.Server(slices.Compact(names)))
	}
	return source.(straittls.Source), nil
}

// impliedNames are those that a tenant goes by without listing them: its public address and, if it has no names at
// all, the machine's.
func (c *TenantConfig) impliedNames() (names []string) {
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

func (c *TenantConfig) answersTo(name string) bool { return slices.Contains(c.impliedNames(), name) }

func (r *routing) openAPICertificate(s *Server) (err error) {
	if c := r.config.API; c.Cert != "" {
		if r.apiCertificate, err = straittls.Files(c.Cert, c.Key, s.log); err != nil {
			return r.config.file.Errorf([]string{"api", "cert"}, "%w", err)
		}
	}
	return nil
}

// APICertificate returns the certificate of [api], or else that of the tenant that was dialled, or else one from the
// host's own authority.
func (s *Server) APICertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	r := s.routing.Load()
	if r.apiCertificate != nil {
		return r.apiCertificate(hello)
	}
	local, _ := netip.ParseAddrPort(hello.Conn.LocalAddr().String())
	dialled := local.Addr().Unmap().WithZone("")
	if t := s.TenantAt(hello.ServerName); t != nil {
		return t.tlsConfig(dialled, false).GetCertificate(hello)
	}
	source, ok := r.apiIssued.Load(dialled)
	if !ok {
		ca, err := s.HostCA(hello.Context())
		if err != nil {
			return nil, err
		}
		source, _ = r.apiIssued.LoadOrStore(dialled, ca.Server(append(new(TenantConfig).impliedNames(), dialled.String())))
	}
	return source.(straittls.Source)(hello)
}

// HostCA returns the authority behind the API's certificate where no tenant is meant.
func (s *Server) HostCA(ctx context.Context) (*straittls.CA, error) {
	secret, err := s.store.Tenant(store.Host).EnsureSecret(ctx, CAKey, func() ([]byte, error) { return straittls.NewCA("host") })
	if err != nil {
		return nil, err
	}
	return straittls.ParseCA(secret.Value)
}
