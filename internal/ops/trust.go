package ops

import (
	"context"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/enrol"
	"strait/internal/refusal"
	"strait/internal/review"
	"strait/internal/value"
)

// Trust are the operations on a minion's trusted grains.
type Trust struct{ caller *Caller }

// Trust returns the operations on a minion's trusted grains.
func (c *Caller) Trust() Trust { return Trust{c} }

// Show returns the trusted grains with their sources, and the false claims.
func (t Trust) Show(ctx context.Context, id string) (review.Trust, error) {
	op, err := t.caller.begin(ctx, holds(acl.Trust, id))
	if err != nil {
		return review.Trust{}, err
	}
	return review.TrustOf(ctx, op.pinned(), id)
}

// A TrustSheet is a minion's trusted grains, with what is needed to edit them.
type TrustSheet struct {
	review.Trust
	Grantable []string // the tenant's trusted_grains
	MayEdit   bool
}

// Sheet is Show, also for a caller who may see the grains but not change them.
func (t Trust) Sheet(ctx context.Context, id string) (sheet TrustSheet, err error) {
	op, err := t.caller.begin(ctx, anyCaller)
	if err != nil {
		return sheet, err
	}
	if sheet.MayEdit, err = op.covers(op.who.rights.Holds(acl.Trust), id); err == nil && !sheet.MayEdit {
		err = op.require(acl.Explain, id)
	}
	if err != nil {
		return sheet, err
	}
	sheet.Grantable = op.services.Trust.Grains
	sheet.Trust, err = review.TrustOf(ctx, op.pinned(), id)
	return sheet, err
}

// Set gives some grains, and leaves the others as they are.
func (t Trust) Set(ctx context.Context, id string, grains *value.Map) error {
	op, err := t.caller.begin(ctx, holds(acl.Trust, id))
	if err != nil {
		return err
	}
	if grains.Len() == 0 {
		return refusal.Invalidf("the body must be a map with at least one grain")
	}
	return op.services.Trust.Set(ctx, op.who.Actor(), id, grains)
}

// Unset takes back the named grains, or all if none is named.
func (t Trust) Unset(ctx context.Context, id string, keys []string) error {
	op, err := t.caller.begin(ctx, holds(acl.Trust, id))
	if err != nil {
		return err
	}
	return op.services.Trust.Unset(ctx, op.who.Actor(), id, keys)
}

// Sign returns a signed grain.
func (t Trust) Sign(ctx context.Context, id string, asked client.CredentialRequest) (client.Credential, error) {
	op, err := t.caller.begin(ctx, holds(acl.Trust, id))
	if err != nil {
		return client.Credential{}, err
	}
	text, err := op.services.Trust.Sign(ctx, op.who.Actor(), id, asked.Grains, lifetimeOf(asked))
	return client.Credential{Text: text}, err
}

// Revoke voids the minion's signed grains, and takes back those from its join token.
func (t Trust) Revoke(ctx context.Context, id string) error {
	op, err := t.caller.begin(ctx, holds(acl.Trust, id))
	if err != nil {
		return err
	}
	return op.services.Trust.Revoke(ctx, op.who.Actor(), id)
}

func lifetimeOf(asked client.CredentialRequest) time.Duration {
	const longest = 100 * 365 * 24 * time.Hour // within what a time.Duration holds
	return time.Duration(min(max(asked.TTL, 0), longest.Seconds()) * float64(time.Second))
}

// Tokens are the operations on join tokens.
type Tokens struct{ caller *Caller }

// Tokens returns the operations on join tokens.
func (c *Caller) Tokens() Tokens { return Tokens{c} }

// List returns the tokens, without their secrets.
func (t Tokens) List(ctx context.Context) ([]enrol.Token, error) {
	op, err := t.caller.begin(ctx, holds(acl.Tokens, ""))
	if err != nil {
		return nil, err
	}
	tokens, err := op.services.Enrol.Tokens(ctx)
	if !trustScope(op.who.Principal).All {
		for _, token := range tokens {
			for _, key := range token.Grains.Keys() {
				token.Grains.Set(key, hidden)
			}
		}
	}
	return tokens, err
}

// Grantable returns the names of the grains that the caller may give with a token.
func (t Tokens) Grantable(ctx context.Context) ([]string, error) {
	op, err := t.caller.begin(ctx, holds(acl.Tokens, ""))
	if err != nil || !op.who.rights.Holds(acl.Trust).All {
		return nil, err
	}
	return op.services.Trust.Grains, nil
}

// Create returns a new token.
func (t Tokens) Create(ctx context.Context, asked client.CredentialRequest) (client.Credential, error) {
	op, err := t.caller.begin(ctx, holds(acl.Tokens, ""))
	if err != nil {
		return client.Credential{}, err
	}
	if asked.Grains.Len() > 0 { // whoever holds the token can have them
		if err := op.require(acl.Trust, ""); err != nil {
			return client.Credential{}, err
		}
	}
	spec := enrol.Token{IDGlob: asked.IDGlob, Grains: asked.Grains.Copy(), Uses: asked.Uses, Expires: time.Now().Add(lifetimeOf(asked))}
	text, err := op.services.Enrol.CreateToken(ctx, op.who.Actor(), spec)
	return client.Credential{Text: text}, err
}

// Revoke deletes a token.
func (t Tokens) Revoke(ctx context.Context, id string) error {
	op, err := t.caller.begin(ctx, holds(acl.Tokens, ""))
	if err != nil {
		return err
	}
	return op.services.Enrol.RevokeToken(ctx, op.who.Actor(), id)
}
