package api

import (
	"slices"

	"strait/internal/master"
	"strait/internal/target"
	"strait/internal/value"
)

// The states of a minion that a job's target asks for, or might, and that the job is not sent to.
const (
	// Missing is the state of an id in a list that has no accepted key.
	Missing = "missing"
	// Skipped is the state of a minion that the master cannot vouch for as the one that was meant.
	Skipped = "skipped"
)

// An omission tells the caller of a minion that a job is not sent to.
type omission struct{ minion, state, reason string }

func (o omission) describe() *value.Map {
	return value.MapOf("id", o.minion, "state", o.state, "reason", o.reason)
}

// NotSent gives Salt's words for a minion that has not returned, which scripts look for, and why it never got the job.
func NotSent(reason string) string {
	return "Minion did not return. [No response]\nThe job was not sent to it: " + reason + "."
}

// resolveAll is resolve for a job. It also returns the omissions that the caller may know of.
func (r *request) resolveAll(s master.Selector) ([]string, []omission, error) {
	compiled, err := r.compile(s)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := r.tenant.ResolveAll(r.ctx, compiled)
	if err != nil {
		return nil, nil, err
	}
	var omitted []omission
	for _, u := range resolved.Undecided {
		omitted = append(omitted, omission{u.Minion, Skipped, "the master cannot tell whether the target matches it, because " + u.Reason})
	}
	if len(resolved.Minions) > 0 { // otherwise "no minions matched" says it all, as in Salt
		missing, err := r.missing(compiled)
		if err != nil {
			return nil, nil, err
		}
		omitted = append(omitted, missing...)
	}
	if s.Kind != "list" { // whose ids are the caller's own words
		omitted, err = r.omissionsInReach(omitted)
	}
	return resolved.Minions, omitted, err
}

func (r *request) missing(compiled *target.Target) (omitted []omission, err error) {
	listed := compiled.Listed()
	keys, err := r.tenant.AcceptedKeys(r.ctx, listed)
	for _, id := range listed {
		if keys[id] == "" {
			omitted = append(omitted, omission{id, Missing, "it has no accepted key"})
		}
	}
	return omitted, err
}

func (r *request) omissionsInReach(omitted []omission) ([]omission, error) {
	ids := make([]string, len(omitted))
	for i, o := range omitted {
		ids[i] = o.minion
	}
	slices.Sort(ids)
	ids, err := r.tenant.Within(r.ctx, r.who.rights.Reach(), ids)
	return slices.DeleteFunc(omitted, func(o omission) bool {
		_, inReach := slices.BinarySearch(ids, o.minion)
		return !inReach
	}), err
}

// tellOf passes omissions to an observer.
func (w observer) tellOf(omitted []omission) error {
	for _, o := range omitted {
		if err := w.omitted(o); err != nil {
			return err
		}
	}
	return nil
}
