package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"strait/internal/pillar"
	"strait/internal/pyre"
	"strait/internal/target"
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

// Resolve returns the sorted ids of the accepted minions that a target matches, by what the master believes of them.
func (t *Tenant) Resolve(ctx context.Context, compiled *target.Target) ([]string, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	if ids, spelt := compiled.IDs(); spelt {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !l.roster.Lookup(id).Accepted() })
		slices.Sort(ids)
		return ids, nil
	}
	return l.filter(ctx, compiled, l.roster.Accepted())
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
	facts := compiled.Facts()
	workers := maxCommands // waiting for the store, or for programs
	if restsOnID(facts) {
		workers = 1
	}
	matched, step := make([]bool, len(ids)), min(1+len(ids)/workers, claimsAtOnce)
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
				err = t.matchEach(ctx, compiled, ids[i:min(i+step, len(ids))], matched[i:])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	kept := ids[:0]
	for i, id := range ids {
		if matched[i] {
			kept = append(kept, id)
		}
	}
	return kept, nil
}

func restsOnID(facts target.Facts) bool {
	return len(facts.Grains) == 0 && !facts.Address && !facts.Pillar
}

func (t *live) matches(ctx context.Context, compiled *target.Target, id string) (bool, error) {
	var matched [1]bool
	err := t.matchEach(ctx, compiled, []string{id}, matched[:])
	return matched[0], err
}

// matchEach fetches only as much about the minions as the target rests on.
func (t *live) matchEach(ctx context.Context, compiled *target.Target, ids []string, matched []bool) (err error) {
	var claims map[string][]byte
	if t.restsOnClaims(compiled.Facts()) {
		claims, err = t.rows.ClaimsOf(ctx, ids)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		matched[i], err = t.matchOne(ctx, compiled, ids[i], claims[ids[i]])
	}
	return err
}

func (t *live) restsOnClaims(facts target.Facts) bool {
	untrusted := func(key string) bool { return !slices.Contains(t.Config().TrustedGrains, key) }
	return facts.Pillar || facts.Address || slices.ContainsFunc(facts.Grains, untrusted)
}

func (t *live) matchOne(ctx context.Context, compiled *target.Target, id string, claims []byte) (bool, error) {
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	facts := compiled.Facts()
	if restsOnID(facts) {
		return decide(compiled, target.Minion{ID: id, Grains: value.MapOf("id", id)})
	}
	claimed, err := unpackClaims(claims, facts)
	if err != nil {
		return false, err
	}
	belief, err := t.believe(ctx, id, claimed)
	if err != nil {
		return false, err
	}
	minion := belief.Minion()
	if facts.Pillar {
		result, err := t.compile(ctx, belief, PillarOptions{})
		_, noTurn := errors.AsType[*refusal](err)
		if _, broken := errors.AsType[pillar.Failures](err); broken && !noTurn && ctx.Err() == nil {
			t.warn("target", "a pillar target leaves out a minion whose pillar fails", fmt.Errorf("%s: %.2048w", id, err))
			return false, nil // a minion without a pillar is not matched by one, nor by the lack of one
		} else if err != nil {
			return false, err
		}
		minion.Pillar = result.Data
	}
	matched, err := decide(compiled, minion)
	if err != nil && claimed.Len() > 0 && !errors.Is(err, pyre.ErrTooCostly) {
		// It could as well have lied its way out of the target, and must not spoil that for the others.
		t.warn("target", "a target leaves out a minion whose grains cannot be searched", err)
		return false, nil
	}
	return matched, err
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
