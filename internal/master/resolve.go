package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/pyre"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/wire"
)

// claimsAtOnce is how many minions' grains are read in one query.
const claimsAtOnce = 64

// These bound a target that a minion gives, which compiles to many times its size.
const (
	maxMinionTarget   = 1 << 20
	maxMinionPatterns = 32 << 10
)

// A Selector is a target as an operator or a minion gives it.
type Selector struct {
	Target    any    // a string or a list
	Kind      string // Salt's tgt_type; glob if empty
	Delimiter string
}

// Compile compiles a selector, with the tenant's groups.
func (t *Tenant) Compile(s Selector) (*target.Target, error) { return t.compile(s, 0) }

// compileForMinion is Compile for a target that a minion has given.
func (t *Tenant) compileForMinion(s Selector) (*target.Target, error) {
	if len(wire.Marshal(s.Target)) > maxMinionTarget {
		return nil, invalidf("the target is larger than %d MiB", maxMinionTarget>>20)
	}
	return t.compile(s, maxMinionPatterns)
}

func (t *Tenant) compile(s Selector, maxPatterns int) (*target.Target, error) {
	options := target.Options{Delimiter: s.Delimiter, MaxPatterns: maxPatterns}
	p, errPolicy := t.Policy()
	if errPolicy == nil {
		options.Groups = p.Groups()
	}
	compiled, err := target.Compile(s.Kind, s.Target, options)
	if err != nil {
		return nil, invalidError{errors.Join(err, errPolicy)} // without a policy, only what needs no groups compiles
	}
	return compiled, nil
}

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
	envsAreUnknown     = "the answer depends on its pillarenv, which it has not yet shown; run saltutil.refresh_pillar on it"
)

// Resolve returns the sorted ids of the accepted minions that a target matches, by what the master believes of them.
func (t *Tenant) Resolve(ctx context.Context, compiled *target.Target) ([]string, error) {
	resolution, err := t.ResolveAll(ctx, compiled)
	return resolution.Minions, err
}

// ResolveAll is Resolve for a caller that tells an operator of the minions that were left out.
func (t *Tenant) ResolveAll(ctx context.Context, compiled *target.Target) (Resolution, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return Resolution{}, err
	}
	if ids, spelt := compiled.IDs(); spelt {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !l.roster.Lookup(id).Accepted() })
		slices.Sort(ids)
		return Resolution{Minions: ids}, nil
	}
	return l.resolve(ctx, compiled, l.roster.Accepted())
}

// Matches reports whether a target matches one id, which need not be enrolled.
func (t *Tenant) Matches(ctx context.Context, compiled *target.Target, id string) (bool, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return false, err
	}
	return l.matches(ctx, compiled, id)
}

// filter returns those of ids that a target matches, in the same order. It may reuse the slice.
func (t *live) filter(ctx context.Context, compiled *target.Target, ids []string) ([]string, error) {
	resolution, err := t.resolve(ctx, compiled, ids)
	return resolution.Minions, err
}

// A matchResult is whether a target matches a minion. If there is a doubt, matched is only the best guess.
type matchResult struct {
	matched bool
	doubt   string
}

func (t *live) resolve(ctx context.Context, compiled *target.Target, ids []string) (Resolution, error) {
	facts := compiled.Facts()
	workers := maxCommands // waiting for the store, or for programs
	if restsOnID(facts) {
		workers = 1
	}
	results, step := make([]matchResult, len(ids)), min(1+len(ids)/workers, claimsAtOnce)
	group, ctx := errgroup.WithContext(ctx)
	for w := range min(workers, len(ids)) {
		group.Go(func() (err error) {
			defer func() { // this handles what minions claim, away from the connection that would contain a panic
				if cause := recover(); cause != nil {
					t.server.logPanic(cause)
					err = errors.New("matching the target ended in a panic; the master's log has it")
				}
			}()
			for i := w * step; i < len(ids) && err == nil; i += workers * step {
				err = t.matchEach(ctx, compiled, ids[i:min(i+step, len(ids))], results[i:])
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

func (t *live) matches(ctx context.Context, compiled *target.Target, id string) (bool, error) {
	var results [1]matchResult
	err := t.matchEach(ctx, compiled, []string{id}, results[:])
	return results[0].matched, err
}

// A candidate is what has been fetched of a minion that a target is tried on.
type candidate struct {
	id        string
	claims    []byte
	envs      store.Environments
	knowsEnvs bool
}

// matchEach fetches only as much about the minions as the target rests on.
func (t *live) matchEach(ctx context.Context, compiled *target.Target, ids []string, results []matchResult) (err error) {
	var claims map[string][]byte
	var envs map[string]store.Environments
	if t.restsOnClaims(compiled.Facts()) {
		claims, err = t.rows.ClaimsOf(ctx, ids)
	}
	if err == nil && compiled.Facts().Pillar {
		envs, err = t.rows.EnvironmentsOf(ctx, ids)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		c := candidate{id: ids[i], claims: claims[ids[i]]}
		c.envs, c.knowsEnvs = envs[c.id]
		results[i], err = t.matchOne(ctx, compiled, c)
	}
	return err
}

func (t *live) restsOnClaims(facts target.Facts) bool {
	untrusted := func(key string) bool { return !slices.Contains(t.Config().TrustedGrains, key) }
	return facts.Pillar || facts.Address || slices.ContainsFunc(facts.Grains, untrusted)
}

func (t *live) matchOne(ctx context.Context, compiled *target.Target, c candidate) (v matchResult, err error) {
	if ctx.Err() != nil {
		return v, context.Cause(ctx)
	}
	facts := compiled.Facts()
	if restsOnID(facts) {
		v.matched, err = decide(compiled, target.Minion{ID: c.id, Grains: value.MapOf("id", c.id)})
		return v, err
	}
	claimed, err := unpackClaims(c.claims, facts)
	if err != nil {
		return v, err
	}
	belief, err := t.believe(ctx, c.id, claimed)
	if err != nil {
		return v, err
	}
	if facts.Pillar {
		v, err = t.matchByPillar(ctx, compiled, belief, c)
	} else {
		v.matched, err = decide(compiled, belief.Minion())
	}
	if errors.Is(err, errUndecided) && claimed.Len() > 0 && !errors.Is(err, pyre.ErrTooCostly) && ctx.Err() == nil {
		// It could as well have lied its way out of the target, and must not spoil that for the others.
		t.warn("target", "a target leaves out a minion whose grains cannot be searched", err)
		return matchResult{doubt: grainsAreTooCostly}, nil
	}
	return v, err
}

func (t *live) matchByPillar(ctx context.Context, compiled *target.Target, belief *policy.Belief, c candidate) (matchResult, error) {
	if matched, decided := compiled.DecideWithoutPillar(belief.Minion()); decided {
		return matchResult{matched: matched}, nil
	}
	v, err := t.matchInEnvironments(ctx, compiled, belief, c.envs)
	roots := t.Config().PillarRoots
	if err != nil || v.doubt != "" || c.knowsEnvs || len(roots) < 2 {
		return v, err
	}
	// A minion that was imported, or has been connected since before an upgrade, may have any pillarenv.
	for env := range roots {
		if env == tree.AnyEnv {
			continue
		}
		other, err := t.matchInEnvironments(ctx, compiled, belief, store.Environments{PillarEnv: env})
		if err != nil || other != v {
			return matchResult{v.matched, envsAreUnknown}, err
		}
	}
	return v, nil
}

func (t *live) matchInEnvironments(ctx context.Context, compiled *target.Target, belief *policy.Belief, envs store.Environments) (v matchResult, err error) {
	minion := belief.Minion()
	result, err := t.compile(ctx, belief, optionsFor(envs))
	_, noTurn := errors.AsType[*refusal](err)
	if _, broken := errors.AsType[pillar.Failures](err); broken && !noTurn && ctx.Err() == nil {
		t.warn("target", "a pillar target leaves out a minion whose pillar fails", fmt.Errorf("%s: %.2048w", minion.ID, err))
		return matchResult{doubt: pillarIsBroken}, nil // a minion without a pillar is not matched by one, nor by the lack of one
	} else if err != nil {
		return v, err
	}
	minion.Pillar = result.Data
	v.matched, err = decide(compiled, minion)
	return v, err
}

var errUndecided = errors.New("cannot tell whether the target matches")

func decide(compiled *target.Target, minion target.Minion) (bool, error) {
	matched, err := compiled.Decide(minion)
	if err != nil {
		return false, fmt.Errorf("%w %s: %w", errUndecided, minion.ID, err)
	}
	return matched, nil
}

// unpackClaims skips the grains that a target cannot see.
func unpackClaims(packed []byte, facts target.Facts) (*value.Map, error) {
	if len(packed) == 0 {
		return nothing, nil
	}
	if facts.Pillar || slices.Contains(facts.Grains, "*") {
		return wire.UnmarshalMap(packed)
	}
	return wire.UnmarshalKeys(packed, func(key string) bool {
		// A key may hold the delimiter, so the target's first word may be only its start.
		return facts.Address && (key == "ipv4" || key == "ipv6") ||
			slices.ContainsFunc(facts.Grains, func(word string) bool { return strings.HasPrefix(key, word) })
	})
}
