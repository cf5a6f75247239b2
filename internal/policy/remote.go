package policy

import "strait/internal/tree"

// Sources returns the git remote that holds the policy, if it is in one.
func (s *Source) Sources() []tree.Follower {
	if s.git == nil {
		return nil
	}
	return []tree.Follower{s.git}
}
