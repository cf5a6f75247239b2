package tls

import (
	"cmp"
	"context"
	cryptotls "crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// checkEvery is how often each name's certificate is looked at. It is a variable for tests.
var checkEvery = certmagic.DefaultRenewCheckInterval

// ACMEConfig is the [acme] table. Using it accepts the CA's terms of service. The caller makes its paths absolute.
type ACMEConfig struct {
	Email      string `toml:"email"`
	Directory  string `toml:"directory"`    // the CA; Let's Encrypt if empty
	CACerts    string `toml:"ca_certs"`     // roots for the directory's own HTTPS; the system's if empty
	Storage    string `toml:"storage"`      // a folder, shared by servers that have the same names; acme in the data folder if empty
	EABKeyID   string `toml:"eab_key_id"`   // with EABHMACKey, for CAs that bind to an account of their own
	EABHMACKey string `toml:"eab_hmac_key"` // base64url
}

// Check reports what is wrong with the table, without reaching the CA.
func (c ACMEConfig) Check() error {
	_, err := c.issuer()
	return err
}

func (c ACMEConfig) issuer() (certmagic.ACMEIssuer, error) {
	issuer := certmagic.ACMEIssuer{
		CA: cmp.Or(c.Directory, certmagic.LetsEncryptProductionCA), Email: c.Email, Agreed: true,
		DisableHTTPChallenge: true, // it would bind port 80
	}
	u, err := url.Parse(issuer.CA)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !certmagic.SubjectIsInternal(u.Host)) {
		return issuer, fmt.Errorf("directory %q is not an https:// URL", c.Directory)
	}
	if (c.EABKeyID == "") != (c.EABHMACKey == "") {
		return issuer, errors.New("eab_key_id and eab_hmac_key go together")
	}
	if c.EABKeyID != "" {
		issuer.ExternalAccount = &acme.EAB{KeyID: c.EABKeyID, MACKey: c.EABHMACKey}
	}
	if c.CACerts != "" {
		if issuer.TrustedRoots, err = ReadPool(c.CACerts); err != nil {
			return issuer, fmt.Errorf("ca_certs: %w", err)
		}
	}
	return issuer, nil
}

// CheckACMEName reports why TLS-ALPN-01 cannot get a certificate for name, or nil if it can.
func CheckACMEName(name string) error {
	switch {
	case strings.Contains(name, "*"):
		return fmt.Errorf("ACME cannot prove the wildcard %q over TLS; list the names, or set cert and key", name)
	case net.ParseIP(name) != nil, !certmagic.SubjectQualifiesForCert(canonical(name)):
		return fmt.Errorf("ACME needs a host name, not %q", name)
	}
	return nil
}

// An ACME gets and renews certificates for a set of names, and never for one that a client merely asks for. Make one for
// the life of the program, and call Manage on each reload.
type ACME struct {
	magic *certmagic.Config
	cache *certmagic.Cache
	log   *zap.Logger
	stop  func()
	work  sync.WaitGroup

	mu    sync.RWMutex
	names map[string]context.CancelFunc // ends the attempts for that name
}

// NewACME prepares to prove names by TLS-ALPN-01 on the caller's listener, whose address is listenAddr. The caller must
// offer each hello there to [ACME.Challenge]. Nothing is sent to the CA before Manage.
func NewACME(cfg ACMEConfig, dataDir, listenAddr string, log *zap.Logger) (*ACME, error) {
	issuer, err := cfg.issuer()
	if err != nil {
		return nil, err
	}
	if cfg.Storage == "" && dataDir == "" {
		return nil, errors.New("ACME needs data_dir, to keep its account and certificates")
	}
	// certmagic tries to bind this address. Finding it taken, it leaves the challenge to whoever has it.
	host, port, err := net.SplitHostPort(listenAddr)
	if err == nil {
		issuer.ListenHost = host
		issuer.AltTLSALPNPort, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return nil, fmt.Errorf("ACME's listener: %w", err)
	}
	// Anyone can send a challenge hello, and certmagic logs each.
	issuer.Logger = log.Named("acme").WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Minute, 20, 0)
	}))

	a := &ACME{log: issuer.Logger}
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		Logger:             issuer.Logger,
		RenewCheckInterval: checkEvery,
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return a.magic, nil },
	})
	a.stop = sync.OnceFunc(a.cache.Stop)
	a.magic = certmagic.New(a.cache, certmagic.Config{
		Logger:  issuer.Logger,
		Storage: &certmagic.FileStorage{Path: cmp.Or(cfg.Storage, filepath.Join(dataDir, "acme"))},
		OCSP:    certmagic.OCSPConfig{DisableStapling: true}, // no minion reads a staple
	})
	a.magic.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(a.magic, issuer)}
	return a, nil
}

// Manage makes names the whole set that is served and renewed, and returns at once. Missing certificates are sought in
// the background until ctx ends, so the listener must be bound by now. After an error the old set stands.
func (a *ACME) Manage(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := CheckACMEName(name); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	next := make(map[string]context.CancelFunc, len(names))
	for _, name := range names {
		name = canonical(name)
		if cancel := a.names[name]; cancel != nil {
			next[name] = cancel
			delete(a.names, name)
		} else if next[name] == nil {
			next[name] = a.begin(ctx, name)
		}
	}
	for name, cancel := range a.names {
		cancel()
		a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: name}})
	}
	a.names = next
	return nil
}

func (a *ACME) begin(ctx context.Context, name string) context.CancelFunc {
	ctx, cancel := context.WithCancel(ctx)
	a.work.Go(func() { a.keep(ctx, name) })
	return cancel
}

// keep sees to it that name has a certificate, both stored and loaded, which certmagic then renews. Left to itself,
// certmagic tries again only after a failure at the CA, and never after one of the disk.
func (a *ACME) keep(ctx context.Context, name string) {
	for {
		err := a.magic.ObtainCertAsync(ctx, name) // both calls do nothing if all is well
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			a.log.Error("cannot get a certificate, and will try again", zap.String("name", name), zap.Error(err))
		default:
			_ = a.magic.ManageAsync(ctx, []string{name}) // it logs its failures, and returns none
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery):
		}
	}
}

// Manages reports whether name is in the set. A nil *ACME manages none.
func (a *ACME) Manages(name string) bool {
	if a == nil {
		return false
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.names[canonical(name)] != nil
}

// Challenge returns the configuration with which to finish a handshake, and then close, if a hello with this server name
// and ALPN list is a CA's challenge for a managed name. For any other, and on a nil *ACME, it returns nil.
func (a *ACME) Challenge(name string, protocols []string) *cryptotls.Config {
	if !slices.Equal(protocols, []string{acmez.ACMETLS1Protocol}) || !a.Manages(name) {
		return nil
	}
	return &cryptotls.Config{
		GetCertificate: a.Source(), NextProtos: []string{acmez.ACMETLS1Protocol},
		MinVersion: cryptotls.VersionTLS12, SessionTicketsDisabled: true,
	}
}

// Source serves the certificate of the managed name that a hello asks for; it fails, and does not wait, while there is
// none yet. If names are given, it serves only those, and the first of them to a hello that asks for no name or another.
func (a *ACME) Source(names ...string) Source {
	return func(hello *cryptotls.ClientHelloInfo) (*cryptotls.Certificate, error) {
		asked := *hello
		asked.ServerName = canonical(hello.ServerName)
		if len(names) > 0 && !slices.ContainsFunc(names, func(n string) bool { return canonical(n) == asked.ServerName }) {
			asked.ServerName = canonical(names[0])
		}
		if !a.Manages(asked.ServerName) {
			return nil, fmt.Errorf("no certificate is managed for %q", asked.ServerName)
		}
		return a.magic.GetCertificate(&asked)
	}
}

// Expiries returns when the certificate of each managed name ends, or the zero time if it has none yet. Export it as a
// metric: a failing order is retried for weeks, and shows nowhere else but the log.
func (a *ACME) Expiries() map[string]time.Time {
	a.mu.RLock()
	defer a.mu.RUnlock()
	expiries := make(map[string]time.Time, len(a.names))
	for name := range a.names {
		var latest time.Time
		for _, cert := range a.cache.AllMatchingCertificates(name) {
			if cert.Leaf.NotAfter.After(latest) {
				latest = cert.Leaf.NotAfter
			}
		}
		expiries[name] = latest
	}
	return expiries
}

// Close ends orders and renewals. It is safe to call twice.
func (a *ACME) Close() error {
	err := a.Manage(context.Background(), nil)
	a.stop()
	a.work.Wait()
	return err
}
