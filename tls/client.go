package tls

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// maxChain bounds the certificates that a client may present, since each costs signature checks.
const maxChain = 8

// The reasons for refusing a client's certificate. Every error from a [ClientCA]'s methods wraps one of them.
var (
	ErrUntrusted = errors.New("the certificate is not trusted")
	ErrExpired   = errors.New("the certificate has expired or is not yet valid")
	ErrRevoked   = errors.New("the certificate is revoked")
	// ErrUnavailable says nothing of the certificate: the CA or CRL file is at fault, so no answer can be given.
	ErrUnavailable = errors.New("certificates cannot be checked")
)

// A ClientCA verifies client certificates against a file of CAs and a file of CRLs. Both are read again when they
// change. While either is unreadable, or a CRL is past its next update, every certificate is refused.
type ClientCA struct{ trust watched[*trust] }

// trust is one reading of the files.
type trust struct {
	certs   []*x509.Certificate
	roots   *x509.CertPool
	anchors map[digest]bool
	crlFile string
	crls    map[digest]*crl // by the issuer's name
}

type digest = [sha256.Size]byte

// LoadClientCA reads the certificates in caFile, and the CRLs in crlFile unless that is "". Each may be PEM or DER. Every
// CRL must be signed by a certificate in caFile.
func LoadClientCA(caFile, crlFile string) (*ClientCA, error) {
	c := &ClientCA{}
	c.trust.paths = []string{caFile, crlFile}
	c.trust.load = func() (*trust, error) { return readTrust(caFile, crlFile) }
	if _, err := c.trust.get(); err != nil {
		return nil, err
	}
	return c, nil
}

func readTrust(caFile, crlFile string) (*trust, error) {
	certs, err := readCerts(caFile)
	if err != nil {
		return nil, err
	}
	t := &trust{certs: certs, roots: poolOf(certs), anchors: map[digest]bool{}, crlFile: crlFile}
	for _, cert := range certs {
		t.anchors[sha256.Sum256(cert.Raw)] = true
	}
	if crlFile != "" {
		t.crls, err = readCRLs(crlFile, caFile, certs)
	}
	return t, err
}

// A Client is what a verified certificate says. It is small enough to keep one for each minion.
type Client struct {
	IDs        []string       // the common name and the DNS names
	Extensions map[string]any // by dotted OID: a string, an int64, a bool, or a []any of those
	Serial     *big.Int
	Expires    time.Time // the earliest expiry in the chain

	anchors []digest // the CAs that vouch for it
	links   []link   // every certificate between it and them
}

// A link names a certificate as a CRL does.
type link struct {
	issuer digest
	serial string
}

// Names reports whether the certificate is for id. Letter case counts, as it does in ids, and a wildcard is just text.
func (c *Client) Names(id string) bool { return slices.Contains(c.IDs, id) }

// Verify judges a chain, the client's own certificate first. It cannot know that the client holds the key: pass only a
// chain from a finished handshake, such as one made with ClientAuth set to RequestClientCert.
func (c *ClientCA) Verify(chain []*x509.Certificate) (*Client, error) {
	t, err := c.trust.get()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if len(chain) == 0 || len(chain) > maxChain {
		return nil, fmt.Errorf("%w: a chain must have 1 to %d certificates, not %d", ErrUntrusted, maxChain, len(chain))
	}
	// The file's certificates serve as intermediates too, so that paths go on past a trusted CA to any above it, which
	// may have revoked it.
	paths, err := chain[0].Verify(x509.VerifyOptions{
		Roots: t.roots, Intermediates: poolOf(slices.Concat(chain[1:], t.certs)),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return nil, fmt.Errorf("%w: %s", ErrExpired, invalid.Detail)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	client := newClient(chain[0], paths)
	if err := t.check(client); err != nil {
		return nil, err
	}
	return client, nil
}

// ChainDER returns a chain in the form to store, for [ClientCA.VerifyDER].
func ChainDER(chain []*x509.Certificate) []byte {
	var der []byte
	for _, cert := range chain {
		der = append(der, cert.Raw...)
	}
	return der
}

// VerifyDER is [ClientCA.Verify] for a chain that was stored.
func (c *ClientCA) VerifyDER(der []byte) (*Client, error) {
	chain, err := x509.ParseCertificates(der)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return c.Verify(chain)
}

// Recheck returns nil if a client that was verified earlier, by any ClientCA, is still good: its CA is in this one's
// file, and nothing in its chain has expired or been revoked. It checks no signature, so it can run on every request.
func (c *ClientCA) Recheck(client *Client) error {
	t, err := c.trust.get()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return t.check(client)
}

func newClient(leaf *x509.Certificate, paths [][]*x509.Certificate) *Client {
	client := &Client{Extensions: extensions(leaf), Serial: leaf.SerialNumber}
	for _, id := range append([]string{leaf.Subject.CommonName}, leaf.DNSNames...) {
		if id != "" && !client.Names(id) {
			client.IDs = append(client.IDs, id)
		}
	}
	for _, path := range paths {
		client.anchors = append(client.anchors, sha256.Sum256(path[len(path)-1].Raw))
		expires := leaf.NotAfter
		for _, cert := range path {
			if cert.NotAfter.Before(expires) {
				expires = cert.NotAfter
			}
			if l := (link{sha256.Sum256(cert.RawIssuer), cert.SerialNumber.Text(16)}); !slices.Contains(client.links, l) {
				client.links = append(client.links, l)
			}
		}
		if expires.After(client.Expires) {
			client.Expires = expires
		}
	}
	return client
}

func (t *trust) check(client *Client) error {
	if !slices.ContainsFunc(client.anchors, func(anchor digest) bool { return t.anchors[anchor] }) {
		return fmt.Errorf("%w: its CA is no longer listed", ErrUntrusted)
	}
	if time.Now().After(client.Expires) {
		return fmt.Errorf("%w: it ended at %s", ErrExpired, client.Expires.Format(time.RFC3339))
	}
	if t.crlFile == "" {
		return nil
	}
	return t.checkCRLs(client.links)
}
