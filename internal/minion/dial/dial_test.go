package dial

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	straittls "strait/tls"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type authority struct {
	*straittls.CA
	certs []*x509.Certificate
	pin   []byte
}

func newAuthority(name string) authority {
	ca := must(straittls.ParseCA(must(straittls.NewCA(name))))
	block, _ := pem.Decode(ca.CertPEM())
	sum := sha256.Sum256(block.Bytes)
	return authority{ca, []*x509.Certificate{must(x509.ParseCertificate(block.Bytes))}, sum[:]}
}

func (a authority) server(names ...string) *tls.Config {
	return &tls.Config{GetCertificate: a.Server(names)}
}

// serve hands each connection on a new loopback port to handle, and returns the address.
func serve(t *testing.T, handle func(net.Conn)) string {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	t.Cleanup(func() {
		ln.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	return ln.Addr().String()
}

// greeter is a master that says what it was told in the hello, and hangs up.
func greeter(cfg *tls.Config) func(net.Conn) {
	return func(conn net.Conn) {
		var greeting string
		cfg := cfg.Clone()
		cfg.GetConfigForClient = func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			greeting = fmt.Sprint(h.ServerName, h.SupportedProtos)
			return nil, nil
		}
		secured := tls.Server(conn, cfg)
		if secured.Handshake() == nil {
			for _, c := range secured.ConnectionState().PeerCertificates {
				greeting += " from " + c.DNSNames[0]
			}
			_, _ = io.WriteString(secured, greeting)
			secured.Close()
		}
	}
}

// says is a server that answers anything with text.
func says(text string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, text)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	}
}

// outcome returns all that the master said, or the error.
func outcome(t *testing.T, cfg Config, m Master, s Stream) string {
	t.Helper()
	conn, err := New(cfg).Dial(t.Context(), m, s)
	if err != nil {
		if _, ok := errors.AsType[*Error](err); !ok || strings.ContainsAny(err.Error(), "\r\n\x1b") {
			t.Errorf("not one line that names a hop: %q", err)
		}
		return err.Error()
	}
	defer conn.Close()
	text, _ := io.ReadAll(conn)
	return string(text)
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}

func TestVerification(t *testing.T) {
	ours, theirs := newAuthority("ours"), newAuthority("theirs")
	master := serve(t, greeter(ours.server("ret.test", "pub.test", "127.0.0.1")))
	// The pinned CA is public, so anyone can append it to a chain of their own.
	borrowed := must(theirs.Server([]string{"ret.test"})(&tls.ClientHelloInfo{}))
	borrowed.Certificate = append(borrowed.Certificate[:1:1], ours.certs[0].Raw)
	impostor := serve(t, greeter(&tls.Config{Certificates: []tls.Certificate{*borrowed}}))
	named := Master{Addr: master, SNI: "ret.test"}

	for name, c := range map[string]struct {
		cfg    Config
		master Master
		stream Stream
		want   string
	}{
		"ca":                  {Config{CAs: ours.certs}, named, "", "ret.test[salt-request strait]"},
		"pin":                 {Config{Fingerprint: ours.pin}, named, Publish, "ret.test[salt-publish strait]"},
		"ca and pin":          {Config{CAs: ours.certs, Fingerprint: ours.pin}, named, "", "ret.test["},
		"publish name":        {Config{CAs: ours.certs}, Master{Addr: master, SNI: "ret.test", PublishSNI: "pub.test"}, Publish, "pub.test["},
		"address":             {Config{CAs: ours.certs}, Master{Addr: master}, "", "[salt-request strait]"},
		"system roots":        {Config{}, named, "", "unknown authority"},
		"other ca":            {Config{CAs: theirs.certs}, named, "", "TLS " + master + " as ret.test: the certificate is signed by an unknown authority"},
		"outer ca":            {Config{OuterCAs: ours.certs}, named, "", "unknown authority"},
		"other pin":           {Config{Fingerprint: theirs.pin}, named, "", "does not chain to the CA of ca_fingerprint"},
		"ca but other pin":    {Config{CAs: ours.certs, Fingerprint: theirs.pin}, named, "", "ca_fingerprint"},
		"pin but other ca":    {Config{CAs: theirs.certs, Fingerprint: ours.pin}, named, "", "unknown authority"},
		"pin merely appended": {Config{Fingerprint: ours.pin}, Master{Addr: impostor, SNI: "ret.test"}, "", "unknown authority"},
		"pin but other name":  {Config{Fingerprint: ours.pin}, Master{Addr: master, SNI: "else.test"}, "", "wrong name"},
		"captive portal":      {Config{}, Master{Addr: serve(t, says("HTTP/1.1 302 Found\r\n\r\n"))}, "", "captive portal"},
		"not tls":             {Config{}, Master{Addr: serve(t, says("SSH-2.0-x\r\n"))}, "", "not TLS"},
		"hang-up":             {Config{}, Master{Addr: serve(t, says(""))}, "", "may be down; if it is up, its proxy_from must list"},
		"silence":             {Config{Timeout: 100 * time.Millisecond}, Master{Addr: serve(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })}, "", "timed out"},
		"plain":               {Config{Plain: true}, Master{Addr: serve(t, func(c net.Conn) { _, _ = io.WriteString(c, "clear") })}, "", "clear"},
	} {
		t.Run(name, func(t *testing.T) { wantAll(t, outcome(t, c.cfg, c.master, cmp.Or(c.stream, Request)), c.want) })
	}
}

func TestClientCertificateIsReadAtEachDial(t *testing.T) {
	ca := newAuthority("ours")
	server := ca.server("127.0.0.1")
	server.ClientAuth = tls.RequestClientCert
	master := Master{Addr: serve(t, greeter(server))}
	file := filepath.Join(t.TempDir(), "client.pem")
	d := New(Config{CAs: ca.certs, CertFile: file, KeyFile: file})
	for _, name := range []string{"old.test", "renewed.test"} {
		cert := must(ca.Server([]string{name})(&tls.ClientHelloInfo{}))
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey))})...)
		must(0, os.WriteFile(file, text, 0o600))
		conn := must(d.Dial(t.Context(), master, Request))
		wantAll(t, string(must(io.ReadAll(conn))), "from "+name)
		conn.Close()
	}
}

func TestFailedNameIsLeftAlone(t *testing.T) {
	const name = "not..a..name:443" // refused without a query
	for retry, same := range map[time.Duration]bool{0: false, time.Hour: true} {
		d := New(Config{RetryDNS: retry})
		_, first := d.Dial(t.Context(), Master{Addr: name}, Request)
		_, second := d.Dial(t.Context(), Master{Addr: name}, Request)
		wantAll(t, first.Error(), "DNS not..a..name: no such host")
		if errors.Is(second, first) != same {
			t.Errorf("with retry_dns %v, reused the failure: %v", retry, !same)
		}
	}
}

func TestParseFingerprint(t *testing.T) {
	bare := strings.Repeat("ab", 32)
	colons := strings.Repeat("AB:", 31) + "AB"
	for _, text := range []string{bare, colons, "sha256:" + bare, " SHA256:" + colons + "\n", "sha256 Fingerprint=" + colons} {
		if sum, err := ParseFingerprint(text); fmt.Sprintf("%x", sum) != bare {
			t.Errorf("%q: %x, %v", text, sum, err)
		}
	}
	for _, text := range []string{"", bare[2:], bare + "ab", "sha1:" + bare} {
		if _, err := ParseFingerprint(text); err == nil {
			t.Errorf("took %q", text)
		}
	}
}
