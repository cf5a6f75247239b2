package policy

import (
	"slices"

	"strait/internal/value"
)

// Gains returns the trusted grains that a minion would have for being called id, and that a minion of any other name
// could lack. Grants are all that id would have, and common are those that any id would have in its place.
func (p *Policy) Gains(id string, grants, common []Grant) ([]Fact, error) {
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
	return slices.DeleteFunc(facts, func(f Fact) bool { return !overstates(f.Value, anyID.Get(f.Key)) }), nil
}
