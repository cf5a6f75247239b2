package fileserver

import (
	"strait/internal/policy"
	"strait/internal/tree"
)

// begin starts a request under the policy to serve a minion by, with the trees as they are now.
func (s *Server) begin(m Minion) (r *request, err error) {
	r = &request{Server: s, minion: m, policy: m.Policy}
	if r.policy == nil {
		r.policy, err = s.policies.Current()
	}
	if err == nil && r.policy.HasFileRules() {
		var trees policy.Trees
		trees, r.failed = s.ruledTrees()
		r.policy = r.policy.For(trees)
	}
	return r, err
}

// current returns a backend's tree. One that had failed when the request began stays failed for it: the rules were fitted
// to the other trees, and could make its files look absent.
func (r *request) current(b *treeBackend) (*tree.Snapshot, error) {
	if err := r.failed[b]; err != nil {
		return nil, err
	}
	return b.source.Current()
}

// ruledTrees leaves out the trees that fail. More rules then match nothing, which never serves more files.
func (s *Server) ruledTrees() (trees policy.Trees, failed map[*treeBackend]error) {
	for _, b := range s.trees {
		snapshot, err := b.source.Current()
		if err == nil {
			trees.Snapshots = append(trees.Snapshots, snapshot)
			continue
		}
		if failed == nil {
			failed = map[*treeBackend]error{}
		}
		failed[b] = err
	}
	for _, b := range s.backends {
		if mount, ok := b.(*httpBackend); ok {
			trees.Mounts = append(trees.Mounts, tree.Name{Env: mount.Env, Path: mount.Prefix})
		}
	}
	return trees, failed
}

// ReviewRules returns the file rules of p that match nothing, as [policy.Policy.Review] does.
func (s *Server) ReviewRules(p *policy.Policy) (warnings []string, err error) {
	trees, _ := s.ruledTrees() // the sources report their own faults
	return p.Review(trees)
}
