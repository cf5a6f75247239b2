//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/lab/pebble"
)

// The CA's challenge comes to the edge, which passes it through to the master like any other stream.
func TestTenantsTakeCertificatesFromACMEAndFromFiles(t *testing.T) {
	t.Parallel()
	files := minionCertificate(t, "globex.salt.test")
	s := newStrait(t, "", files)
	edge := startEdgeFor(t, s.Addr)
	ca := pebble.Start(t, edge)
	s.configure(fmt.Sprintf(`proxy_from = ["127.0.0.1"]
		acme = {email = "ops@example.com", directory = %q, ca_certs = %q}
		tenant.acme = {names = ["acme.salt.test"], auto_accept = true, acme = true}
		tenant.globex = {names = ["globex.salt.test"], auto_accept = true, cert = "server.crt", key = "server.key"}
		`, ca.Directory, ca.CACerts))
	s.start()

	call := func(tenant, roots string) lab.Result {
		dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
			"ca.crt":      roots,
			"minion.yaml": fmt.Sprintf("id: web-%s\nmaster: %s\nmaster_sni: %s.salt.test\nssl: {ca_certs: ca.crt}\n", rand.Text(), edge, tenant),
		})
		return lab.Run(t, exec.Command(lab.Build(t, "minion"), "call", "--config", filepath.Join(dir, "minion.yaml"), "cp.list_master"))
	}
	for tenant, roots := range map[string]string{"acme": lab.ReadFile(t, ca.RootsFile), "globex": files["ca.crt"]} {
		s.Until("serve the certificate of "+tenant, func() bool { return call(tenant, roots).Code == 0 })
		if own := call(tenant, s.must("pki", "ca.crt", "--tenant", tenant)); own.Code == 0 || !strings.Contains(own.Stderr, "TLS") {
			t.Errorf("trusting the built-in CA of %s, a minion ends with %+v", tenant, own)
		}
	}
}
