package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"strait/internal/policy"
	"strait/internal/pyre"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/trust"
	"strait/internal/value"
	"strait/internal/wire"
)

// claimsAtOnce is how many minions' grains are read in one query.
const claimsAtOnce = 64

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
	return f.matcher(compiled, depth).resolve(ctx, f.Roster.Accepted())
}

// Matches reports whether a target matches one id, which need not be enrolled.
func (f *Fleet) Matches(ctx context.Context, compiled *target.Target, id string) (bool, error) {
	var results [1]matchResult
	err := f.matcher(compiled, 0).matchEach(ctx, []string{id}, results[:])
	return results[0].matched, err
}

// A Verdict is whether a target may match a minion.
type Verdict struct {
	Possible bool
	Doubt    error // from [Undecided.Err]; if it is nil, the target does match
}

// MatchEach sets in verdicts whether a target may match each of ids. Depth is the number of renders that the caller is inside.
func (f *Fleet) MatchEach(ctx context.Context, compiled *target.Target, depth int, ids []string, verdicts map[string]Verdict) error {
	for some := range slices.Chunk(ids, claimsAtOnce) {
		results := make([]matchResult, len(some))
		if err := f.matcher(compiled, depth).matchEach(ctx, some, results); err != nil {
			return err
		}
		for i, id := range some {
			doubt := Undecided{id, results[i].doubt}.Err()
			verdicts[id] = Verdict{results[i].matched || doubt != nil, doubt}
		}
	}
	return nil
}

// A matcher tries one target on minions.
type matcher struct {
	fleet       *Fleet
	compiled    *target.Target
	depth       int
	mayUseCache bool // of claims
}

func (f *Fleet) matcher(compiled *target.Target, depth int) matcher {
	return matcher{fleet: f, compiled: compiled, depth: depth}
}

// A matchResult is whether a target matches a minion. If there is a doubt, matched is only the best guess.
type matchResult struct {
	matched bool
	doubt   string
}

// resolve keeps the order of ids, and may reuse the slice.
func (m matcher) resolve(ctx context.Context, ids []string) (Resolution, error) {
	facts := m.compiled.Facts()
	workers := trust.MaxCommands // waiting for the store, or for programs
	if restsOnID(facts) {
		workers = 1
	}
	results, step := make([]matchResult, len(ids)), min(1+len(ids)/workers, claimsAtOnce)
	group, ctx := errgroup.WithContext(ctx)
	for w := range min(workers, len(ids)) {
		group.Go(func() (err error) {
			defer func() { // this handles what minions claim, away from the connection that would contain a panic
				if cause := recover(); cause != nil {
					m.fleet.Log.Panic(cause)
					err = errors.New("matching the target ended in a panic; the master's log has it")
				}
			}()
			for i := w * step; i < len(ids) && err == nil; i += workers * step {
				err = m.matchEach(ctx, ids[i:min(i+step, len(ids))], results[i:])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Resolution{}, err
	}
	resolution := Resolution{Minions: ids[:0]}
	for i, id := range ids {
		if v := results[i]; v.doubt != "" {
			resolution.Undecided = append(resolution.Undecided, Undecided{id, v.doubt})
		} else if v.matched {
			resolution.Minions = append(resolution.Minions, id)
		}
	}
	return resolution, nil
}

func restsOnID(facts target.Facts) bool {
	return len(facts.Grains) == 0 && !facts.Address && !facts.Pillar
}

// A candidate is what has been fetched of a minion that a target is tried on.
type candidate struct {
	id        string
	claims    []byte
	envs      store.Environments
	knowsEnvs bool
}

// matchEach fetches only as much about the minions as the target rests on.
func (m matcher) matchEach(ctx context.Context, ids []string, results []matchResult) (err error) {
	var claims map[string][]byte
	var envs map[string]store.Environments
	switch facts := m.compiled.Facts(); {
	case !m.restsOnClaims(facts):
	case m.mayUseCache && !seesAllGrains(facts):
		claims, err = m.fleet.readSomeClaims(ctx, ids, func(key string) bool { return seesGrain(facts, key) })
	default:
		claims, err = m.fleet.Rows.ClaimsOf(ctx, ids)
	}
	if err == nil && m.compiled.Facts().Pillar {
		envs, err = m.fleet.Rows.EnvironmentsOf(ctx, ids)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		c := candidate{id: ids[i], claims: claims[ids[i]]}
		c.envs, c.knowsEnvs = envs[c.id]
		results[i], err = m.matchOne(ctx, c)
	}
	return err
}

func (m matcher) restsOnClaims(facts target.Facts) bool {
	untrusted := func(key string) bool { return !slices.Contains(m.fleet.Trust.Grains, key) }
	return facts.Pillar || facts.Address || slices.ContainsFunc(facts.Grains, untrusted)
}

func (m matcher) matchOne(ctx context.Context, c candidate) (v matchResult, err error) {
	if ctx.Err() != nil {
		return v, context.Cause(ctx)
	}
	facts := m.compiled.Facts()
	if restsOnID(facts) {
		v.matched, err = decide(m.compiled, target.Minion{ID: c.id, Grains: value.MapOf("id", c.id)})
		return v, err
	}
	if store.AreCleared(c.claims) { // or "not G@role:db" would match a database
		return matchResult{doubt: grainsAreCleared}, nil
	}
	claimed, err := unpackClaims(c.claims, facts)
	if err != nil {
		return v, err
	}
	known, err := m.fleet.Trust.Evaluate(ctx, c.id, claimed)
	if err != nil {
		return v, err
	}
	if facts.Pillar {
		v, err = m.matchByPillar(ctx, known, c)
	} else {
		v.matched, err = decide(m.compiled, known.Minion())
	}
	if errors.Is(err, ErrUndecided) && claimed.Len() > 0 && !errors.Is(err, pyre.ErrTooCostly) && ctx.Err() == nil {
		// The minion could as well have claimed other grains, so it must not fail the target for the others.
		m.fleet.Log.Warn("target", "a target leaves out a minion whose grains cannot be searched", err)
		return matchResult{doubt: grainsAreTooCostly}, nil
	}
	return v, err
}

func (m matcher) matchByPillar(ctx context.Context, known *policy.Belief, c candidate) (matchResult, error) {
	if matched, decided := m.compiled.DecideWithoutPillar(known.Minion()); decided {
		return matchResult{matched: matched}, nil
	}
	v, err := m.matchInEnvironments(ctx, known, c.envs)
	if err != nil || v.doubt != "" || c.knowsEnvs || len(m.fleet.PillarEnvs) < 2 {
		return v, err
	}
	// A minion that was imported, or has been connected since before an upgrade, may have any pillarenv.
	for _, env := range m.fleet.PillarEnvs {
		if env == tree.AnyEnv {
			continue
		}
		other, err := m.matchInEnvironments(ctx, known, store.Environments{PillarEnv: env})
		if err != nil || other != v {
			return matchResult{v.matched, envsAreUnknown}, err
		}
	}
	return v, nil
}

func (m matcher) matchInEnvironments(ctx context.Context, known *policy.Belief, envs store.Environments) (v matchResult, err error) {
	minion := known.Minion()
	data, broken, err := m.fleet.Pillar(ctx, known, envs, m.depth)
	noTurn := refusal.OfMinion(err) != nil
	if broken && !noTurn && ctx.Err() == nil {
		m.fleet.Log.Warn("target", "a pillar target cannot be tried on a minion whose pillar fails", fmt.Errorf("%s: %.2048w", minion.ID, err))
		return matchResult{doubt: pillarIsBroken}, nil // a minion without a pillar is not matched by one, nor by the lack of one
	} else if err != nil {
		return v, err
	}
	minion.Pillar = data
	v.matched, err = decide(m.compiled, minion)
	return v, err
}

// ErrUndecided is wrapped by the error for a minion on which a target is too costly to try.
var ErrUndecided = errors.New("cannot tell whether the target matches")

func decide(compiled *target.Target, minion target.Minion) (bool, error) {
	matched, err := compiled.Decide(minion)
	if err != nil {
		return false, fmt.Errorf("%w %s: %w", ErrUndecided, minion.ID, err)
	}
	return matched, nil
}

var noClaims = &value.Map{}

// unpackClaims skips the grains that a target cannot see.
func unpackClaims(packed []byte, facts target.Facts) (*value.Map, error) {
	if len(packed) == 0 {
		return noClaims, nil
	}
	if seesAllGrains(facts) {
		return wire.UnmarshalMap(packed)
	}
	return wire.UnmarshalKeys(packed, func(key string) bool { return seesGrain(facts, key) })
}

func seesAllGrains(facts target.Facts) bool {
	return facts.Pillar || slices.Contains(facts.Grains, "*")
}

func seesGrain(facts target.Facts, key string) bool {
	// A key may hold the delimiter, so the target's first word may be only its start.
	return facts.Address && (key == "ipv4" || key == "ipv6") ||
		slices.ContainsFunc(facts.Grains, func(word string) bool { return strings.HasPrefix(key, word) })
}
