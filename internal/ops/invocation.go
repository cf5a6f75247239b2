package ops

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/mine"
	"strait/internal/pillar"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// An Invocation is all that a runner or a function of the wheel can do. Only [Caller.Invoke] and [Caller.Start] make
// one, so the right to the function has been checked. Its methods keep to the minions that the caller may know of.
type Invocation struct {
	JID string
	Job *jobs.Call // nil unless the call is a stored job

	op *operation
}

// Context ends when the call is stopped, or when whoever waits for a call that is not stored has gone.
func (i Invocation) Context() context.Context { return i.op.ctx }

// Keys returns the tenant's keys.
func (i Invocation) Keys() KeyTable { return KeyTable{i.op} }

// History returns the tenant's stored jobs.
func (i Invocation) History() History { return History{op: i.op} }

// Envs returns the environments of the file server.
func (i Invocation) Envs() ([]string, error) { return i.op.tenant.Files().AllEnvs(i.op.ctx) }

// Paths returns the files or the folders of an environment.
func (i Invocation) Paths(kind fileserver.Kind, env string) ([]string, error) {
	paths, err := i.op.tenant.Files().ListAll(i.op.ctx, kind, env, "")
	if errors.Is(err, fileserver.ErrAbsent) {
		return nil, nil
	}
	return paths, err
}

// UpdateRemotes fetches every git remote of the tenant's.
func (i Invocation) UpdateRemotes() error { return i.op.tenant.UpdateSources(i.op.ctx) }

// Pillar compiles the pillar of an id, or of *, with some grains laid over those that it claims. It needs the right
// @pillar, and over all minions if anyMinion is set or grains are given, since one minion can then pass for others.
func (i Invocation) Pillar(id string, grains *value.Map, envs pillar.Query, anyMinion bool) (*pillar.Result, error) {
	over := id
	if anyMinion || grains.Len() > 0 {
		over = ""
	}
	if err := i.op.require(acl.Pillar, over); err != nil {
		return nil, err
	}
	return readPillarWith(i.op, id, grains, envs)
}

func readPillarWith(op *operation, id string, grains *value.Map, envs pillar.Query) (*pillar.Result, error) {
	if err := auth.CheckID(id); err != nil && id != "*" {
		return nil, refusal.Invalidf("%v", err)
	}
	claimed, err := op.services.Trust.Claimed(op.ctx, id)
	if err != nil {
		return nil, err
	}
	claimed = claimed.Copy()
	claimed.Update(grains)
	envs.Depth = op.who.Depth
	return readPillar(op, id, claimed, envs)
}

// Matches reports whether a target certainly matches one accepted minion that the caller may know of.
func (i Invocation) Matches(s fleet.Selector, id string) (bool, error) {
	op := i.op
	compiled, err := op.compile(s)
	if err != nil || !op.services.Fleet.Roster.Lookup(id).Accepted() {
		return false, err
	}
	if known, err := op.covers(op.who.rights.Reach(), id); !known {
		return false, err
	}
	verdicts := map[string]fleet.Verdict{}
	err = op.pinned().Fleet.MatchEach(op.ctx, compiled, op.who.Depth, []string{id}, verdicts)
	return verdicts[id].Possible && verdicts[id].Doubt == nil, err
}

// matchWhole returns the minions that a target matches, of those that the caller may know of. It refuses if it cannot judge one.
func (op *operation) matchWhole(s fleet.Selector) ([]string, error) {
	minions, err := op.resolveWhole(s)
	if errors.Is(err, fleet.ErrIncomplete) {
		return nil, refusal.New(refusal.PillarFailed, "%w", err)
	} else if err != nil {
		return nil, err
	}
	return op.inReach(minions)
}

// Mine returns what minions have put in the mine under a function's name, or under several.
func (i Invocation) Mine(s fleet.Selector, fun any) (*value.Map, error) {
	minions, err := i.op.matchWhole(s)
	if err != nil || len(minions) == 0 {
		return &value.Map{}, err
	}
	return i.op.pinned().Mine.Get(i.op.ctx, mine.Query{Selector: publish.ListOf(minions), Fun: fun, Depth: i.op.who.Depth})
}

// Grains returns the grains that the master believes, by minion. Those that held has no room for are deferred.
func (i Invocation) Grains(s fleet.Selector, held *wire.Holder) (*value.Map, error) {
	minions, err := i.op.resolveInReach(s)
	if err != nil {
		return nil, err
	}
	withTrust, err := i.op.within(trustScope(i.op.who.Principal), minions)
	if err != nil {
		return nil, err
	}
	withTrust, all := slices.Sorted(slices.Values(withTrust)), &value.Map{}
	for _, id := range minions {
		_, seesTrust := slices.BinarySearch(withTrust, id)
		read := value.Deferred(func() (any, error) { return i.op.believedGrains(id, seesTrust) })
		grains, err := read()
		if err != nil {
			return nil, err
		}
		if !held.Fits(grains) {
			grains = read
		}
		all.Set(id, grains)
	}
	return all, nil
}

// Presence returns the minions that a target matches, and the addresses of those that are connected.
func (i Invocation) Presence(s fleet.Selector) (minions []string, connected map[string]netip.Addr, err error) {
	if minions, err = i.op.resolveInReach(s); err == nil {
		connected, err = i.op.services.Fleet.Present(i.op.ctx)
	}
	return minions, connected, err
}

// Ping sorts the minions that a target matches into those that answer and those that do not.
func (i Invocation) Ping(s fleet.Selector, timeout, gather time.Duration) (up, down []string, err error) {
	minions, err := i.op.resolveInReach(s)
	if err != nil {
		return nil, nil, err
	}
	return i.op.ping(publish.Call{Selector: s, Timeout: timeout, Gather: gather}, minions)
}

// AskAll runs a harmless function without arguments, such as test.version, on every minion.
func (i Invocation) AskAll(fun string, each func(Outcome)) error {
	minions, err := i.op.resolveInReach(publish.EveryMinion)
	if err != nil {
		return err
	}
	return i.op.ask(fun, publish.Call{Selector: publish.EveryMinion}, minions, each)
}
