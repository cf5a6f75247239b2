package master

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"strait/auth"
	"strait/internal/master/roster"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
	straittls "strait/tls"
)

// maxSignedGrains bounds the texts in strait_signed.
const maxSignedGrains = 64

// falseClaimTag is the event for a minion that claims a trusted grain that it was not given.
const falseClaimTag = "strait/trust/false_claim"

// takeGrains stores what a minion claims in a pillar request, and returns what is believed of it.
func (t *live) takeGrains(ctx context.Context, r *request) (*policy.Belief, error) {
	m, claimed := r.minion, r.load.Map("grains").Copy()
	if err := t.takeSignedGrains(ctx, r, claimed.Get(auth.SignedGrain)); err != nil {
		return nil, err
	}
	dropCredentials(claimed)
	packed := store.Redacted(wire.Marshal(claimed)) // or it would never equal what is stored
	if limit := t.Config().MaxGrainsSize; int64(len(packed)) > int64(limit) {
		return nil, refuse(overQuota, "the grains take %d bytes, and max_grains_size is %v", len(packed), limit)
	}
	t.commands.forget(m.ID)
	t.noteTrust(m.ID) // first, so that a change from here on brings another request
	belief, err := t.believe(ctx, m.ID, claimed)
	if err != nil {
		return nil, err
	}

	falsehoods := &value.Map{}
	for _, claim := range belief.False {
		falsehoods.Set(claim.Key, claim.Value)
	}
	row := store.Grains{Minion: m.ID, Claimed: packed, FalseClaims: digest(falsehoods)}
	old, err := t.rows.Grains(ctx, m.ID)
	if err != nil || bytes.Equal(old.Claimed, row.Claimed) && old.FalseClaims == row.FalseClaims {
		return belief, err
	}
	news := false // each set of false claims is told once, however often it is made
	err = t.updateFor(ctx, m, func(tx *store.Tx) error {
		old, err := tx.Grains(tx.Context(), m.ID)
		if err != nil {
			return err
		}
		if news = row.FalseClaims != "" && row.FalseClaims != old.FalseClaims; news {
			tx.Announce(m.ID, falseClaimTag, stamped(value.MapOf("id", m.ID, "claimed", falsehoods, "trusted", belief.Trusted)))
		}
		return tx.PutGrains(row)
	})
	if news && err == nil {
		r.conn.report(refuse(falseClaim, "the minion claims %v, and is trusted with %v", falsehoods, belief.Trusted))
	}
	return belief, err
}

// digest is a short name for a map's content, and empty for an empty map.
func digest(m *value.Map) string {
	if m.Len() == 0 {
		return ""
	}
	sum := sha256.Sum256(wire.Marshal(m))
	return hex.EncodeToString(sum[:16])
}

// takeSignedGrains makes a minion's signed grants those that it presents, so that targets and other nodes see them too.
func (t *live) takeSignedGrains(ctx context.Context, r *request, presented any) error {
	m := r.minion
	texts, isList := presented.([]any)
	if !isList && presented != nil {
		texts = []any{presented}
	}
	var signer auth.GrainSigner
	var grants []store.GrantRow
	if len(texts) > 0 {
		var err error
		if signer, err = t.grainSigner(ctx, m.ID); err != nil {
			return err
		}
	}
	if len(texts) > maxSignedGrains {
		return refuse(overQuota, "the minion has more than %d signed grains", maxSignedGrains)
	}
	for _, text := range texts {
		switch grant, refused, err := t.verifyGrain(ctx, signer, value.Str(text)); {
		case err != nil:
			return err
		case refused != nil:
			r.conn.report(refuse(badSignedGrain, "%w", refused))
		default:
			grants = append(grants, grant)
		}
	}
	if slices.EqualFunc(grants, t.grantsFrom(policy.FromSigned, m.ID), func(a store.GrantRow, b *roster.Grant) bool {
		return a.Expires.Equal(b.Expires) && value.Equal(a.Grains, b.Grains)
	}) {
		return nil
	}
	return t.updateFor(ctx, m, func(tx *store.Tx) error {
		generation, err := tx.Generation(tx.Context(), m.ID)
		if err != nil || len(grants) > 0 && generation != signer.Generation { // revoked a moment ago
			return err
		}
		return tx.PutGrants(m.ID, policy.FromSigned, grants...)
	})
}

func (t *live) grantsFrom(source, id string) []*roster.Grant {
	return slices.DeleteFunc(slices.Clone(t.roster.Grants(id)), func(g *roster.Grant) bool { return g.Source != source })
}

func (t *Tenant) grainSigner(ctx context.Context, id string) (auth.GrainSigner, error) {
	key, errKey := t.secret(ctx, GrainKey)
	generation, errGeneration := t.rows.Generation(ctx, id)
	return auth.GrainSigner{Key: key, Tenant: t.name, ID: id, Generation: generation}, errors.Join(errKey, errGeneration)
}

// takeCertificate grants a minion what the connection's client certificate says. TLS has shown that the peer holds the
// certificate's key, and a box that it is this minion. A bad certificate grants nothing and takes nothing away.
func (t *live) takeCertificate(ctx context.Context, c *conn, m *roster.Member) error {
	s := t.setup.Load()
	if len(c.certificates) == 0 || s.clientCA == nil {
		return nil
	}
	chain := straittls.ChainDER(c.certificates)
	if held := t.grantsFrom(policy.FromCertificate, m.ID); len(held) == 1 && bytes.Equal(held[0].Proof, chain) {
		c.certificates = nil
		return nil
	}
	client, err := s.verifyCertificate(c.certificates, m.ID)
	if errors.Is(err, straittls.ErrUnavailable) {
		return errors.Unwrap(err) // a failure, and not the minion's
	}
	if err != nil {
		c.report(err)
		c.certificates = nil
		return nil
	}
	grant := store.GrantRow{Grains: s.certGrains(client), Proof: chain, Expires: client.Expires}
	return t.updateFor(ctx, m, func(tx *store.Tx) error {
		if err := tx.PutGrants(m.ID, policy.FromCertificate, grant); err != nil {
			return err
		}
		return tx.Audit(store.Record{
			Actor: "certificate " + client.Serial.Text(16), Action: "trust.certificate", Subject: m.ID, Detail: grant.Grains.String(),
		})
	})
}

func (s *setup) verifyCertificate(chain []*x509.Certificate, id string) (*straittls.Client, error) {
	client, err := s.clientCA.Verify(chain)
	if err != nil {
		return nil, refuse(badCertificate, "%w", err)
	}
	if !client.Names(id) {
		return nil, refuse(badCertificate, "the certificate is for %q", client.IDs)
	}
	return client, nil
}

func (s *setup) certGrains(client *straittls.Client) *value.Map {
	grains := &value.Map{}
	for _, oid := range slices.Sorted(maps.Keys(s.CertGrains)) {
		if v, ok := client.Extensions[oid]; ok {
			grains.Set(s.CertGrains[oid], v)
		}
	}
	return grains
}
