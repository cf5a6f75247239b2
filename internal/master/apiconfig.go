package master

import (
	"cmp"
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"strait/internal/config"
	"strait/internal/store"
	straittls "strait/tls"
)

// APIConfig is the [api] table.
type APIConfig struct {
	Listen string `toml:"listen"`
	Cert   string `toml:"cert"`
	Key    string `toml:"key"`
	TLS    bool   `toml:"tls"` // always, with a certificate or on any address but loopback

	TokenExpire        config.Duration `toml:"token_expire"`
	WebhookDisableAuth bool            `toml:"webhook_disable_auth"`
	CORSOrigin         []string        `toml:"cors_origin"`
}

func (c *APIConfig) complete(file *config.File) error {
	c.Cert, c.Key = file.Path(c.Cert), file.Path(c.Key)
	c.TokenExpire = cmp.Or(c.TokenExpire, config.Duration(12*time.Hour))
	if (c.Cert == "") != (c.Key == "") {
		return file.Errorf([]string{"api", "cert"}, "cert and key go together")
	}
	if c.Listen == "" {
		return nil
	}
	if err := checkAddress(c.Listen); err != nil {
		return file.Errorf([]string{"api", "listen"}, "%w", err)
	}
	host, _, _ := net.SplitHostPort(c.Listen)
	ip, _ := netip.ParseAddr(host)
	needed := c.Cert != "" || !ip.IsLoopback() && host != "localhost"
	if needed && !c.TLS && file.Has("api", "tls") {
		return file.Errorf([]string{"api", "tls"}, "TLS can be off only on loopback, and without a certificate")
	}
	c.TLS = c.TLS || needed
	return nil
}

func (r *routing) openAPICertificate(s *Server) (err error) {
	if c := r.config.API; c.Cert != "" {
		if r.apiCertificate, err = straittls.Files(c.Cert, c.Key, s.log); err != nil {
			return r.config.file.Errorf([]string{"api", "cert"}, "%w", err)
		}
	}
	return nil
}

// TenantAt returns the tenant that goes by a host name, or else the default or only one. It is nil if there is none.
func (s *Server) TenantAt(host string) *Tenant {
	r := s.routing.Load()
	if t := cmp.Or(r.choose("", host), r.unnamed); t != nil || len(r.tenants) != 1 {
		return t
	}
	return slices.Collect(maps.Values(r.tenants))[0]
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
