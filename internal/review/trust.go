package review

import (
	"context"
	"fmt"
	"strings"

	"strait/internal/policy"
	"strait/internal/tenant"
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
func TrustOf(ctx context.Context, t *tenant.Handle, id string) (Trust, error) {
	belief, err := t.Trust.Of(ctx, id)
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

// letsMinionsChooseIDs names what accepts a new minion under an id of its own choosing, with the remedy. It returns ""
// if nothing does.
func letsMinionsChooseIDs(ctx context.Context, t *tenant.Handle) (string, error) {
	var causes, open []string
	if t.Config.AutoAccept {
		causes = append(causes, "auto_accept (turn it off)")
	}
	if t.Config.AutosignGrainsDir != "" {
		causes = append(causes, "autosign_grains_dir (use join tokens with --id instead)")
	}
	tokens, err := t.Enrol.Tokens(ctx)
	for _, token := range tokens {
		if token.Usable() && token.Open() {
			open = append(open, token.ID)
		}
	}
	const maxNamed = 5
	if len(open) > maxNamed {
		open = append(open[:maxNamed], fmt.Sprintf("%d more", len(open)-maxNamed))
	}
	if len(open) > 0 {
		causes = append(causes, "a join token made without --id (revoke "+strings.Join(open, ", ")+", and give tokens an --id)")
	}
	return strings.Join(causes, ", and "), err
}

// checkEnrolment reports the lists of ids that cannot be read, and grains that wait for an id which a stranger could take.
func (c *check) checkEnrolment(ctx context.Context) {
	c.fail("configuration", "", c.tenant.Setup.CheckEnrolment())
	cause := "auto_accept"
	if cfg := c.tenant.Config; !cfg.AutoAccept {
		if cause = "autosign_grains_dir"; cfg.AutosignGrainsDir == "" {
			return
		}
	}
	grants, err := c.tenant.Rows.AllGrants(ctx)
	c.fail("trust", "", err)
	for _, grant := range grants {
		if grant.Source != policy.FromOperator {
			continue
		}
		enrolled, err := isAccepted(ctx, c.tenant, grant.Minion)
		c.fail("trust", "", err)
		if !enrolled && err == nil {
			c.add(false, "trust", grant.Minion, "an id that has not enrolled has trusted grains, and "+cause+
				" gives them to whoever signs in first under it; turn that off, and enrol it with a token made with --id")
		}
	}
}
