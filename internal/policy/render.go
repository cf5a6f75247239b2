package policy

import (
	"fmt"

	"strait/internal/yaml"
)

func (s *Source) render(text []byte) (document, error) {
	data, lines, err := yaml.LoadLines(text)
	if err != nil {
		return document{}, fmt.Errorf("%s: %w", s.cfg.Policy, err)
	}
	return document{data, func(path ...any) Position { return Position{s.cfg.Policy, max(1, lines.At(path...))} }}, nil
}
