package tenant

import (
	"context"

	"strait/internal/acl"
	"strait/internal/pillar"
	"strait/internal/sls"
	"strait/internal/target"
)

// CheckPeers finds the targets under peer and mine_get that can give no rights.
func (s *Setup) CheckPeers() error {
	for key, rights := range map[string]acl.MinionRights{"peer": s.Peer, "mine_get": s.MineGet} {
		for _, list := range rights.Lists() {
			if err := s.Targets().CheckScopes(list); err != nil {
				return s.errorf(key, "%w", err)
			}
		}
	}
	return nil
}

// CheckEnrolment returns the faults of autosign_file, autoreject_file and autosign_grains_dir, as they are now.
func (c *Config) CheckEnrolment() error { return c.CheckLists(c.errorf) }

// NewRenderer returns a renderer with the tenant's settings.
func (s *Setup) NewRenderer() (*sls.Renderer, error) { return sls.New(s.renderConfig, s.tenant.log) }

// ReviewPillar looks over the whole pillar tree, as [pillar.Compiler.Review] does. It also returns what the roots
// leave out.
func (s *Setup) ReviewPillar(ctx context.Context, m target.Minion) (warnings []error, leftOut []string, err error) {
	p, err := s.PolicySource.Current()
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := s.PillarTree.Current()
	if err != nil {
		return nil, nil, err
	}
	warnings, err = s.compiler.Review(ctx, pillar.Request{Minion: m, Groups: p.Groups()}, p.Trusts)
	return warnings, snapshot.Warnings(), err
}
