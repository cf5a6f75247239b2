package master

import (
	"context"

	"strait/internal/pillar"
	"strait/internal/sls"
	"strait/internal/target"
)

// PolicyFault returns what is wrong with the policy as it is now written, even while an earlier one serves. The first
// call reads the policy, and logs a fault.
func (t *Tenant) PolicyFault() error { return t.setup.Load().policy.Fault() }

// NewRenderer returns a renderer with the tenant's settings.
func (t *Tenant) NewRenderer() (*sls.Renderer, error) { return sls.New(t.Config().renderConfig, t.log) }

// ReviewPillar looks over the whole pillar tree, as [pillar.Compiler.Review] does. It also returns what the roots
// leave out.
func (t *Tenant) ReviewPillar(ctx context.Context, m target.Minion) (warnings []error, leftOut []string, err error) {
	s := t.setup.Load()
	p, err := s.policy.Current()
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := s.pillarRoots.Current()
	if err != nil {
		return nil, nil, err
	}
	warnings, err = s.pillar.Review(ctx, pillar.Request{Minion: m, Groups: p.Groups()}, p.Trusts)
	return warnings, snapshot.Warnings(), err
}
