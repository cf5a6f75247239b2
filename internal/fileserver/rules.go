package fileserver

import (
	"strait/internal/policy"
	"strait/internal/tree"
)

// policyFor returns the policy to serve a minion by, with the trees as they are now.
func (s *Server) policyFor(m Minion) (p *policy.Policy, err error) {
	if p = m.Policy; p == nil {
		p, err = s.policies.Current()
	}
	if err != nil || !p.HasFileRules() {
		return p, err
	}
	return p.For(s.ruledTrees()), nil
}

// ruledTrees leaves out a tree that fails. More rules then match nothing, which never serves more files.
func (s *Server) ruledTrees() (trees policy.Trees) {
	for _, b := range s.trees {
		if snapshot, err := b.source.Current(); err == nil {
			trees.Snapshots = append(trees.Snapshots, snapshot)
		}
	}
	for _, b := range s.backends {
		if mount, ok := b.(*httpBackend); ok {
			trees.Mounts = append(trees.Mounts, tree.Name{Env: mount.Env, Path: mount.Prefix})
		}
	}
	return trees
}

// ReviewRules returns the file rules of p that match nothing, as [policy.Policy.Review] does.
func (s *Server) ReviewRules(p *policy.Policy) (warnings []string, err error) {
	return p.Review(s.ruledTrees())
}
