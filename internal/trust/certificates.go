package trust

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"slices"

	"strait/internal/attempts"
	"strait/internal/fleet/roster"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	straittls "strait/tls"
)

// TakeCertificate grants a minion what its connection's client certificate says. TLS has shown that the peer holds the
// certificate's key, and a box that it is this minion. A bad certificate grants nothing and takes nothing away.
// Once it reports done, the same connection need not ask again.
func (s *Service) TakeCertificate(ctx context.Context, m *roster.Member, presented []*x509.Certificate, to attempts.Reporter) (done bool, err error) {
	if len(presented) == 0 || s.ClientCA == nil {
		return false, nil
	}
	chain := straittls.ChainDER(presented)
	if held := s.grantsFrom(policy.FromCertificate, m.ID); len(held) == 1 && bytes.Equal(held[0].Proof, chain) {
		return true, nil
	}
	client, err := s.VerifyCertificate(presented, m.ID)
	if errors.Is(err, straittls.ErrUnavailable) {
		return false, errors.Unwrap(err) // a failure, and not the minion's
	}
	if err != nil {
		to.Report(err)
		return true, nil
	}
	grant := store.GrantRow{Grains: s.certGrains(client), Proof: chain, Expires: client.Expires}
	return false, s.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error {
		if err := tx.PutGrants(m.ID, policy.FromCertificate, grant); err != nil {
			return err
		}
		return tx.Audit(store.Record{
			Actor: "certificate " + client.Serial.Text(16), Action: "trust.certificate", Subject: m.ID, Detail: grant.Grains.String(),
		})
	})
}

// VerifyCertificate refuses a client certificate unless client_ca has issued it for the id.
func (s *Service) VerifyCertificate(chain []*x509.Certificate, id string) (*straittls.Client, error) {
	client, err := s.ClientCA.Verify(chain)
	if err != nil {
		return nil, refusal.New(refusal.BadCertificate, "%w", err)
	}
	if !client.Names(id) {
		return nil, refusal.New(refusal.BadCertificate, "the certificate is for %q", client.IDs)
	}
	return client, nil
}

// certified returns the grains of a stored certificate under today's CA, CRL and cert_grains: none if it has lapsed.
func (s *Service) certified(g *roster.CachedGrant) (grains *value.Map, err error) {
	if s.ClientCA == nil {
		return &value.Map{}, nil
	}
	client := g.Certificate.Load()
	if client != nil {
		err = s.ClientCA.Recheck(client)
	} else if client, err = s.ClientCA.VerifyDER(g.Proof); err == nil {
		g.Certificate.Store(client)
	}
	switch {
	case errors.Is(err, straittls.ErrUnavailable):
		return nil, err
	case err != nil:
		return &value.Map{}, nil // it is expired or revoked, which is an answer
	}
	return s.certGrains(client), nil
}

func (s *Service) certGrains(client *straittls.Client) *value.Map {
	grains := &value.Map{}
	for _, oid := range slices.Sorted(maps.Keys(s.Config.CertGrains)) {
		if v, ok := client.Extensions[oid]; ok {
			grains.Set(s.Config.CertGrains[oid], v)
		}
	}
	return grains
}
