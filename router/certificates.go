package router

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	"go.uber.org/zap"

	straittls "strait/tls"
)

// serverConfig selects one of protocols; with none, crypto/tls accepts any ALPN
// value. The keys of its session tickets come from the certificate's key, which
// the next process and the route's other edges have too.
func serverConfig(source straittls.Source, protocols ...string) *tls.Config {
	forClient := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		cert, err := source(hello)
		if err != nil {
			return nil, err
		}
		key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
		if err != nil {
			return nil, err
		}
		config := &tls.Config{
			Certificates: []tls.Certificate{*cert}, MinVersion: tls.VersionTLS12, NextProtos: protocols, SessionTicketsDisabled: true,
		}
		straittls.Tickets{Secret: key, Scope: "edge"}.Enable(config, hello)
		return config, nil
	}
	return &tls.Config{GetConfigForClient: forClient, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
}

// certificates loads each pair of files once, however many routes name it.
type certificates struct {
	log    *zap.Logger
	loaded map[[2]string]straittls.Source
}

// addCertificate loads the files of a route that ends TLS, or else notes that
// it needs ACME.
func (t *table) addCertificate(r *route, certs certificates) error {
	files := [2]string{r.Cert, r.Key}
	switch {
	case !r.Terminate:
		return nil
	case (r.Cert == "") != (r.Key == ""):
		return r.where.errorf("cert and key go together; they may name the same file")
	case r.Cert == "":
		return t.addCertified(r)
	case certs.loaded[files] == nil:
		source, err := straittls.Files(r.Cert, r.Key, certs.log)
		if err != nil {
			return r.where.at("cert").errorf("%w", err)
		}
		certs.loaded[files] = source
	}
	r.cert = certs.loaded[files]
	return nil
}

func (t *table) addCertified(r *route) error {
	switch {
	case t.cfg.ACME == nil:
		return r.where.errorf("TLS ends here, so this needs cert and key, or an [acme] table")
	case len(r.names) == 0:
		return r.where.errorf("ACME needs names to certify; add them, or give cert and key")
	}
	for _, name := range r.names {
		if err := straittls.CheckACMEName(name); err != nil {
			return r.where.at("names").errorf("%w", err)
		}
	}
	t.certified = append(t.certified, r)
	return nil
}

// certify gives t an ACME client, the one of old if its settings are the same,
// and has it seek the certificates that t needs.
func (r *Router) certify(t, old *table) error {
	if len(t.certified) == 0 {
		return nil
	}
	where := place{file: t.cfg.file}.at("acme")
	listener := t.ports[0].addr.String() // a shared one, as checkWhole saw to
	if old.acme != nil && *old.cfg.ACME == *t.cfg.ACME && old.cfg.DataDir == t.cfg.DataDir && old.ports[0].addr.String() == listener {
		t.acme = old.acme
	} else {
		var err error
		if t.acme, err = straittls.NewACME(*t.cfg.ACME, t.cfg.DataDir, listener, r.log); err != nil {
			return where.errorf("%w", err)
		}
	}
	var names []string
	for _, route := range t.certified {
		route.cert = t.acme.Source(route.names...)
		names = append(names, route.names...)
	}
	if err := t.acme.Manage(r.ctx, names); err != nil {
		if t.acme != old.acme {
			_ = t.acme.Close()
		}
		return where.errorf("%w", err)
	}
	return nil
}

// expiries is when each ACME certificate ends; the zero time if there is none yet.
func (t *table) expiries() map[string]time.Time {
	if t.acme == nil {
		return nil
	}
	return t.acme.Expiries()
}
