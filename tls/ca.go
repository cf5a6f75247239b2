// Package tls supplies certificates: from a built-in CA, from files that reload, or through ACME. It also judges the
// certificates that clients present.
//
//	stored, err := straittls.NewCA("acme") // keep this; it holds the key
//	ca, err := straittls.ParseCA(stored)
//	config := &tls.Config{GetCertificate: ca.Server([]string{"acme.salt.example.com"})}
//
// The built-in CA signs only its own servers. Client certificates come from a CA of the operator's, and are revoked by a
// CRL file; OCSP is left out.
package tls

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	cryptotls "crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	day = 24 * time.Hour

	caLifetime     = 30 * 365 * day // every minion pins it, so it must outlive them all
	serverLifetime = 90 * day
	renewAfter     = 60 * day
	backdate       = 2 * day // for minions whose clocks are behind
	maxCommonName  = 64      // RFC 5280, appendix A.1
)

// A Source gives a server its certificate for each handshake. It fits [cryptotls.Config.GetCertificate].
type Source func(*cryptotls.ClientHelloInfo) (*cryptotls.Certificate, error)

// A CA signs the certificates of one tenant's servers.
type CA struct{ pair cryptotls.Certificate }

// NewCA makes a CA, and returns its certificate and private key in one PEM text for the caller to keep.
func NewCA(name string) ([]byte, error) { return makeCA(name, nil, time.Time{}) }

// Successor is NewCA for a CA that this one vouches for until a time. Until then, its servers' certificates also pass
// with clients that trust only this one.
func (ca *CA) Successor(name string, until time.Time) ([]byte, error) { return makeCA(name, ca, until) }

func makeCA(name string, old *CA, until time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		// The number tells a CA from its successor, since chains are built by name.
		Subject:   pkix.Name{Organization: []string{"Strait CA"}, CommonName: commonName(name), SerialNumber: rand.Text()[:8]},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLen: 1, // for a successor
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("cannot make a CA for %q: %w", name, err)
	}
	text := certPEM(der)
	if old != nil {
		template.NotAfter = until
		cross, err := x509.CreateCertificate(rand.Reader, template, old.pair.Leaf, key.Public(), old.pair.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("cannot vouch for the new CA of %q: %w", name, err)
		}
		text = slices.Concat(text, certPEM(cross), old.CertPEM())
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}

// ParseCA reads what [NewCA] returned.
func ParseCA(text []byte) (*CA, error) {
	pair, err := cryptotls.X509KeyPair(text, text)
	if err != nil {
		return nil, fmt.Errorf("cannot read the CA: %w", err)
	}
	if !pair.Leaf.IsCA {
		return nil, errors.New("cannot read the CA: its certificate may not sign others")
	}
	return &CA{pair}, nil
}

// CertPEM returns the certificate that clients must trust.
func (ca *CA) CertPEM() []byte { return certPEM(ca.pair.Leaf.Raw) }

// Fingerprint returns the [Fingerprint] of the CA's certificate.
func (ca *CA) Fingerprint() string { return Fingerprint(ca.pair.Leaf) }

// Fingerprint returns the SHA-256 of a certificate's DER, in lower-case hex.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// Server returns a certificate for names, which are host names, wildcards or IP addresses. It is made on first use and
// again well before it expires. Its chain includes the CA, so a client that has only the fingerprint can verify it.
func (ca *CA) Server(names []string) Source {
	var (
		mu      sync.Mutex
		current *cryptotls.Certificate
	)
	return func(*cryptotls.ClientHelloInfo) (*cryptotls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if current != nil {
			// A clock that was set back calls for a new certificate too.
			if age := time.Since(current.Leaf.NotBefore); 0 <= age && age < backdate+renewAfter {
				return current, nil
			}
		}
		var err error
		current, err = ca.issue(names)
		return current, err
	}
}

func (ca *CA) issue(names []string) (*cryptotls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Strait"}},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(serverLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, name := range names {
		if ip := net.ParseIP(strings.Trim(name, "[]")); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" {
			template.DNSNames = append(template.DNSNames, canonical(name))
		}
	}
	if len(template.DNSNames) > 0 {
		template.Subject.CommonName = commonName(template.DNSNames[0])
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.pair.Leaf, key.Public(), ca.pair.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %q: %w", names, err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %q: %w", names, err)
	}
	chain := slices.Concat([][]byte{der}, ca.vouchers(now), [][]byte{ca.pair.Leaf.Raw})
	return &cryptotls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}, nil
}

// vouchers returns the predecessor's certificate for this CA, and its own, while the first is valid. They go first in a
// chain, because OpenSSL follows the first issuer that it finds.
func (ca *CA) vouchers(now time.Time) [][]byte {
	vouchers := ca.pair.Certificate[1:]
	if len(vouchers) > 0 {
		if cross, err := x509.ParseCertificate(vouchers[0]); err == nil && now.Before(cross.NotAfter) {
			return vouchers
		}
	}
	return nil
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func commonName(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxCommonName)], "")
}

func certPEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
