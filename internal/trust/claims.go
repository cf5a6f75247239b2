package trust

import (
	"bytes"
	"context"
	"slices"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/events"
	"strait/internal/fleet/roster"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxSignedGrains bounds the texts in strait_signed.
const maxSignedGrains = 64

// falseClaimTag is the event for a minion that claims a trusted grain that it was not given.
const falseClaimTag = "strait/trust/false_claim"

// TakeGrains stores what a minion claims in a pillar request, and evaluates it. If the claims have changed, the
// transaction that stores them calls alongside, which saves the caller a commit of its own.
func (s *Service) TakeGrains(ctx context.Context, m *roster.Member, grains *value.Map, to attempts.Reporter, alongside func(*store.Tx) error) (*policy.Belief, error) {
	claimed := grains.Copy()
	if err := s.takeSignedGrains(ctx, m, claimed.Get(auth.SignedGrain), to); err != nil {
		return nil, err
	}
	DropCredentials(claimed)
	packed := store.Redacted(wire.Marshal(claimed)) // or it would never equal what is stored
	if limit := s.Config.MaxGrainsSize; int64(len(packed)) > int64(limit) {
		return nil, refusal.New(refusal.OverQuota, "the grains take %d bytes, and max_grains_size is %v", len(packed), limit)
	}
	s.Commands.forget(m.ID)
	s.Note(m.ID) // first, so that a change from here on brings another request
	known, err := s.Evaluate(ctx, m.ID, claimed)
	if err != nil {
		return nil, err
	}

	falseClaims := &value.Map{}
	for _, claim := range known.False {
		falseClaims.Set(claim.Key, claim.Value)
	}
	row := store.Grains{Minion: m.ID, Claimed: packed, FalseClaims: digest(falseClaims)}
	old, err := s.Rows.Grains(ctx, m.ID)
	if err != nil || bytes.Equal(old.Claimed, row.Claimed) && old.FalseClaims == row.FalseClaims {
		return known, err
	}
	isNew := false // each set of false claims is reported once, however often it is made
	err = s.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error {
		if row.FalseClaims != "" {
			old, err := tx.Grains(tx.Context(), m.ID)
			if err != nil {
				return err
			}
			isNew = row.FalseClaims != old.FalseClaims
		}
		if isNew {
			tx.Announce(m.ID, falseClaimTag, events.Stamp(value.MapOf("id", m.ID, "claimed", falseClaims, "trusted", known.Trusted)))
		}
		if err := tx.PutGrains(row); err != nil {
			return err
		}
		return alongside(tx)
	})
	if isNew && err == nil {
		to.Report(refusal.New(refusal.FalseClaim, "the minion claims %v, and is trusted with %v", falseClaims, known.Trusted))
	}
	return known, err
}

// takeSignedGrains makes a minion's signed grants those that it presents, so that targets and other nodes see them too.
func (s *Service) takeSignedGrains(ctx context.Context, m *roster.Member, presented any, to attempts.Reporter) error {
	texts, isList := presented.([]any)
	if !isList && presented != nil {
		texts = []any{presented}
	}
	var signer auth.GrainSigner
	var grants []store.GrantRow
	if len(texts) > 0 {
		var err error
		if signer, err = s.Keyring.GrainSigner(ctx, m.ID); err != nil {
			return err
		}
	}
	if len(texts) > maxSignedGrains {
		return refusal.New(refusal.OverQuota, "the minion has more than %d signed grains", maxSignedGrains)
	}
	for _, text := range texts {
		switch grant, refused, err := s.Keyring.VerifyGrain(ctx, signer, value.Str(text)); {
		case err != nil:
			return err
		case refused != nil:
			to.Report(refusal.New(refusal.BadSignedGrain, "%w", refused))
		default:
			grants = append(grants, grant)
		}
	}
	if slices.EqualFunc(grants, s.grantsFrom(policy.FromSigned, m.ID), func(a store.GrantRow, b *roster.CachedGrant) bool {
		return a.Expires.Equal(b.Expires) && value.Equal(a.Grains, b.Grains)
	}) {
		return nil
	}
	return s.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error {
		generation, err := tx.Generation(tx.Context(), m.ID)
		if err != nil || len(grants) > 0 && generation != signer.Generation { // revoked a moment ago
			return err
		}
		return tx.PutGrants(m.ID, policy.FromSigned, grants...)
	})
}

// DropCredentials takes out the grains that are never stored or shown. It looks at every depth, since a stock minion
// puts its grains in returns, events and the mine.
func DropCredentials(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			DropCredentials(item)
		}
	case *value.Map:
		v.Delete(auth.JoinGrain)
		v.Delete(auth.SignedGrain)
		for _, item := range v.All() {
			DropCredentials(item)
		}
	}
}
