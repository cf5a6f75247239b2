package keyring

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"time"

	"strait/internal/textfile"
)

// A Status is the age and expiry of a key or a certificate. It has no time of creation if it has not been made.
type Status struct {
	Tenant  string    `json:"tenant,omitempty"` // empty for the host's
	Name    string    `json:"name"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Overlap is when the key before this one stops being honoured, if it still is.
	Overlap time.Time `json:"overlap_until,omitzero"`
	Note    string    `json:"note,omitempty"`
}

// Status lists the tenant's keys, and makes none.
func (k *Keyring) Status(ctx context.Context, c *Config) (list []Status, err error) {
	secrets, err := k.rows.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range tenantKeys {
		secret := secrets[key.secret]
		status := Status{Name: key.name, Created: secret.Created, Overlap: overlapOf(secrets, key.secret)}
		if certificates := parseCertificates(secret.Value); key.secret == CAKey && len(certificates) > 0 {
			status.Expires = certificates[0].NotAfter
		}
		if key.secret == SigningKey && c.SignKey != "" {
			status.Created, status.Note = modified(c.SignKey), c.SignKey
		} else if secret.Created.IsZero() {
			status.Note = "made when first needed"
		}
		list = append(list, status)
	}

	return list, nil
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func parseCertificates(text []byte) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

// CertificateStatus tells of the certificate in a file that expires first.
func CertificateStatus(name, path string) Status {
	status := Status{Name: name, Note: path}
	text, err := textfile.ReadPEM(path)
	if err != nil {
		status.Note = err.Error()
	}
	for _, c := range parseCertificates(text) {
		if status.Expires.IsZero() || c.NotAfter.Before(status.Expires) {
			status.Created, status.Expires = c.NotBefore, c.NotAfter
		}
	}
	return status
}

// ACMEStatus reads certmagic's folder, which has the name's certificate once for each CA that has issued one.
func ACMEStatus(storage, name string) Status {
	newest, folder := Status{Name: "acme:" + name, Note: "not issued yet"}, filepath.Join(storage, "certificates")
	issuers, _ := os.ReadDir(folder) // there is none before the first certificate
	for _, issuer := range issuers {
		status := CertificateStatus(newest.Name, filepath.Join(folder, issuer.Name(), name, name+".crt"))
		if status.Expires.After(newest.Expires) {
			newest.Created, newest.Expires, newest.Note = status.Created, status.Expires, "renews itself"
		}
	}
	return newest
}
