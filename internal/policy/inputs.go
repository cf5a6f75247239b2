package policy

import (
	"maps"

	"strait/internal/tree"
)

// Inputs returns the files that the policy in force was made from, by their names relative to its folder, with nil for
// those that it looked for in vain. It fails while the policy as now written is bad.
func (s *Source) Inputs() (map[string]*tree.File, error) {
	if err := s.Fault(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.inputs), nil
}
