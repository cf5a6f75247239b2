package master

import (
	"context"
	"slices"
	"strings"

	"strait/internal/policy"
	"strait/internal/store"
)

// unknownID is what trusted_command is asked about, to learn what it gives to every id.
const unknownID = "no-such-minion.invalid"

// Open reports whether the token's holder may choose any id, as when it was made without --id.
func (t Token) Open() bool { return matchesEveryID(t.IDGlob) }

func matchesEveryID(glob string) bool { return strings.Trim(glob, "*") == "" }

// checkOpenToken refuses an open token for an id that comes with trusted grains of its own. Whoever made the token did
// not give those, and its holder could otherwise have them by choosing that id.
func (t *live) checkOpenToken(ctx context.Context, token *store.Token, id string) error {
	s := t.setup.Load()
	if !matchesEveryID(token.IDGlob) || len(s.TrustedGrains) == 0 {
		return nil
	}
	p, err := s.policy.Current()
	if err != nil {
		return err
	}
	stored, err := t.storedGrants(s, id)
	if err != nil {
		return err
	}
	common := []policy.GrantedGrains{{Source: policy.FromToken, Grains: token.Grains}}
	grants := slices.Concat(stored, common)
	if s.policy.HasCommand() {
		own, err := t.commands.ask(ctx, s, id)
		t.commands.forget(id) // the id may never enrol
		if err != nil {
			return err
		}
		grants = append(grants, own)
		// A command that fails for an id that it does not know gives nothing to every id.
		if forAll, err := t.commands.ask(ctx, s, unknownID); err == nil {
			common = append(common, forAll)
		}
	}
	gains, err := p.Gains(id, grants, common)
	if err != nil || len(gains) == 0 {
		return err
	}
	source := gains[0].Source
	if source == policy.FromPolicy {
		source += " (" + gains[0].Rule.String() + ")"
	}
	return refuse(badToken, "the join token %s was made without --id, and this id would gain the trusted grain %s from the %s; "+
		"the key stays pending and the token is not spent: accept the key by its fingerprint, or make a token with --id",
		tokenID(token.Hash), gains[0].Key, source)
}
