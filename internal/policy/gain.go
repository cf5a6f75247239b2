package policy

import (
	"slices"

	"strait/internal/value"
)

// Gains returns the trusted grains that a minion would get only because its name is id. grants are all the grants that
// id would have, and common are those that a minion of any other name would have too.
func (p *Policy) Gains(id string, grants, common []GrantedGrains) ([]Fact, error) {
	facts, err := p.facts(id, grants)
	if err != nil {
		return nil, err
	}
	byID := func(rule *grainRule) bool { return rule.target.TellsIDsApart() }
	forAll := &Policy{trusted: p.trusted, grains: grainRules{rest: slices.DeleteFunc(slices.Clone(p.grains.rest), byID)}}
	commonFacts, err := forAll.facts(id, common)
	if err != nil {
		return nil, err
	}
	anyID := &value.Map{}
	for _, fact := range commonFacts {
		anyID.Set(fact.Key, fact.Value)
	}
	return slices.DeleteFunc(facts, func(f Fact) bool { return !claimsTooMuch(f.Value, anyID.Get(f.Key)) }), nil
}
