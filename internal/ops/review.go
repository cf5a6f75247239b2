package ops

import (
	"context"
	"errors"
	"net/netip"

	"strait/internal/acl"
	"strait/internal/field"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/review"
	"strait/internal/tenant"
	"strait/internal/tree"
	"strait/internal/value"
)

// Review are the operations on what a minion gets, and why.
type Review struct{ caller *Caller }

// Review returns the operations on what a minion gets, and why.
func (c *Caller) Review() Review { return Review{c} }

// Pillar compiles a minion's pillar.
func (r Review) Pillar(ctx context.Context, id string, envs pillar.Query) (*value.Map, error) {
	op, err := r.caller.begin(ctx, holds(acl.Pillar, id))
	if err != nil {
		return nil, err
	}
	result, err := readPillar(op, id, nil, envs)
	if err != nil {
		return nil, err
	}
	return result.Answer, nil
}

// readPillar is the only way from a pillar to a caller, who must hold the right. A pillar that fails is a refusal that
// wraps [pillar.Failures].
func readPillar(op *operation, id string, claimed *value.Map, envs pillar.Query) (*pillar.Result, error) {
	if err := op.audit("pillar.read", field.Shorten(id, 255), "by "+op.who.Route); err != nil {
		return nil, err
	}
	result, err := op.pinned().Pillar.Compile(op.ctx, id, claimed, envs)
	if failures, ok := errors.AsType[pillar.Failures](err); ok {
		return nil, refusal.New(refusal.PillarFailed, "%w", failures)
	}
	return result, err
}

// Explain tells what decides a minion's pillar, files and states.
func (r Review) Explain(ctx context.Context, id string, envs pillar.Query) (*review.Explanation, error) {
	op, err := r.caller.begin(ctx, holds(acl.Explain, id))
	if err != nil {
		return nil, err
	}
	e, err := review.Explain(ctx, op.pinned(), id, envs)
	if err != nil {
		return nil, err
	}
	mayRead, err := op.covers(op.who.rights.Holds(acl.Pillar), id)
	for _, failures := range []*[]string{&e.PillarErrors, &e.StateErrors} {
		if !mayRead && len(*failures) > 0 {
			*failures = []string{pillarWithheld}
		}
	}
	return e, err
}

// ExplainFile tells what would come of a minion asking for a salt:// URL.
func (r Review) ExplainFile(ctx context.Context, id, url string) (*review.FileExplanation, error) {
	op, err := r.caller.begin(ctx, holds(acl.Explain, id))
	if err != nil {
		return nil, err
	}
	return review.ExplainFile(ctx, op.pinned(), id, url)
}

// WhoReads returns the minions that can fetch a salt:// URL.
func (r Review) WhoReads(ctx context.Context, url string) ([]review.Holder, error) {
	op, err := r.caller.begin(ctx, holds(acl.Explain, ""))
	if err != nil {
		return nil, err
	}
	return review.WhoReads(ctx, op.pinned(), url)
}

// WhoHasPillar returns the minions whose pillar has a key.
func (r Review) WhoHasPillar(ctx context.Context, key string) ([]review.Holder, error) {
	op, err := r.caller.begin(ctx, holds(acl.Explain, ""))
	if err != nil {
		return nil, err
	}
	return review.WhoHasPillar(ctx, op.pinned(), key)
}

// Diagnose tells of the efforts of an id or an address to connect. At the host it looks in every tenant, since the fault
// may be that a minion reaches the wrong one.
func (r Review) Diagnose(ctx context.Context, subject string) (tenant.Diagnosis, error) {
	over := subject
	if _, err := netip.ParseAddr(subject); err == nil { // any minion may be behind it
		over = ""
	}
	op, err := r.caller.beginEither(ctx, holds(acl.Explain, over))
	switch {
	case err != nil:
		return tenant.Diagnosis{}, err
	case op.tenant == nil:
		return op.registry.Diagnose(ctx, subject, op.registry.Tenants()...)
	case op.who.Kind == Operator:
		return op.registry.Diagnose(ctx, subject, op.tenant)
	}
	d, err := op.tenant.Diagnose(ctx, subject)
	for i, source := range d.Sources { // they name the host's folders
		if d.Sources[i].Cause = faultWithheld; tree.IsFetchError(source.Err) {
			d.Sources[i].Cause = tree.SafeText(source.Err)
		}
	}
	for i, attempt := range d.Attempts {
		if attempt.MastersFault() {
			d.Attempts[i].Cause = faultWithheld
		} else if attempt.MayQuotePillar() {
			if mayRead, err := op.covers(op.who.rights.Holds(acl.Pillar), attempt.Minion); err != nil {
				return tenant.Diagnosis{}, err
			} else if !mayRead {
				d.Attempts[i].Cause = pillarWithheld
			}
		}
	}
	return d, err
}
