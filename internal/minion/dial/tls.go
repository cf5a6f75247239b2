package dial

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"strait/internal/textfile"
)

var errFingerprint = errors.New("the certificate does not chain to the CA of ca_fingerprint")

// ParseFingerprint reads a SHA-256 fingerprint in hex: in either case, with or
// without colons, bare or after "sha256:" or as openssl prints it.
func ParseFingerprint(text string) ([]byte, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	digits = strings.TrimPrefix(strings.TrimPrefix(digits, "sha256:"), "sha256 fingerprint=")
	sum, err := hex.DecodeString(strings.ReplaceAll(digits, ":", ""))
	if err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%q is not a SHA-256 fingerprint, which has 64 hex digits", text)
	}
	return sum, nil
}

// ReadCertificate returns the client certificate and its key in two PEM files, which may be one.
func ReadCertificate(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := textfile.ReadPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := textfile.ReadPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// secure starts TLS with the master over conn, which it closes on failure.
func (d *Dialer) secure(ctx context.Context, conn net.Conn, addr, name string, offer []string) (*tls.Conn, error) {
	cfg := &tls.Config{
		ServerName: name,
		NextProtos: offer,
		// crypto/tls cannot trust a root that it first sees in the handshake.
		InsecureSkipVerify: true, // VerifyConnection checks chain and name.
		VerifyConnection:   func(cs tls.ConnectionState) error { return d.verify(cs.PeerCertificates, name) },
	}
	if d.cfg.CertFile != "" {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := ReadCertificate(d.cfg.CertFile, d.cfg.KeyFile)
			return &cert, err
		}
	}
	cfg.ClientSessionCache = d.sessionsAt(addr)
	secured, err := d.handshake(ctx, conn, cfg)
	if err != nil {
		if host, _, _ := net.SplitHostPort(addr); host != name {
			addr += " as " + name
		}
		return nil, explainTLS(HopTLS, addr, err,
			"set ssl.ca_certs or ssl.ca_fingerprint to the master's CA; if a proxy inspects TLS, use a tunnel",
			"set master_sni (or publish_sni) to one of the master's names")
	}
	state := secured.ConnectionState()
	d.cfg.Trace(HopTLS, fmt.Sprintf("%s verified, %s", name, tls.VersionName(state.Version)))
	return secured, nil
}

// verify checks that the master's certificate is for name and chains to the
// configured roots, to the pinned certificate, or, given both, through both.
func (d *Dialer) verify(presented []*x509.Certificate, name string) error {
	pinned := func(c *x509.Certificate) bool {
		sum := sha256.Sum256(c.Raw)
		return bytes.Equal(sum[:], d.cfg.Fingerprint)
	}
	roots := d.cfg.CAs
	if roots == nil && d.cfg.Fingerprint != nil {
		i := slices.IndexFunc(presented, pinned)
		if i < 0 {
			last := presented[len(presented)-1]
			return fmt.Errorf("%w (it ends at %q, %x)", errFingerprint, last.Subject.String(), sha256.Sum256(last.Raw))
		}
		roots = presented[i : i+1]
	}
	opts := x509.VerifyOptions{DNSName: name, Intermediates: addCerts(x509.NewCertPool(), presented[1:])}
	if roots != nil {
		opts.Roots = addCerts(x509.NewCertPool(), roots)
	}
	chains, err := presented[0].Verify(opts)
	if err == nil && d.cfg.Fingerprint != nil && !slices.ContainsFunc(slices.Concat(chains...), pinned) {
		return errFingerprint
	}
	return err
}

// secureOuter starts TLS with a proxy or a tunnel's end, trusting the system's
// roots and the extra ones. It closes conn on failure.
func (d *Dialer) secureOuter(ctx context.Context, conn net.Conn, hop Hop, addr string, extra []*x509.Certificate) (net.Conn, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		_ = conn.Close()
		return nil, &Error{hop, addr, err, ""}
	}
	host, _, _ := net.SplitHostPort(addr)
	secured, err := d.handshake(ctx, conn, &tls.Config{
		ServerName: host, RootCAs: addCerts(roots, extra), NextProtos: []string{"http/1.1"}, ClientSessionCache: d.sessionsAt(addr),
	})
	if err != nil {
		return nil, explainTLS(hop, addr, err,
			"if that is your company's CA, name its file in proxy_ca (join: --proxy-ca)",
			"check the "+string(hop)+"'s host name")
	}
	d.cfg.Trace(HopTLS, fmt.Sprintf("the %s at %s verified", hop, host))
	return secured, nil
}

func (d *Dialer) handshake(ctx context.Context, conn net.Conn, cfg *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	secured := tls.Client(conn, cfg)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func addCerts(pool *x509.CertPool, certs []*x509.Certificate) *x509.CertPool {
	for _, c := range certs {
		pool.AddCert(c)
	}
	return pool
}

// alertUnrecognizedName is from RFC 6066. crypto/tls reports the peer's alert as a number of an unexported type.
const alertUnrecognizedName = 112

// explainTLS words a failed handshake, and picks the advice that fits it.
func explainTLS(hop Hop, peer string, err error, onWrongCA, onWrongName string) *Error {
	fail := func(cause error, advice string) *Error { return &Error{hop, peer, cause, advice} }
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if head := string(record.RecordHeader[:]); head == "HTTP/" || head[0] == '<' {
			return fail(errors.New("a web page answered instead of TLS"), "a captive portal or a filter is in the way: log in to it, or set proxy_host")
		}
		return fail(errors.New("the answer is not TLS"), "check the port")
	}
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok && unknown.Cert != nil {
		return fail(fmt.Errorf("the certificate is signed by an unknown authority, %q", unknown.Cert.Issuer.String()), onWrongCA)
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return fail(fmt.Errorf("wrong name: %w", wrong), onWrongName)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fail(invalid, "check this machine's clock")
	}
	if errors.Is(err, errFingerprint) {
		return fail(err, "this is another master, or a proxy that inspects TLS, which takes a tunnel")
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if code := reflect.ValueOf(alert.Err); code.CanUint() && code.Uint() == alertUnrecognizedName {
			return fail(errors.New("the server does not know this name"), onWrongName)
		}
		return fail(err, "the server refused the handshake: its log says why")
	}
	if hop != HopTLS || errors.Is(err, context.DeadlineExceeded) {
		return fail(err, "check that this port serves TLS")
	}
	// An edge hangs up when it has no backend, and a master when the two settings disagree, in either direction.
	return fail(err, "behind an edge, the master may be down; if it is up, its proxy_from must list the edge exactly when the "+
		"route has proxy_protocol = true. Otherwise check that this port serves TLS. The edge's or master's log names the cause")
}
