package tls

import (
	"bytes"
	cryptotls "crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, path string, parts ...[]byte) string {
	t.Helper()
	if err := os.WriteFile(path, bytes.Join(parts, nil), 0o600); err != nil {
		t.Fatal(err)
	}
	time.Sleep(lookInterval)
	return path
}

func newCA(name string) *CA { return must(ParseCA(must(NewCA(name)))) }

func (ca *CA) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ca.CertPEM())
	return pool
}

// serve answers handshakes on loopback until the test ends.
func serve(t *testing.T, config *cryptotls.Config) string {
	listener := must(cryptotls.Listen("tcp", "127.0.0.1:0", config))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.(*cryptotls.Conn).Handshake() // the client reports the outcome
			conn.Close()
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		<-done
	})
	return listener.Addr().String()
}

func dial(addr, name string, roots *x509.CertPool, protocols ...string) ([]*x509.Certificate, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := cryptotls.Client(conn, &cryptotls.Config{ServerName: name, RootCAs: roots, NextProtos: protocols})
	err = client.Handshake()
	return client.ConnectionState().PeerCertificates, err
}

func TestServerIsTrustedForItsNamesAlone(t *testing.T) {
	ca := newCA("acme")
	addr := serve(t, &cryptotls.Config{GetCertificate: ca.Server([]string{"Salt.Example.", "*.acme.example", "127.0.0.1", "[::1]"})})
	for name, want := range map[string]bool{
		"salt.example": true, "a.acme.example": true, "127.0.0.1": true, "::1": true, "acme.example": false, "127.0.0.2": false,
	} {
		chain, err := dial(addr, name, ca.pool())
		if (err == nil) != want || want && Fingerprint(chain[1]) != ca.Fingerprint() {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := dial(addr, "salt.example", newCA("acme").pool()); err == nil {
		t.Error("another CA of the same name vouched for the server")
	}
}

func TestServerRenews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(strings.Repeat("é", 40))
		source, seen := ca.Server([]string{"a.example"}), map[string]bool{}
		for range 365 {
			leaf := must(source(nil)).Leaf
			seen[Fingerprint(leaf)] = true
			for _, skew := range []time.Duration{-day, 29 * day} {
				if _, err := leaf.Verify(x509.VerifyOptions{Roots: ca.pool(), CurrentTime: time.Now().Add(skew)}); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(day)
		}
		if len(seen) != 7 {
			t.Errorf("a year took %d certificates, want 7", len(seen))
		}
	})
}

func pairPEM(ca *CA) (cert, key []byte, leaf *x509.Certificate) {
	pair := must(ca.issue([]string{"a.example"}))
	key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})
	return certPEM(pair.Leaf.Raw), key, pair.Leaf
}

func TestParseCARefusesOtherText(t *testing.T) {
	ca := newCA("acme")
	cert, key, _ := pairPEM(ca)
	for name, text := range map[string][]byte{"nothing": nil, "no key": ca.CertPEM(), "a server": append(cert, key...)} {
		if _, err := ParseCA(text); err == nil {
			t.Errorf("%s passed for a CA", name)
		}
	}
}

func asWindowsSavesIt(text []byte) []byte {
	return append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
}

func TestFilesReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, ca := t.TempDir(), newCA("acme")
		certFile, keyFile := filepath.Join(dir, "a.crt"), filepath.Join(dir, "a.key")
		core, logs := observer.New(zap.WarnLevel)
		oldCert, oldKey, oldLeaf := pairPEM(ca)
		newCert, newKey, newLeaf := pairPEM(ca)
		for want, key := range map[string][]byte{"does not match": newKey, "passphrase": []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----")} {
			if _, err := Files(write(t, certFile, oldCert), write(t, keyFile, key), zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		source := must(Files(certFile, write(t, keyFile, oldKey), zap.New(core)))

		write(t, certFile, asWindowsSavesIt(newCert), asWindowsSavesIt(ca.CertPEM()))
		for range 3 {
			if !must(source(nil)).Leaf.Equal(oldLeaf) || logs.Len() != 1 {
				t.Fatalf("half a renewal should leave the old pair, and one warning: %v", logs.All())
			}
			time.Sleep(time.Second)
		}
		write(t, keyFile, asWindowsSavesIt(newKey))
		if got := must(source(nil)); !got.Leaf.Equal(newLeaf) || len(got.Certificate) != 2 {
			t.Error("the new chain is not served")
		}
	})
}
