package fleet

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"strait/internal/fleet/grainindex"
	"strait/internal/policy"
	"strait/internal/pyre"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/trust"
)

// allWorkers is how many minions an operator's target may be tried on at once.
const allWorkers = trust.MaxCommands

// A matchResult is whether a target matches a minion. If there is a doubt, matched is only the best guess.
type matchResult struct {
	matched bool
	doubt   string
}

// A plan says what must be fetched of each minion to try one target on it.
type plan struct {
	fleet    *Fleet
	compiled *target.Target
	facts    target.Facts
	depth    int
	policy   *policy.Policy // nil if the target rests on ids alone

	allGrains bool     // the target may read any grain
	keys      []string // otherwise those that it may read, other than id; sorted
	claims    bool     // some of them are not trusted grains
	trust     bool     // some of them are not a minion's to claim
	indexed   bool
}

// match tries a target on each of some minions, with up to maxWorkers goroutines. Depth is the number of renders that the
// caller is inside.
func (f *Fleet) match(ctx context.Context, compiled *target.Target, depth int, ids []string, maxWorkers int) ([]matchResult, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	p, err := f.plan(ctx, compiled, depth, len(ids))
	if err != nil {
		return nil, err
	}
	results, workers := make([]matchResult, len(ids)), min(p.workers(), maxWorkers, len(ids))
	step := min(1+len(ids)/workers, grainindex.ReadAtOnce)
	work := func(ctx context.Context, first int) (err error) {
		defer func() { // this handles what minions claim, perhaps away from the connection that would contain a panic
			if cause := recover(); cause != nil {
				f.Log.Panic(cause)
				err = errors.New("matching the target ended in a panic; the master's log has it")
			}
		}()
		m := &matcher{plan: p, read: f.newClaimReader(p.indexed, p.keys), unpacker: newUnpacker(p)}
		for i := first; i < len(ids) && err == nil; i += workers * step {
			err = m.matchEach(ctx, ids[i:min(i+step, len(ids))], results[i:])
		}
		return err
	}
	if workers == 1 {
		return results, work(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	for w := range workers {
		group.Go(func() error { return work(ctx, w*step) })
	}
	return results, group.Wait()
}

func (f *Fleet) plan(ctx context.Context, compiled *target.Target, depth, minions int) (_ *plan, err error) {
	facts := compiled.Facts()
	p := &plan{fleet: f, compiled: compiled, facts: facts, depth: depth, keys: facts.Grains}
	if facts.Address {
		p.keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(facts.AddressGrains, p.keys))))
	}
	if p.allGrains = facts.Pillar || slices.Contains(p.keys, "*"); !p.allGrains && len(p.keys) == 0 {
		return p, nil
	}
	if p.policy, err = f.Trust.Policy(); err != nil {
		return nil, err
	}
	p.claims = p.allGrains || facts.Address || slices.ContainsFunc(p.keys, func(key string) bool { return !p.policy.Trusts(key) })
	p.trust = p.allGrains || slices.ContainsFunc(p.keys, func(key string) bool { return !p.policy.BelievesClaim(key) })
	p.indexed = p.claims && !p.allGrains && f.prepareIndex(ctx, minions)
	return p, nil
}

func (p *plan) workers() int {
	switch {
	case p.claims && !p.indexed, p.trust && p.fleet.Trust.Source.HasCommand():
		return allWorkers // waiting for the store, or for programs
	case p.claims || p.trust:
		return runtime.GOMAXPROCS(0)
	}
	return 1
}

// A matcher follows a plan, on one goroutine.
type matcher struct {
	*plan
	read     claimReader
	unpacker *unpacker
}

// A candidate is what has been fetched of a minion that a target is tried on.
type candidate struct {
	id        string
	claims    []byte
	envs      store.Environments
	knowsEnvs bool
}

func (m *matcher) matchEach(ctx context.Context, ids []string, results []matchResult) (err error) {
	var claims [][]byte
	var envs map[string]store.Environments
	if m.claims {
		claims, err = m.read(ctx, ids)
	}
	if err == nil && m.facts.Pillar {
		envs, err = m.fleet.Rows.EnvironmentsOf(ctx, ids)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		c := candidate{id: ids[i]}
		if m.claims {
			c.claims = claims[i]
		}
		c.envs, c.knowsEnvs = envs[c.id]
		results[i], err = m.matchOne(ctx, c)
	}
	return err
}

func (m *matcher) matchOne(ctx context.Context, c candidate) (v matchResult, err error) {
	if ctx.Err() != nil {
		return v, context.Cause(ctx)
	}
	if store.AreCleared(c.claims) { // or "not G@role:db" would match a database
		return matchResult{doubt: grainsAreCleared}, nil
	}
	claimed, err := m.unpacker.unpack(c.claims)
	if err != nil {
		return v, err
	}
	if m.trust {
		v, err = m.matchByBelief(ctx, claimed, c)
	} else { // the target can see no difference between the claims and what is believed, but for the id
		if m.facts.ID {
			claimed.grains.Set("id", c.id)
		}
		v.matched, err = m.decide(claimed.memo, target.Minion{ID: c.id, Grains: claimed.grains})
	}
	if errors.Is(err, ErrUndecided) && !claimed.empty && !errors.Is(err, pyre.ErrTooCostly) && ctx.Err() == nil {
		// The minion could as well have claimed other grains, so it must not fail the target for the others.
		m.fleet.Log.Warn("target", "a target leaves out a minion whose grains cannot be searched", err)
		return matchResult{doubt: grainsAreTooCostly}, nil
	}
	return v, err
}

func (m *matcher) matchByBelief(ctx context.Context, claimed *unpackedClaims, c candidate) (v matchResult, err error) {
	known, err := m.fleet.Trust.Evaluate(ctx, c.id, claimed.grains)
	if err != nil {
		return v, err
	}
	if m.facts.Pillar {
		return m.matchByPillar(ctx, known, c)
	}
	v.matched, err = m.decide(claimed.memo, known.Minion())
	return v, err
}

func (m *matcher) matchByPillar(ctx context.Context, known *policy.Belief, c candidate) (matchResult, error) {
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

func (m *matcher) matchInEnvironments(ctx context.Context, known *policy.Belief, envs store.Environments) (v matchResult, err error) {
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
	v.matched, err = m.decide(nil, minion)
	return v, err
}

// ErrUndecided is wrapped by the error for a minion on which a target is too costly to try.
var ErrUndecided = errors.New("cannot tell whether the target matches")

func (m *matcher) decide(memo *target.Memo, minion target.Minion) (bool, error) {
	matched, err := m.compiled.DecideWith(memo, minion)
	if err != nil {
		return false, fmt.Errorf("%w %s: %w", ErrUndecided, minion.ID, err)
	}
	return matched, nil
}
