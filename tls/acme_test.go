package tls

import (
	cryptotls "crypto/tls"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/lab/pebble"
)

func TestACME(t *testing.T) {
	var current atomic.Pointer[ACME]
	addr := serve(t, &cryptotls.Config{GetConfigForClient: func(hello *cryptotls.ClientHelloInfo) (*cryptotls.Config, error) {
		a := current.Load()
		if challenge := a.Challenge(hello.ServerName, hello.SupportedProtos); challenge != nil {
			return challenge, nil
		}
		return &cryptotls.Config{GetCertificate: a.Source()}, nil
	}})
	ca, dir := pebble.Start(t, addr), lab.Dir(t)
	start := func(names ...string) *ACME {
		a := must(NewACME(ACMEConfig{Email: "ops@example.com", Directory: ca.Directory, CACerts: ca.CACerts}, dir, addr, zap.NewNop()))
		t.Cleanup(func() { a.Close() })
		current.Store(a)
		if err := a.Manage(t.Context(), names); err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			lab.Eventually(t, "a certificate for "+name, func() bool { return a.Expiries()[canonical(name)].After(time.Now()) })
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
