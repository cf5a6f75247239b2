package tenant

import (
	"path/filepath"

	"strait/internal/tree"
)

// newGitCopies returns the limit on the folders in which the files, the pillar and the policy keep their remotes.
func (s *Setup) newGitCopies() *tree.Copies {
	return &tree.Copies{Max: s.MaxGitBytes, Caches: []string{
		filepath.Join(s.workDir("files"), "gitfs"), filepath.Join(s.workDir("pillar"), "*"), s.workDir("policy"),
	}}
}

// GitBytes returns what the copies of the tenant's git remotes take on this node, which max_git_bytes limits.
func (t *Tenant) GitBytes() int64 { return t.Setup().gitCopies.Size() }
