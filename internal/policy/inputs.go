package policy

import (
	"maps"

	"go.uber.org/zap"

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

// Imports returns the files that the policy at path is made from, by their names relative to its folder. If it has an
// error, they are those that were read before that.
func Imports(path string) (names []string) {
	s := &Source{options: Options{Log: zap.NewNop()}, singles: map[string]*tree.Single{}}
	s.cfg.Policy = path
	_, _ = s.load() // only its tenant can judge it
	for name, file := range s.inputs {
		if file != nil {
			names = append(names, name)
		}
	}
	return names
}
