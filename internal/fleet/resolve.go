package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"strait/internal/target"
)

// A Resolution is what a target comes to among the accepted minions. Each list is sorted.
type Resolution struct {
	Minions   []string    // that it matches
	Undecided []Undecided // that it might match, and leaves out
}

// An Undecided is a minion of which the master cannot tell whether a target matches it.
type Undecided struct {
	Minion string
	Reason string // it quotes no pillar
}

// The reasons for which a minion is undecided.
const (
	pillarIsBroken     = "its pillar fails to compile"
	grainsAreTooCostly = "its grains cannot be searched"
	grainsAreCleared   = "its grains were cleared from the master; run saltutil.refresh_pillar on it"
	envsAreUnknown     = "the answer depends on its pillarenv, which it has not yet shown; run saltutil.refresh_pillar on it"
)

// ErrIncomplete is wrapped by the error for an answer that would leave out an undecided minion as if it did not match.
var ErrIncomplete = errors.New("the answer might be incomplete")

// Err returns the error for an answer that depends on the minion. It is nil if the minion's own grains are the whole cause,
// since the minion could as well have claimed grains that do not match.
func (u Undecided) Err() error {
	if u.Reason == "" || u.Reason == grainsAreTooCostly {
		return nil
	}
	return fmt.Errorf("%w: the master cannot tell whether the target matches %s, because %s", ErrIncomplete, u.Minion, u.Reason)
}

// Resolve returns the sorted ids of the accepted minions that a target matches, by their trusted and claimed grains.
func (f *Fleet) Resolve(ctx context.Context, compiled *target.Target) ([]string, error) {
	resolution, err := f.ResolveAll(ctx, compiled)
	return resolution.Minions, err
}

// ResolveAll is Resolve for a caller that tells an operator of the minions that were left out.
func (f *Fleet) ResolveAll(ctx context.Context, compiled *target.Target) (Resolution, error) {
	return f.ResolveInside(ctx, compiled, 0)
}

// ResolveInside is ResolveAll for a caller that is inside depth renders.
func (f *Fleet) ResolveInside(ctx context.Context, compiled *target.Target, depth int) (Resolution, error) {
	if ids, spelt := compiled.IDs(); spelt {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !f.Roster.Lookup(id).Accepted() })
		slices.Sort(ids)
		return Resolution{Minions: ids}, nil
	}
	ids := f.Roster.Accepted()
	results, err := f.match(ctx, compiled, depth, ids, allWorkers)
	if err != nil {
		return Resolution{}, err
	}
	resolution, matched := Resolution{}, ids[:0]
	for i, id := range ids {
		if v := results[i]; v.doubt != "" {
			resolution.Undecided = append(resolution.Undecided, Undecided{id, v.doubt})
		} else if v.matched {
			matched = append(matched, id)
		}
	}
	resolution.Minions = slices.Clone(matched) // so that a few ids do not keep the whole fleet's in memory
	return resolution, nil
}

// Matches reports whether a target matches one id, which need not be enrolled.
func (f *Fleet) Matches(ctx context.Context, compiled *target.Target, id string) (bool, error) {
	results, err := f.match(ctx, compiled, 0, []string{id}, 1)
	return err == nil && results[0].matched, err
}

// A Verdict is whether a target may match a minion.
type Verdict struct {
	Possible bool
	Doubt    error // from [Undecided.Err]; if it is nil, the target does match
}

// MatchEach sets in verdicts whether a target may match each of ids. Depth is the number of renders that the caller is inside.
func (f *Fleet) MatchEach(ctx context.Context, compiled *target.Target, depth int, ids []string, verdicts map[string]Verdict) error {
	results, err := f.match(ctx, compiled, depth, ids, 1)
	if err != nil {
		return err
	}
	for i, id := range ids {
		doubt := Undecided{id, results[i].doubt}.Err()
		verdicts[id] = Verdict{results[i].matched || doubt != nil, doubt}
	}
	return nil
}
