package review

import (
	"context"
	"strings"

	"strait/internal/master"
	"strait/internal/policy"
	"strait/internal/value"
)

// Trust is what the master believes of a minion's trusted grains, and what it refused to.
type Trust struct {
	ID     string     `json:"id"`
	Grains *value.Map `json:"grains"`
	// Sources has the origin of each key in Grains.
	Sources map[string]Source `json:"sources"`
	// False has the claims that were dropped and are not so, as of the minion's last pillar request.
	False *value.Map `json:"false_claims"`
	// Stranger is set by TrustOf, for an id that has no accepted key.
	Stranger bool `json:"not_accepted,omitempty"`
}

// A Source is where the value of a trusted grain came from.
type Source struct {
	Source string          `json:"source"`
	Rule   policy.Position `json:"rule,omitzero"`
}

func (s Source) String() string {
	if s.Rule == (policy.Position{}) {
		return s.Source
	}
	return s.Source + " (" + s.Rule.String() + ")"
}

// TrustOf returns the trust in an id, which need not be enrolled.
func TrustOf(ctx context.Context, t *master.Tenant, id string) (Trust, error) {
	belief, err := t.Belief(ctx, id)
	if err != nil {
		return Trust{}, err
	}
	trust := trustIn(id, belief)
	known, err := isAccepted(ctx, t, id)
	trust.Stranger = !known
	return trust, err
}

func trustIn(id string, belief *policy.Belief) Trust {
	trust := Trust{ID: id, Grains: &value.Map{}, Sources: map[string]Source{}, False: &value.Map{}}
	for _, fact := range belief.Facts {
		trust.Grains.Set(fact.Key, fact.Value)
		trust.Sources[fact.Key] = Source{fact.Source, fact.Rule}
	}
	for _, claim := range belief.False {
		trust.False.Set(claim.Key, claim.Value)
	}
	return trust
}

// letsMinionsChooseIDs reports whether a new minion can be accepted under an id of its own choosing.
func letsMinionsChooseIDs(ctx context.Context, t *master.Tenant) (bool, error) {
	if c := t.Config(); c.AutoAccept || c.AutosignGrainsDir != "" {
		return true, nil
	}
	tokens, err := t.Tokens(ctx)
	for _, token := range tokens {
		if token.Usable() && strings.Trim(token.IDGlob, "*") == "" {
			return true, nil
		}
	}
	return false, err
}
