package tls

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

// A party is a certificate with its key.
type party struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// sign makes a certificate, good for a year unless it says otherwise. A nil party makes it sign itself.
func (p *party) sign(name string, template x509.Certificate) *party {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.Subject.CommonName, template.NotBefore, template.BasicConstraintsValid = name, time.Now(), true
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(365 * day)
	}
	if p == nil {
		p = &party{&template, key}
	}
	return &party{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &template, p.Certificate, key.Public(), p.key)))), key}
}

func (p *party) authority(name string) *party {
	return p.sign(name, x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign})
}

func root(name string) *party { return (*party)(nil).authority(name) }

func (p *party) client(name string) *party { return p.sign(name, x509.Certificate{}) }

func (p *party) pem() []byte { return certPEM(p.Raw) }

// crl is good for 30 days.
func (p *party) crl(revoked ...*party) []byte {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(30 * day)}
	for _, r := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: r.SerialNumber, RevocationTime: time.Now()})
	}
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: must(x509.CreateRevocationList(rand.Reader, list, p.Certificate, p.key))})
}

func chain(parties ...*party) (certs []*x509.Certificate) {
	for _, p := range parties {
		certs = append(certs, p.Certificate)
	}
	return certs
}

func TestVerify(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := root("ca")
		middle := ca.authority("middle")
		web := ca.sign("web01", x509.Certificate{DNSNames: []string{"web01", "*.example"}})
		clients := must(LoadClientCA(write(t, filepath.Join(t.TempDir(), "ca"), root("other").pem(), asWindowsSavesIt(ca.pem())), ""))
		for name, c := range map[string]struct {
			chain []*x509.Certificate
			want  error
		}{
			"signed":                {chain(web), nil},
			"by an intermediate":    {chain(middle.client("a"), middle), nil},
			"without that":          {chain(middle.client("a")), ErrUntrusted},
			"by a namesake":         {chain(root("ca").client("a")), ErrUntrusted},
			"by another client":     {chain(web.client("db01"), web), ErrUntrusted},
			"before someone else's": {chain(root("db01"), web), ErrUntrusted},
			"for servers only":      {chain(ca.sign("a", x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})), ErrUntrusted},
			"expired":               {chain(ca.sign("a", x509.Certificate{NotAfter: time.Now().Add(-time.Second)})), ErrExpired},
			"none":                  {nil, ErrUntrusted},
			"too many":              {slices.Repeat(chain(web), maxChain+1), ErrUntrusted},
		} {
			if client, err := clients.VerifyDER(ChainDER(c.chain)); !errors.Is(err, c.want) || (client == nil) == (err == nil) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
		client := must(clients.Verify(chain(web)))
		if !slices.Equal(client.IDs, []string{"web01", "*.example"}) || !client.Names("web01") || client.Names("WEB01") || client.Names("a.example") {
			t.Errorf("the certificate names %q", client.IDs)
		}
	})
}

func TestRecheckFollowsTheFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := root("ca")
		middle := ca.authority("middle")
		web := middle.sign("web01", x509.Certificate{NotAfter: time.Now().Add(40 * day)})
		dir := t.TempDir()
		caFile := write(t, filepath.Join(dir, "ca"), middle.pem(), ca.pem())
		crlFile := write(t, filepath.Join(dir, "crl"), middle.crl())
		clients := must(LoadClientCA(caFile, crlFile))
		client := must(clients.Verify(chain(web)))
		expect := func(after string, want error) {
			t.Helper()
			_, fresh := clients.Verify(chain(web))
			if err := clients.Recheck(client); !errors.Is(err, want) || !errors.Is(fresh, want) {
				t.Errorf("after %s: Recheck gave %v, and Verify %v; want %v", after, err, fresh, want)
			}
		}
		revoking := middle.crl(web)
		der, _ := pem.Decode(revoking)
		for i, c := range []struct {
			name string
			crl  []byte
			want error
		}{
			{"revoking another", middle.crl(middle.client("web01")), nil},
			{"revoking it", revoking, ErrRevoked},
			{"its serial in another CA's list", slices.Concat(ca.crl(web), middle.crl()), nil},
			{"revoking it in DER", der.Bytes, ErrRevoked},
			{"a forged list", root("middle").crl(), ErrUnavailable},
			{"revoking its CA", slices.Concat(middle.crl(), ca.crl(middle)), ErrRevoked},
			{"a file cut short", slices.Concat(ca.crl(), revoking[:100]), ErrUnavailable},
			{"an empty file", nil, ErrUnavailable},
			{"mending it", asWindowsSavesIt(middle.crl()), nil},
		} {
			write(t, crlFile, c.crl)
			if err := os.Chtimes(crlFile, time.Time{}, time.Unix(int64(i), 0)); err != nil { // real time hardly moves here
				t.Fatal(err)
			}
			expect(c.name, c.want)
		}
		time.Sleep(31 * day)
		expect("the list grew stale", ErrUnavailable)
		write(t, crlFile, middle.crl())
		expect("a fresh list", nil)

		other := root("other")
		write(t, crlFile, other.crl())
		write(t, caFile, other.pem(), middle.pem())
		expect("only another CA has a list", ErrUnavailable)
		write(t, caFile, other.pem())
		expect("dropping its CA", ErrUntrusted)

		write(t, caFile, middle.pem())
		time.Sleep(10 * day)
		write(t, crlFile, middle.crl(), []byte("\n"))
		expect("it expired", ErrExpired)

		if err := os.Remove(crlFile); err != nil {
			t.Fatal(err)
		}
		time.Sleep(lookInterval)
		expect("removing the list", ErrUnavailable)
		if _, err := LoadClientCA(caFile, crlFile); err == nil || !strings.Contains(err.Error(), crlFile) {
			t.Errorf("loading without the list gave %v", err)
		}
	})
}

func TestExtensions(t *testing.T) {
	role := asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 34380, 1, 1, 13}
	for der, want := range map[string]any{
		"\x0c\x03dé": "dé", "\x13\x02db": "db", "\x16\x02db": "db", "\x04\x02db": "db", "\x1e\x04\x00d\x00b": "db",
		"db": "db", "\x02\x01\x07": int64(7), "\x01\x01\xff": true,
		"\x30\x06\x0c\x01a\x0c\x01b": []any{"a", "b"}, "\x31\x03\x0c\x01a": []any{"a"},
		"\x0c\x09db": nil, "\x0c\x02db!": nil, "\x05\x00": nil, "\x30\x02\x30\x00": nil, "": nil,
	} {
		got := extensions(&x509.Certificate{Extensions: []pkix.Extension{{Id: role, Value: []byte(der)}}})[role.String()]
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v, want %#v", der, got, want)
		}
	}
}

// What is read as a value is text, a number, a truth or a flat list of them, and text is read as it was written.
func FuzzExtensionValue(f *testing.F) {
	for _, der := range []string{"db", "\x0c\x03dé", "\x1e\x04\x00d\x00b", "\x02\x01\x07", "\x30\x06\x0c\x01a\x01\x01\xff", "\x31\x02\x30\x00"} {
		f.Add(der)
	}
	f.Fuzz(func(t *testing.T, der string) {
		if v, ok := extensionValue([]byte(der)); ok {
			items, isList := v.([]any)
			if !isList {
				items = []any{v}
			}
			for _, item := range items {
				switch item.(type) {
				case string, int64, bool:
				default:
					t.Fatalf("%q gave %#v", der, v)
				}
			}
		}
		if written, err := asn1.MarshalWithParams(der, "utf8"); err == nil && utf8.ValidString(der) {
			if v, _ := extensionValue(written); v != der {
				t.Fatalf("%q is read as %#v", der, v)
			}
		}
	})
}
