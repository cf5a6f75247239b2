package router

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"sync"

	"strait/internal/alpn"
	"strait/router/internal/stamp"
	straittls "strait/tls"
)

// An identity is a source of certificates, with the TLS configurations that
// have been made for its latest one.
type identity struct {
	source straittls.Source
	stamps [2]stamp.Stamp // of its files, before they were first read

	mu      sync.Mutex
	cert    *tls.Certificate
	configs map[clientKind]*tls.Config
}

// A clientKind is all that a TLS configuration depends on, besides the certificate.
type clientKind struct{ mux, tls13 bool }

// serverConfig selects strait-mux if mux is set. If not, crypto/tls accepts any
// ALPN value.
func (id *identity) serverConfig(mux bool) *tls.Config {
	forClient := func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return id.configFor(hello, mux) }
	return &tls.Config{GetConfigForClient: forClient, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
}

func (id *identity) configFor(hello *tls.ClientHelloInfo, mux bool) (*tls.Config, error) {
	cert, err := id.source(hello)
	if err != nil {
		return nil, err
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.cert == nil || !sameCertificate(id.cert, cert) {
		id.cert, id.configs = cert, map[clientKind]*tls.Config{}
	}
	kind := clientKind{mux, slices.Contains(hello.SupportedVersions, tls.VersionTLS13)}
	if config := id.configs[kind]; config != nil {
		return config, nil
	}
	config := &tls.Config{Certificates: []tls.Certificate{*cert}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if mux {
		config.NextProtos = []string{alpn.Mux}
	}
	// The keys of session tickets come from the certificate's key, which the
	// next process and the route's other edges have too.
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		return nil, err
	}
	straittls.Tickets{Secret: key, Scope: "edge"}.Enable(config, hello)
	id.configs[kind] = config
	return config, nil
}

// sameCertificate compares by content, since ACME gives out a new copy each time.
func sameCertificate(a, b *tls.Certificate) bool {
	return a == b || slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal) && bytes.Equal(a.OCSPStaple, b.OCSPStaple)
}
