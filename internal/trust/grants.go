package trust

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxGrant bounds the grains that are given at once. Every node keeps them in memory.
const maxGrant = 256 << 10

// CheckGrantable refuses to grant a key that is not in trusted_grains, since the minion's own claim would still count.
func (s *Service) CheckGrantable(grains *value.Map) error {
	if size := len(wire.Marshal(grains)); size > maxGrant {
		return refusal.Invalidf("the grains take %d bytes, and one grant may have %d", size, maxGrant)
	}
	for key := range grains.All() {
		if !slices.Contains(s.Grains, value.Str(key)) {
			return refusal.Invalidf("%q is not one of the tenant's trusted_grains, %q; add it there, and reload", value.Str(key), s.Grains)
		}
	}
	return nil
}

// targetSyntax matches what makes a glob, a list or a compound target.
var targetSyntax = regexp.MustCompile(`[*?[,\s]|^[A-Z]@`)

// checkOneID refuses a target, or an id with stray characters around it, unless an accepted minion really has that name.
func (s *Service) checkOneID(ctx context.Context, id string) error {
	bare := textfile.TrimStray(id)
	if bare == id && !targetSyntax.MatchString(id) {
		return nil
	}
	row, err := s.Rows.Minion(ctx, id)
	if row.State == store.Accepted || err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if bare != id && !targetSyntax.MatchString(bare) {
		return refusal.Invalidf("the id %+.255q has blanks, quotes or invisible characters around it; write %.255s", id, bare)
	}
	return refusal.Invalidf("%.255q is a target, and this takes one id; repeat the command for each id, or give grains by target in the policy: "+
		"grains: [{target: %.255q, set: {KEY: VALUE}}]", id, id)
}

// checkGrantedID is checkOneID for taking grains back, which works for whatever name they are stored under.
func (s *Service) checkGrantedID(ctx context.Context, id string) error {
	if grants, err := s.Rows.Grants(ctx, id); err != nil || len(grants) > 0 {
		return err
	}
	return s.checkOneID(ctx, id)
}

// Set gives an id trusted grains because an operator says so, beside those that it has. It need not be enrolled yet.
func (s *Service) Set(ctx context.Context, actor, id string, grains *value.Map) error {
	if err := errors.Join(s.checkOneID(ctx, id), s.CheckGrantable(grains)); err != nil {
		return err
	}
	return s.changeTrust(ctx, store.Record{Actor: actor, Action: "trust.set", Subject: id, Detail: grains.String()}, func(held *value.Map) {
		held.Update(grains)
	})
}

// Unset takes back what Set gave: the named keys, or all if there are none.
func (s *Service) Unset(ctx context.Context, actor, id string, keys []string) error {
	if err := s.checkGrantedID(ctx, id); err != nil {
		return err
	}
	return s.changeTrust(ctx, store.Record{Actor: actor, Action: "trust.unset", Subject: id, Detail: value.Repr(keys)}, func(held *value.Map) {
		if len(keys) == 0 {
			*held = value.Map{}
		}
		for _, key := range keys {
			held.Delete(key)
		}
	})
}

func (s *Service) changeTrust(ctx context.Context, record store.Record, change func(held *value.Map)) error {
	id := record.Subject
	if err := auth.CheckID(id); err != nil {
		return refusal.Invalidf("%w", err)
	}
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
		grants, err := tx.Grants(tx.Context(), id)
		if err != nil {
			return err
		}
		held, weight := &value.Map{}, int64(0)
		for _, g := range grants {
			if g.Source == policy.FromOperator {
				held, weight = g.Grains, store.GrainsWeight(g.Grains)
			}
		}
		grants = nil
		if change(held); held.Len() > 0 {
			grants = []store.GrantRow{{Grains: held}}
			if err := s.checkRoom(tx, store.GrainsWeight(held)-weight); err != nil {
				return err
			}
		}
		if err := tx.PutGrants(id, policy.FromOperator, grants...); err != nil {
			return err
		}
		return tx.Audit(record)
	})
}

func (s *Service) checkRoom(tx *store.Tx, more int64) error {
	if more <= 0 {
		return nil
	}
	count, err := tx.CountGrants(tx.Context(), policy.FromOperator)
	if err == nil && count+more > s.Config.MaxGrants {
		err = refusal.New(refusal.OverQuota, "the grains would pass max_grants, %d; unset some, or give them by the policy", s.Config.MaxGrants)
	}
	return err
}

// Sign returns the text that gives one minion these grains, from its strait_signed grain, for ttl.
func (s *Service) Sign(ctx context.Context, actor, id string, grains *value.Map, ttl time.Duration) (string, error) {
	if err := errors.Join(auth.CheckID(id), s.CheckGrantable(grains)); err != nil {
		return "", refusal.Invalidf("%w", err)
	}
	if err := s.checkOneID(ctx, id); err != nil {
		return "", err
	}
	if grains.Len() == 0 || ttl <= 0 {
		return "", refusal.Invalidf("a signed grain needs a KEY=VALUE, and a time to live")
	}
	signer, err := s.Keyring.GrainSigner(ctx, id)
	if err != nil {
		return "", err
	}
	expires := time.Now().Add(ttl)
	record := store.Record{Actor: actor, Action: "trust.sign", Subject: id, Detail: grains.String() + " until " + expires.UTC().Format(time.RFC3339)}
	if err := s.Rows.Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
		return "", err
	}
	return signer.Sign(grains, expires), nil
}

// Revoke voids every grain that was signed for an id until now, and takes back those that its join token gave.
func (s *Service) Revoke(ctx context.Context, actor, id string) error {
	if err := auth.CheckID(id); err != nil {
		return refusal.Invalidf("%w", err)
	}
	if err := s.checkGrantedID(ctx, id); err != nil {
		return err
	}
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.VoidSignedGrains(id), tx.PutGrants(id, policy.FromSigned), tx.PutGrants(id, policy.FromToken),
			tx.Audit(store.Record{Actor: actor, Action: "trust.revoke", Subject: id}))
	})
}
