package ops

import (
	"cmp"
	"slices"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/master"
	"strait/internal/target"
	"strait/internal/value"
)

// A Selector is a target, with its kind.
type Selector = master.Selector

// EveryMinion is the target *.
var EveryMinion = Selector{Target: "*", Kind: "glob"}

// ListOf returns the target that is a list of ids.
func ListOf(minions []string) Selector { return Selector{Target: value.List(minions), Kind: "list"} }

// ParseSelector reads Salt's fields tgt, tgt_type and delimiter.
func ParseSelector(fields *value.Map) Selector {
	return Selector{
		Target: fields.Get("tgt"), Kind: cmp.Or(fields.Text("tgt_type"), fields.Text("expr_form"), "glob"),
		Delimiter: fields.Text("delimiter"),
	}
}

// compile compiles a caller's target. A caller who may not read pillar can match only its whole values, or it could
// find a secret a letter at a time.
func (op *operation) compile(s Selector) (*target.Target, error) {
	if rights := op.who.rights; !rights.Holds(acl.Pillar).Or(rights.Where(acl.Call{Fun: "pillar.items"})).All {
		s.Kind = master.ExactPillar(s.Kind)
	}
	return op.tenant.Compile(s)
}

// resolve returns the accepted minions that a target matches.
func (op *operation) resolve(s Selector) ([]string, error) {
	compiled, err := op.compile(s)
	if err != nil {
		return nil, err
	}
	return op.tenant.Resolve(op.ctx, compiled)
}

// resolveInReach leaves out the minions that the caller may not know of.
func (op *operation) resolveInReach(s Selector) ([]string, error) {
	ids, err := op.resolve(s)
	if err != nil {
		return nil, err
	}
	return op.inReach(ids)
}

// resolveAll is resolve for a job. It also returns the minions that the target asks for, or might, and that the job cannot
// be sent to, as far as the caller may know of them.
func (op *operation) resolveAll(s Selector) (minions []string, omitted []Outcome, _ error) {
	compiled, err := op.compile(s)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := op.tenant.ResolveAll(op.ctx, compiled)
	if err != nil {
		return nil, nil, err
	}
	for _, u := range resolved.Undecided {
		why := "the master cannot tell whether the target matches it, because " + u.Reason
		omitted = append(omitted, Outcome{Minion: u.Minion, State: client.Skipped, Reason: why})
	}
	if len(resolved.Minions) > 0 { // otherwise "no minions matched" says it all, as in Salt
		listed := compiled.Listed()
		keys, err := op.tenant.AcceptedKeys(op.ctx, listed)
		if err != nil {
			return nil, nil, err
		}
		for _, id := range listed {
			if keys[id] == "" {
				omitted = append(omitted, Outcome{Minion: id, State: client.Missing, Reason: "it has no accepted key"})
			}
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
