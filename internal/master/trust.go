package master

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/jobs"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxGrant bounds the grains that are given at once. Every node keeps them in memory.
const maxGrant = 256 << 10

// checkTrusted refuses to grant a key that is not in trusted_grains, since the minion's own claim would still count.
func (t *Tenant) checkTrusted(grains *value.Map) error {
	if size := len(wire.Marshal(grains)); size > maxGrant {
		return invalidf("the grains take %d bytes, and one grant may have %d", size, maxGrant)
	}
	for key := range grains.All() {
		if !slices.Contains(t.Config().TrustedGrains, value.Str(key)) {
			return invalidf("%q is not one of the tenant's trusted_grains, %q; add it there, and reload", value.Str(key), t.Config().TrustedGrains)
		}
	}
	return nil
}

// targetSyntax matches what makes a glob, a list or a compound target.
var targetSyntax = regexp.MustCompile(`[*?[,\s]|^[A-Z]@`)

// checkOneID refuses a target where an id is wanted, unless an accepted minion really has that name.
func (t *Tenant) checkOneID(ctx context.Context, id string) error {
	if !targetSyntax.MatchString(id) {
		return nil
	}
	row, err := t.rows.Minion(ctx, id)
	if row.State == store.Accepted || err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return invalidf("%.255q is a target, and this takes one id; repeat the command for each id, or give grains by target in the policy: "+
		"grains: [{target: %.255q, set: {KEY: VALUE}}]", id, id)
}

// checkGrantedID is checkOneID for taking grains back, which works for whatever name they are stored under.
func (t *Tenant) checkGrantedID(ctx context.Context, id string) error {
	if grants, err := t.rows.Grants(ctx, id); err != nil || len(grants) > 0 {
		return err
	}
	return t.checkOneID(ctx, id)
}

// SetTrust gives an id trusted grains on an operator's word, beside those that it has. It need not be enrolled yet.
func (t *Tenant) SetTrust(ctx context.Context, actor, id string, grains *value.Map) error {
	if err := errors.Join(t.checkOneID(ctx, id), t.checkTrusted(grains)); err != nil {
		return err
	}
	return t.changeTrust(ctx, store.Record{Actor: actor, Action: "trust.set", Subject: id, Detail: grains.String()}, func(held *value.Map) {
		held.Update(grains)
	})
}

// UnsetTrust takes back what SetTrust gave: the named keys, or all if there are none.
func (t *Tenant) UnsetTrust(ctx context.Context, actor, id string, keys []string) error {
	if err := t.checkGrantedID(ctx, id); err != nil {
		return err
	}
	return t.changeTrust(ctx, store.Record{Actor: actor, Action: "trust.unset", Subject: id, Detail: value.Repr(keys)}, func(held *value.Map) {
		if len(keys) == 0 {
			*held = value.Map{}
		}
		for _, key := range keys {
			held.Delete(key)
		}
	})
}

func (t *Tenant) changeTrust(ctx context.Context, record store.Record, change func(held *value.Map)) error {
	id := record.Subject
	if err := auth.CheckID(id); err != nil {
		return invalidError{err}
	}
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		grants, err := tx.Grants(tx.Context(), id)
		if err != nil {
			return err
		}
		held := &value.Map{}
		for _, g := range grants {
			if g.Source == policy.FromOperator {
				held = g.Grains
			}
		}
		grants = nil
		if change(held); held.Len() > 0 {
			grants = []store.GrantRow{{Grains: held}}
		}
		if err := tx.PutGrants(id, policy.FromOperator, grants...); err != nil {
			return err
		}
		return tx.Audit(record)
	})
}

// SignGrains returns the text that gives one minion these grains, from its strait_signed grain, for ttl.
func (t *Tenant) SignGrains(ctx context.Context, actor, id string, grains *value.Map, ttl time.Duration) (string, error) {
	if err := errors.Join(auth.CheckID(id), t.checkTrusted(grains)); err != nil {
		return "", invalidError{err}
	}
	if err := t.checkOneID(ctx, id); err != nil {
		return "", err
	}
	if grains.Len() == 0 || ttl <= 0 {
		return "", invalidf("a signed grain needs a KEY=VALUE, and a time to live")
	}
	signer, err := t.grainSigner(ctx, id)
	if err != nil {
		return "", err
	}
	expires := time.Now().Add(ttl)
	record := store.Record{Actor: actor, Action: "trust.sign", Subject: id, Detail: grains.String() + " until " + expires.UTC().Format(time.RFC3339)}
	if err := t.rows.Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
		return "", err
	}
	return signer.Sign(grains, expires), nil
}

// RevokeTrust voids every grain that was signed for an id until now, and takes back those that its join token gave.
func (t *Tenant) RevokeTrust(ctx context.Context, actor, id string) error {
	if err := auth.CheckID(id); err != nil {
		return invalidError{err}
	}
	if err := t.checkGrantedID(ctx, id); err != nil {
		return err
	}
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.VoidSignedGrains(id), tx.PutGrants(id, policy.FromSigned), tx.PutGrants(id, policy.FromToken),
			tx.Audit(store.Record{Actor: actor, Action: "trust.revoke", Subject: id}))
	})
}

// trustDigest names what a minion is trusted with. It leaves out trusted_command, which is too costly to poll.
func (t *live) trustDigest(id string) (string, error) {
	s := t.setup.Load()
	p, errPolicy := s.policy.Current()
	grants, errGrants := t.storedGrants(s, id)
	if err := errors.Join(errPolicy, errGrants); err != nil {
		return "", err
	}
	belief, err := p.Believe(id, nil, grants)
	if err != nil {
		return "", err
	}
	return digest(belief.Trusted), nil
}

// noteTrust records what a minion is trusted with now, and reports whether that has changed since it was last noted.
func (t *live) noteTrust(id string) (changed bool) {
	if len(t.Config().TrustedGrains) == 0 {
		return t.seats.swapTrust(id, "")
	}
	now, err := t.trustDigest(id)
	return err == nil && t.seats.swapTrust(id, now)
}

// refreshPillars tells those of the minions whose trust has changed, from whatever source, to fetch their pillar again.
func (t *live) refreshPillars(ctx context.Context, ids []string) error {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !t.noteTrust(id) })
	if len(ids) == 0 {
		return nil
	}
	c := t.Config()
	_, err := t.jobs.Start(ctx, jobs.Request{
		Load:    value.MapOf("fun", "saltutil.refresh_pillar", "arg", []any{}, "tgt", ids, "tgt_type", "list", "user", "strait"),
		Minions: ids, Timeout: time.Duration(c.Timeout), Gather: time.Duration(c.GatherTimeout),
	})
	return err
}
