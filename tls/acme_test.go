package tls

import (
	cryptotls "crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/lab"
	"strait/internal/lab/pebble"
)

// An acmeSite is a listener that answers challenges, a CA that sends them there, and a data folder.
type acmeSite struct {
	*pebble.CA
	t         *testing.T
	addr, dir string
	current   atomic.Pointer[ACME]
	logs      *observer.ObservedLogs
}

func newACMESite(t *testing.T, life time.Duration) *acmeSite {
	s := &acmeSite{t: t, dir: lab.Dir(t)}
	s.addr = serve(t, &cryptotls.Config{GetConfigForClient: func(hello *cryptotls.ClientHelloInfo) (*cryptotls.Config, error) {
		a := s.current.Load()
		if challenge := a.Challenge(hello.ServerName, hello.SupportedProtos); challenge != nil {
			return challenge, nil
		}
		return &cryptotls.Config{GetCertificate: a.Source()}, nil
	}})
	s.CA = pebble.StartBrief(t, s.addr, life)
	return s
}

func (s *acmeSite) manage(names ...string) *ACME {
	core, logs := observer.New(zap.ErrorLevel)
	a := must(NewACME(ACMEConfig{Email: "ops@example.com", Directory: s.Directory, CACerts: s.CACerts}, s.dir, s.addr, zap.New(core)))
	s.t.Cleanup(func() { a.Close() })
	s.current.Store(a)
	s.logs = logs
	if err := a.Manage(s.t.Context(), names); err != nil {
		s.t.Fatal(err)
	}
	return a
}

// awaitAnother waits until a client is served a valid certificate for name that is not old.
func (s *acmeSite) awaitAnother(name string, old *x509.Certificate) (served *x509.Certificate) {
	s.t.Helper()
	lab.Eventually(s.t, "a new certificate for "+name, func() bool {
		chain, err := dial(s.addr, name, s.Roots)
		if err == nil {
			served = chain[0]
		}
		return err == nil && !served.Equal(old)
	})
	return served
}

func checkOften(t *testing.T) {
	usual := checkEvery
	t.Cleanup(func() { checkEvery = usual })
	checkEvery = 100 * time.Millisecond
}

func TestACMERenews(t *testing.T) {
	checkOften(t)
	s := newACMESite(t, 5*time.Second)
	a := s.manage("a.example.com")
	first := s.awaitAnother("a.example.com", nil)
	// The CA may advise a renewal within the same second, and that certificate ends when the first does.
	for served := first; !served.NotAfter.After(first.NotAfter); {
		served = s.awaitAnother("a.example.com", served)
	}
	if !a.Expiries()["a.example.com"].After(first.NotAfter) {
		t.Error("the expiry is still the first certificate's")
	}
}

func TestACMEGetsOverFailuresOfTheDisk(t *testing.T) {
	checkOften(t)
	s := newACMESite(t, 90*24*time.Hour)
	lab.WriteTree(t, s.dir, map[string]string{"acme": "a file in the folder's place"})
	a := s.manage("a.example.com")
	lab.Eventually(t, "the failure to be logged", func() bool { return s.logs.Len() > 0 })
	if expiry, listed := a.Expiries()["a.example.com"]; !listed || !expiry.IsZero() {
		t.Errorf("the expiries are %v", a.Expiries())
	}
	if err := os.Remove(s.dir + "/acme"); err != nil {
		t.Fatal(err)
	}
	s.awaitAnother("a.example.com", nil)

	// certmagic deletes the key if the disk fills while it stores a renewal, and renews nothing without one.
	key := must(filepath.Glob(s.dir + "/acme/certificates/*/*/*.key"))[0]
	if err := os.Remove(key); err != nil {
		t.Fatal(err)
	}
	lab.Eventually(t, "a new key", func() bool { _, err := os.Stat(key); return err == nil })
}

func TestACME(t *testing.T) {
	ca := newACMESite(t, 90*24*time.Hour)
	addr := ca.addr
	start := func(names ...string) *ACME {
		a := ca.manage(names...)
		for _, name := range names {
			ca.awaitAnother(name, nil)
		}
		return a
	}

	a := start("A.example.com", "b.example.com")
	issued := must(dial(addr, "a.example.com", ca.Roots, "h2"))[0]
	if _, err := dial(addr, "c.example.com", ca.Roots); err == nil || len(a.Expiries()) != 2 {
		t.Error("a name that a client asked for was served or sought")
	}
	if got := must(a.Source("a.example.com")(&cryptotls.ClientHelloInfo{ServerName: "b.example.com"})); !got.Leaf.Equal(issued) {
		t.Errorf("a source for one name served %v", got.Leaf.DNSNames)
	}
	if a.Challenge("c.example.com", []string{"acme-tls/1"}) != nil || a.Challenge("a.example.com", []string{"acme-tls/1", "h2"}) != nil ||
		(*ACME)(nil).Challenge("a.example.com", []string{"acme-tls/1"}) != nil {
		t.Error("a hello that should pass through was taken for our challenge")
	}

	if err := a.Manage(t.Context(), []string{"*.example.com"}); err == nil || !a.Manages("b.example.com") {
		t.Errorf("a wildcard gave %v, and should leave the old set", err)
	}
	if err := a.Manage(t.Context(), []string{"a.example.com"}); err != nil {
		t.Fatal(err)
	}
	must(dial(addr, "a.example.com", ca.Roots))
	if _, err := dial(addr, "b.example.com", ca.Roots); err == nil {
		t.Error("a dropped name is still served")
	}

	a.Close()
	start("a.example.com")
	if !must(dial(addr, "a.example.com", ca.Roots))[0].Equal(issued) {
		t.Error("a restart ordered a new certificate")
	}
}

func TestACMERefusesBadSettings(t *testing.T) {
	const local = "https://127.0.0.1:1/dir"
	_, noDir := NewACME(ACMEConfig{Directory: local}, "", "127.0.0.1:1", zap.NewNop())
	for want, err := range map[string]error{
		"not an https:// URL": ACMEConfig{Directory: "http://acme.example.com/dir"}.Check(),
		"ca_certs: open":      ACMEConfig{Directory: local, CACerts: "absent.pem"}.Check(),
		"go together":         ACMEConfig{Directory: local, EABKeyID: "1"}.Check(),
		"needs data_dir":      noDir,
		"needs a host name":   CheckACMEName("192.0.2.1"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
