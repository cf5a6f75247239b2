package master

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"strait/internal/daemon"
	"strait/internal/store"
	"strait/internal/textfile"
)

// A KeyStatus is the age and expiry of a key or a certificate. It has no time of creation if it has not been made.
type KeyStatus struct {
	Tenant  string    `json:"tenant,omitempty"` // empty for the host's
	Name    string    `json:"name"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Overlap is when the key before this one stops being honoured, if it still is.
	Overlap time.Time `json:"overlap_until,omitzero"`
	Note    string    `json:"note,omitempty"`
}

// KeyStatus lists the tenant's keys and certificates, and makes none.
func (t *Tenant) KeyStatus(ctx context.Context) (list []KeyStatus, err error) {
	secrets, err := t.rows.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	c := t.Config()
	for _, key := range tenantKeys {
		secret := secrets[key.secret]
		status := KeyStatus{Name: key.name, Created: secret.Created, Overlap: overlapOf(secrets, key.secret)}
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
	if c.Cert != "" {
		list = append(list, certificateStatus("cert", c.Cert))
	}
	if c.ClientCA != "" {
		list = append(list, certificateStatus("client_ca", c.ClientCA))
	}
	if cfg := t.server.Config(); c.ACME && cfg.ACME != nil {
		for _, name := range c.Names {
			list = append(list, acmeStatus(cmp.Or(cfg.ACME.Storage, filepath.Join(cfg.DataDir, "acme")), name))
		}
	}
	for i := range list {
		list[i].Tenant = t.name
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

// certificateStatus tells of the certificate in a file that expires first.
func certificateStatus(name, path string) KeyStatus {
	status := KeyStatus{Name: name, Note: path}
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

// acmeStatus reads certmagic's folder, which has the name's certificate once for each CA that has issued one.
func acmeStatus(storage, name string) KeyStatus {
	newest, folder := KeyStatus{Name: "acme:" + name, Note: "not issued yet"}, filepath.Join(storage, "certificates")
	issuers, _ := os.ReadDir(folder) // there is none before the first certificate
	for _, issuer := range issuers {
		status := certificateStatus(newest.Name, filepath.Join(folder, issuer.Name(), name, name+".crt"))
		if status.Expires.After(newest.Expires) {
			newest.Created, newest.Expires, newest.Note = status.Created, status.Expires, "renews itself"
		}
	}
	return newest
}

// StoreKeyStatus tells of the key that the database's secrets are encrypted under.
func (s *Server) StoreKeyStatus(ctx context.Context) (KeyStatus, error) {
	sealing, err := s.store.Sealing(ctx)
	status := KeyStatus{Name: StoreKeyName, Created: sealing.Since, Note: "secrets are not encrypted; run: " + daemon.Command("master pki seal")}
	if err != nil || sealing.KeyID == "" {
		return status, err
	}
	status.Note = "id " + sealing.KeyID
	if !sealing.Finished {
		status.Note += "; old data may be in the clear until: " + daemon.Command("master pki seal")
	}
	keys, err := store.ReadKeys(s.Config().StoreKey)
	if err == nil && keys[len(keys)-1].ID() != sealing.KeyID {
		status.Note += "; a newer key waits in store_key"
	}
	return status, err
}

var (
	keyCreated = prometheus.NewDesc("strait_master_key_created_timestamp_seconds",
		"When a key or certificate was made.", []string{"tenant", "key"}, nil)
	keyExpiry = prometheus.NewDesc("strait_master_key_expiry_timestamp_seconds",
		"When a certificate expires.", []string{"tenant", "key"}, nil)
)

// scrapePatience bounds the reading of keys, so that the other metrics still come while the database hangs.
const scrapePatience = 3 * time.Second

// keyMetrics reads the keys at each scrape. Those that it cannot read are absent.
type keyMetrics struct{ server *Server }

func (keyMetrics) Describe(to chan<- *prometheus.Desc) {
	to <- keyCreated
	to <- keyExpiry
}

func (m keyMetrics) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(m.server.ctx, scrapePatience)
	defer cancel()
	host, _ := m.server.StoreKeyStatus(ctx)
	keys := []KeyStatus{host}
	for _, t := range m.server.Tenants() {
		own, _ := t.KeyStatus(ctx)
		keys = append(keys, own...)
	}
	for _, key := range keys {
		for desc, at := range map[*prometheus.Desc]time.Time{keyCreated: key.Created, keyExpiry: key.Expires} {
			if !at.IsZero() {
				to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(at.Unix()), key.Tenant, key.Name)
			}
		}
	}
}
