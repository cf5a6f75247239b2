package policy

import (
	"maps"

	"strait/internal/tree"
)

// Inputs returns the files that the policy in force was made from, by their names relative to its folder. A file that
// was looked for and not found is nil. Inputs fails while the policy on disk has an error.
func (s *Source) Inputs() (map[string]*tree.File, error) {
	if err := s.Fault(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.inputs), nil
}
