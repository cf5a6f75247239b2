//go:build e2e

package tls

import (
	cryptotls "crypto/tls"
	"errors"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

const strictClient = `
import socket, ssl, sys
context = ssl.create_default_context(cadata=sys.stdin.read())
context.verify_flags |= ssl.VERIFY_X509_STRICT
host, port = sys.argv[1].split(":")
for name in sys.argv[2:]:
    try:
        context.wrap_socket(socket.create_connection((host, int(port))), server_hostname=name).close()
        print("trusted")
    except ssl.SSLCertVerificationError:
        print("refused")
`

func TestStrictClientsTrustTheCA(t *testing.T) {
	ca := newCA("acme")
	addr := serve(t, &cryptotls.Config{GetCertificate: ca.Server([]string{"salt.example", "127.0.0.1"})})
	if got := lab.Python(t, lab.Latest, strictClient, string(ca.CertPEM()), addr, "salt.example", "127.0.0.1", "other.example"); got != "trusted\ntrusted\nrefused\n" {
		t.Errorf("Python said %q", got)
	}
	openssl, file := lab.Program(t, "openssl", "openssl"), write(t, filepath.Join(t.TempDir(), "ca.crt"), ca.CertPEM())
	lab.Output(t, exec.Command(openssl, "s_client", "-connect", addr, "-CAfile", file, "-verify_return_error",
		"-x509_strict", "-purpose", "sslserver", "-verify_hostname", "salt.example"))
	printed := lab.Output(t, exec.Command(openssl, "x509", "-in", file, "-noout", "-fingerprint", "-sha256"))
	if !strings.Contains(strings.ToLower(strings.ReplaceAll(printed, ":", "")), "="+ca.Fingerprint()+"\n") {
		t.Errorf("OpenSSL has %s, we have %s", printed, ca.Fingerprint())
	}
}

const opensslRecipe = `
openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=ca
for id in db01 old01; do
	openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $id.key -out $id.csr -subj /CN=$id
done
openssl x509 -req -in db01.csr -CA ca.crt -CAkey ca.key -out db01.crt -extfile openssl.cnf -extensions db
openssl x509 -req -in old01.csr -CA ca.crt -CAkey ca.key -out old01.crt
openssl ca -config openssl.cnf -revoke old01.crt
openssl ca -config openssl.cnf -gencrl -out v1.pem
openssl ca -config openssl.cnf -gencrl -crlexts crl | openssl crl -outform DER -out v2.der
`

const opensslConfig = `
[ca]
default_ca = own
[own]
database = index
certificate = ca.crt
private_key = ca.key
default_md = sha256
default_crl_days = 30
[crl]
authorityKeyIdentifier = keyid
[db]
subjectAltName = DNS:db01.example.com
1.3.6.1.4.1.34380.1.1.12 = ASN1:UTF8String:prod
1.3.6.1.4.1.34380.1.1.13 = ASN1:SEQUENCE:roles
[roles]
a = UTF8:db
b = UTF8:backup
`

func TestCertificatesMadeByOpenSSL(t *testing.T) {
	lab.Program(t, "openssl", "openssl")
	t.Chdir(lab.WriteTree(t, t.TempDir(), map[string]string{"openssl.cnf": opensslConfig, "index": ""}))
	lab.Output(t, exec.Command("sh", "-ec", opensslRecipe))
	for _, crl := range []string{"v1.pem", "v2.der"} {
		clients := must(LoadClientCA("ca.crt", crl))
		db := must(clients.Verify(must(readCerts("db01.crt"))))
		want := map[string]any{"1.3.6.1.4.1.34380.1.1.12": "prod", "1.3.6.1.4.1.34380.1.1.13": []any{"db", "backup"}}
		if !slices.Equal(db.IDs, []string{"db01", "db01.example.com"}) || !reflect.DeepEqual(db.Extensions, want) {
			t.Errorf("db01 is %q with %v", db.IDs, db.Extensions)
		}
		if _, err := clients.Verify(must(readCerts("old01.crt"))); !errors.Is(err, ErrRevoked) {
			t.Errorf("%s: the revoked certificate gave %v", crl, err)
		}
	}
}
