package api

import (
	"cmp"
	"net"
	"net/netip"
	"time"

	"strait/internal/config"
	"strait/internal/installer"
	"strait/internal/ops"
	"strait/internal/sso"
)

// Config is the [api] table.
type Config struct {
	ops.AccessConfig
	appConfig

	Listen string `toml:"listen"`
	Cert   string `toml:"cert"`
	Key    string `toml:"key"`
	TLS    bool   `toml:"tls"` // always, with a certificate or on any address but loopback

	CORSOrigin     []string `toml:"cors_origin"`
	MinionBinaries string   `toml:"minion_binaries"`
}

// Complete fills in the defaults, and checks the table.
func (c *Config) Complete(file *config.File) error {
	c.Cert, c.Key = file.Path(c.Cert), file.Path(c.Key)
	c.MinionBinaries = file.Path(cmp.Or(c.MinionBinaries, installer.DefaultFolder))
	c.TokenExpire = cmp.Or(c.TokenExpire, config.Duration(12*time.Hour))
	if (c.Cert == "") != (c.Key == "") {
		return file.Errorf([]string{"api", "cert"}, "cert and key go together")
	}
	if err := c.completeApp(file); err != nil {
		return err
	}
	if c.OIDC != nil {
		if err := c.OIDC.CheckForOperators(); err != nil {
			return file.Errorf([]string{"api", "oidc"}, "oidc: %w", err)
		}
		c.Provider = sso.New(c.OIDC, nil)
	}
	if c.Listen == "" {
		return nil
	}
	if err := config.CheckAddress(c.Listen); err != nil {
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
