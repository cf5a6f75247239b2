package ops

import (
	"errors"
	"fmt"
	"slices"

	"strait/internal/acl"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/pillar"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// clearedAtOnce is how many minions' rows one transaction clears.
const clearedAtOnce = 256

// Pillars compiles the pillars of the minions that a target matches, as far as the caller has the right @pillar over
// them. One that fails is what failed makes of its faults, and that of a minion with no stored grains is empty.
func (i Invocation) Pillars(s fleet.Selector, held *wire.Holder, failed func(pillar.Failures) any) (*value.Map, error) {
	op := i.op
	scope := op.who.rights.Holds(acl.Pillar)
	if scope.Empty() {
		return nil, op.require(acl.Pillar, "")
	}
	minions, err := op.resolveInReach(s)
	if err == nil {
		minions, err = op.within(scope, minions)
	}
	if err == nil {
		err = op.audit("pillar.read", fmt.Sprintf("%.255s", value.Str(s.Target)), fmt.Sprintf("of %d minions, by %s", len(minions), op.who.Route))
	}
	if err != nil {
		return nil, err
	}
	return readEach(minions, held, func(id string) (any, error) {
		claimed, err := op.services.Trust.Claimed(op.ctx, id)
		if err != nil || claimed.Len() == 0 {
			return &value.Map{}, err
		}
		result, err := op.pinned().Pillar.Compile(op.ctx, id, claimed, pillar.Query{Depth: op.who.Depth})
		if failures, ok := errors.AsType[pillar.Failures](err); ok {
			return failed(failures), nil
		} else if err != nil {
			return nil, err
		}
		return result.Data, nil
	})
}

// MineEntries returns all that each minion has put in the mine.
func (i Invocation) MineEntries(s fleet.Selector, held *wire.Holder) (*value.Map, error) {
	minions, err := i.op.resolveInReach(s)
	if err != nil {
		return nil, err
	}
	return readEach(minions, held, func(id string) (any, error) { return i.op.services.Mine.Entries(i.op.ctx, id) })
}

// readEach returns what read gives for each minion. Once held is full, the rest are read only as the answer is written.
func readEach(minions []string, held *wire.Holder, read func(id string) (any, error)) (*value.Map, error) {
	all, fits := &value.Map{}, true
	for _, id := range minions {
		all.Set(id, value.Deferred(func() (any, error) { return read(id) }))
		if !fits {
			continue
		}
		part, err := read(id)
		if err != nil {
			return nil, err
		}
		if fits = held.Fits(part); fits {
			all.Set(id, part)
		}
	}
	return all, nil
}

// A Clearing says what to forget of minions.
type Clearing struct {
	Grains, Mine bool
	MineFunction string
}

// Clear forgets some of what the master has stored for the minions that a target matches.
func (i Invocation) Clear(s fleet.Selector, what Clearing) error {
	minions, err := i.op.resolveInReach(s)
	for some := range slices.Chunk(minions, clearedAtOnce) {
		if err != nil {
			break
		}
		err = i.op.rows().Update(i.op.ctx, func(tx *store.Tx) error {
			for _, id := range some {
				if err := what.apply(tx, id); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}

func (c Clearing) apply(tx *store.Tx, id string) error {
	if c.Grains {
		if err := tx.ClearGrains(id); err != nil {
			return err
		}
	}
	switch {
	case c.Mine:
		return tx.FlushMine(id)
	case c.MineFunction != "":
		return tx.DeleteMine(id, c.MineFunction)
	}
	return nil
}

// Links returns the symlinks of an environment, and the text of each.
func (i Invocation) Links(env string) (map[string]string, error) {
	links, err := i.op.tenant.Files().AllLinks(i.op.ctx, env)
	if errors.Is(err, fileserver.ErrAbsent) {
		return nil, nil
	}
	return links, err
}

// EnvsByBackend returns the environments of the roots and of git.
func (i Invocation) EnvsByBackend() (map[string][]string, error) {
	return i.op.tenant.Files().EnvsByBackend()
}
