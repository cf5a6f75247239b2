package tenant

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"go.uber.org/zap"

	"strait/internal/enrol"
	"strait/internal/policy"
	"strait/internal/pushed"
	"strait/internal/pushed/manifest"
	"strait/internal/refusal"
	"strait/internal/tree"
)

// pushedStates returns what is served in place of file_roots, or nil. A tenant that has only pushes
// fails until the first, since it must not pass for one with no files.
func (s *Setup) pushedStates() tree.Follower {
	switch {
	case s.Push != nil:
		return s.Push.States()
	case s.SelfService && len(s.FileRoots)+len(s.Remotes)+len(s.HTTP) == 0:
		return &pushed.Source{}
	}
	return nil
}

// pushedPillar is pushedStates for pillar_roots.
func (s *Setup) pushedPillar() tree.Follower {
	switch {
	case s.Push != nil:
		return s.Push.Pillar()
	case s.pushedStates() != nil && len(s.PillarRoots)+len(s.ExtPillar) == 0:
		return &pushed.Source{}
	}
	return nil
}

// PillarEnvs returns the environments that the pillar roots in force name, as they are written.
func (s *Setup) PillarEnvs() []string {
	if s.Push != nil {
		return manifest.Names(s.Push.Layout.PillarRoots)
	}
	return s.file.Keys(s.key("pillar_roots")...)
}

// withPush returns a setup with the same table, that serves another push or, with nil, none. It reads no file of the
// host's again, and keeps the renders that still hold.
func (s *Setup) withPush(push *pushed.Tree, log *zap.Logger) (*Setup, error) {
	next := *s
	next.Push, next.log, next.switches, next.enrolLists = push, log, &sync.Map{}, enrol.NewLists(&next.enrolConfig)
	next.PolicySource, next.PillarTree, next.Files, next.Python, next.compiler = nil, nil, nil, nil, nil
	if s.Push == nil || push == nil || !reflect.DeepEqual(s.Push.Layout, push.Layout) { // templates may read the roots in opts
		next.Templates = s.Templates.Fresh()
	}
	err := next.openPolicy()
	if err == nil {
		err = next.openTrees()
	}
	if err != nil {
		next.close(nil)
		return nil, err
	}
	return &next, nil
}

// followPush has a tenant serve the push that the store names. States, pillar and policy change in one swap.
func (reg *Registry) followPush(name string) error {
	for {
		t := reg.Routing().tenants[name]
		if t == nil {
			return nil
		}
		old := t.Setup()
		push, err := t.Pushes.Served(reg.Context, old.Push)
		if err != nil || push == old.Push {
			return err
		}
		next, err := old.withPush(push, t.log)
		if err != nil {
			return err
		}
		next.Files.TakeOver(old.Files)
		reg.mu.Lock()
		swapped := reg.Routing().tenants[name] == t && t.setup.CompareAndSwap(old, next)
		reg.mu.Unlock()
		if !swapped { // a reload has come between
			next.close(nil)
			continue
		}
		if a := t.active.Load(); a != nil {
			a.followSetup()
		}
		reg.Tasks.Go(func() { old.close(nil) }) // which waits for Python and git, as the tenant's changes must not
		return nil
	}
}

// recheckPushes is for after tenants were prepared that the feed did not know of, and so may have missed a push.
func (reg *Registry) recheckPushes(ctx context.Context) error {
	if reg.Scratch {
		return nil
	}
	names, err := reg.Store.TenantsWithPushes(ctx)
	for _, name := range names {
		reg.feed.recheck(name)
	}
	return err
}

// Candidate returns the tenant's services as they would be with another push or, with nil, none. No minion is served
// from them. The caller must call done.
func (h *Handle) Candidate(push *pushed.Tree) (_ *Handle, done func(), err error) {
	s, err := h.Setup.withPush(push, zap.NewNop())
	if err != nil {
		return nil, nil, err
	}
	p, errPolicy := s.PolicySource.Current()
	candidate := h.active.newHandle(s, func() (*policy.Policy, error) { return p, errPolicy })
	candidate.pinned = p
	return candidate, func() { s.close(nil) }, nil
}

// CheckRollback refuses to serve next in place of s if its trees cannot be read or, unless forced, if it drops the policy.
func (s *Setup) CheckRollback(next *Setup, force bool) error {
	_, err := next.PillarTree.Current() // for a push, this reads the list of its states too
	if err == nil && next.Push == nil {
		_, err = next.Files.Snapshot()
	}
	switch {
	case errors.Is(err, pushed.ErrNothing):
		return refusal.Invalidf("the tenant has no folder or git remote to go back to")
	case err != nil: // whose text may name the host's files
		return &refusal.Error{Reason: refusal.SourceFailed, Text: "those trees cannot be read, so nothing was done", Cause: err}
	case s.dropsPolicy(next) && !force:
		return refusal.Invalidf("that has no policy, so the rules in force would hide nothing any more; if that is meant, add --force")
	}
	return nil
}

// dropsPolicy reports whether next has no policy, and s has one or may have.
func (s *Setup) dropsPolicy(next *Setup) bool { return s.mayHavePolicy() && !next.mayHavePolicy() }

func (s *Setup) mayHavePolicy() bool {
	inputs, err := s.PolicySource.Inputs()
	for _, file := range inputs {
		if file != nil {
			return true
		}
	}
	return err != nil
}

// Losses describes what minions would lose, or newly be able to fetch, if next were served in place of s. next has a push.
func (s *Setup) Losses(next *Setup) ([]string, error) {
	losses, err := next.Push.Dangers(s.Push)
	if err != nil {
		return nil, err
	}
	for _, part := range []struct {
		kind          string
		before, after func() (*tree.Snapshot, error)
	}{{"states", s.Files.Snapshot, next.Files.Snapshot}, {"pillar", s.PillarTree.Current, next.PillarTree.Current}} {
		after, err := part.after()
		if err != nil { // Dangers has read the push itself
			losses = append(losses, "a git remote in gitfs_remotes cannot be read, so no file could be served; see: master tree status")
		} else if before, err := part.before(); err == nil {
			losses = append(losses, pushed.LostEnvironments(part.kind, s.Settings.Path(), before, after)...)
		} else if !errors.Is(err, pushed.ErrNothing) {
			losses = append(losses, "the "+part.kind+" in force cannot be read, so it is not known what would be lost; see: master tree status")
		}
	}
	if s.dropsPolicy(next) {
		losses = append(losses, "the tree has no policy, so the rules in force would hide nothing any more")
	}
	return losses, nil
}
