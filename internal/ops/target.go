package ops

import (
	"slices"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/target"
)

// compile compiles a caller's target. A caller who may not read pillar can match only its whole values, or it could
// find a secret a letter at a time.
func (op *operation) compile(s fleet.Selector) (*target.Target, error) {
	if op.who.Kind == Minion {
		s.Kind = fleet.ExactPillar(s.Kind)
		return op.pinned().Fleet.CompileForMinion(s)
	}
	if rights := op.who.rights; !rights.Holds(acl.Pillar).Or(rights.Where(acl.Call{Fun: "pillar.items"})).All {
		s.Kind = fleet.ExactPillar(s.Kind)
	}
	return op.pinned().Fleet.Compile(s)
}

// resolve returns the accepted minions that a target matches.
func (op *operation) resolve(s fleet.Selector) ([]string, error) {
	compiled, err := op.compile(s)
	if err != nil {
		return nil, err
	}
	resolved, err := op.pinned().Fleet.ResolveInside(op.ctx, compiled, op.who.Depth)
	return resolved.Minions, err
}

// resolveInReach leaves out the minions that the caller may not know of.
func (op *operation) resolveInReach(s fleet.Selector) ([]string, error) {
	ids, err := op.resolve(s)
	if err != nil {
		return nil, err
	}
	return op.inReach(ids)
}

// resolveWhole is resolve for an answer that cannot name the minions that it leaves out. It fails if the target might
// match one more of those that the caller may know of.
func (op *operation) resolveWhole(s fleet.Selector) ([]string, error) {
	compiled, err := op.compile(s)
	if err != nil {
		return nil, err
	}
	resolved, err := op.pinned().Fleet.ResolveInside(op.ctx, compiled, op.who.Depth)
	if err != nil {
		return nil, err
	}
	for _, u := range resolved.Undecided {
		inside, err := op.inReach([]string{u.Minion})
		if len(inside) > 0 {
			err = u.Err()
		}
		if err != nil {
			return nil, err
		}
	}
	return resolved.Minions, nil
}

// resolveAll is resolve for a job. It also returns the minions that the target asks for, or might, and that the job cannot
// be sent to, as far as the caller may know of them.
func (op *operation) resolveAll(s fleet.Selector) (minions []string, omitted []Outcome, err error) {
	if op.who.Kind == Minion { // a peer hears nothing of those left out
		minions, err = op.resolveWhole(s)
		return minions, nil, err
	}
	compiled, err := op.compile(s)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := op.pinned().Fleet.ResolveInside(op.ctx, compiled, op.who.Depth)
	if err != nil {
		return nil, nil, err
	}
	for _, u := range resolved.Undecided {
		why := "the master cannot tell whether the target matches it, because " + u.Reason
		omitted = append(omitted, Outcome{Minion: u.Minion, State: client.Skipped, Reason: why})
	}
	for _, id := range compiled.Listed() {
		if !op.services.Fleet.Roster.Lookup(id).Accepted() {
			omitted = append(omitted, Outcome{Minion: id, State: client.Missing, Reason: "it has no accepted key"})
		}
	}
	if s.Kind != "list" { // whose ids are the caller's own words
		var known []string
		known, err = op.inReach(idsOf(omitted))
		omitted = only(omitted, known)
	}
	return resolved.Minions, omitted, err
}

func idsOf(outcomes []Outcome) []string {
	ids := make([]string, len(outcomes))
	for i, outcome := range outcomes {
		ids[i] = outcome.Minion
	}
	return ids
}

// only drops the outcomes of all but some minions, whose ids it sorts.
func only(outcomes []Outcome, ids []string) []Outcome {
	slices.Sort(ids)
	return slices.DeleteFunc(outcomes, func(outcome Outcome) bool {
		_, found := slices.BinarySearch(ids, outcome.Minion)
		return !found
	})
}
