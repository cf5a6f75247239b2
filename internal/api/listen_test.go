package api_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	straittls "strait/tls"
)

// certify writes api.crt and api.key, and returns the roots that trust them.
func (f *fixture) certify() *x509.CertPool {
	stored, err := straittls.NewCA("company")
	f.check(err)
	ca, err := straittls.ParseCA(stored)
	f.check(err)
	cert, err := ca.Server([]string{"127.0.0.1"})(&tls.ClientHelloInfo{})
	f.check(err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	f.check(err)
	lab.WriteTree(f.t, f.dir, map[string]string{
		"api.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})),
		"api.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.CertPEM())
	return roots
}

func TestTheAPITakesItsOwnCertificateAndFollowsTheFiles(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser("acme", "release", `[]`)
	logIn := func(scheme string, roots *x509.CertPool) error {
		c, err := client.Remote(scheme+"://"+f.server.Addr().String(), roots, "")
		f.check(err)
		defer c.Close()
		return c.Login(t.Context(), "release", password)
	}
	first := f.certify()
	f.check(f.master.Reload(f.configure("cert = 'api.crt'\nkey = 'api.key'", "")))
	f.check(logIn("https", first))
	if logIn("http", nil) == nil {
		t.Error("a password was taken in the clear")
	}

	renewed := f.certify()
	lab.Eventually(t, "the renewed certificate", func() bool { return logIn("https", renewed) == nil })
	err := f.master.Reload(f.configure("cert = 'api.crt'\nkey = 'absent.key'", ""))
	if err == nil || !strings.Contains(err.Error(), "master.toml:6: ") || !strings.Contains(err.Error(), "absent.key") {
		t.Errorf("a missing key gave %v", err)
	}
	f.check(logIn("https", renewed))
}
