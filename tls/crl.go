package tls

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// A crl is all that one CA has revoked.
type crl struct {
	issuer     string
	serials    map[string]bool // in hex
	nextUpdate time.Time       // zero if there is none
}

// readCRLs uses the older half of crypto/x509, because the newer refuses version 1 lists, and those are what
// `openssl ca -gencrl` writes unless it is given a crlnumber.
func readCRLs(path, caFile string, cas []*x509.Certificate) (map[digest]*crl, error) {
	blocks, err := readDER(path, "X509 CRL")
	if err != nil {
		return nil, err
	}
	crls := map[digest]*crl{}
	for _, der := range blocks {
		list, err := x509.ParseDERCRL(der) //nolint:staticcheck // see above
		if err != nil {
			return nil, fmt.Errorf("%s is not a CRL: %w", path, err)
		}
		signer := slices.IndexFunc(cas, func(ca *x509.Certificate) bool {
			return ca.CheckCRLSignature(list) == nil //nolint:staticcheck // see above
		})
		body := list.TBSCertList
		if signer < 0 {
			return nil, fmt.Errorf("%s: the CRL of %q is not signed by any certificate in %s", path, body.Issuer, caFile)
		}
		name := sha256.Sum256(cas[signer].RawSubject)
		if crls[name] == nil {
			crls[name] = &crl{issuer: cas[signer].Subject.String(), serials: map[string]bool{}}
		}
		if body.NextUpdate.After(crls[name].nextUpdate) {
			crls[name].nextUpdate = body.NextUpdate
		}
		for _, entry := range body.RevokedCertificates {
			crls[name].serials[entry.SerialNumber.Text(16)] = true
		}
	}
	return crls, nil
}

func (t *trust) checkCRLs(links []link) error {
	var stale *crl
	covered := false
	for _, l := range links {
		list := t.crls[l.issuer]
		switch {
		case list == nil:
			continue
		case list.serials[l.serial]:
			return fmt.Errorf("%w: %q lists serial %s", ErrRevoked, list.issuer, l.serial)
		case !list.nextUpdate.IsZero() && time.Now().After(list.nextUpdate):
			stale = list
		}
		covered = true
	}
	switch {
	case stale != nil:
		return fmt.Errorf("%w: %s: the CRL of %q was due to be replaced at %s; issue a new one",
			ErrUnavailable, t.crlFile, stale.issuer, stale.nextUpdate.Format(time.RFC3339))
	case !covered:
		return fmt.Errorf("%w: %s has no CRL from this certificate's CA; add one", ErrUnavailable, t.crlFile)
	}
	return nil
}
