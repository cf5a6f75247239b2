package fleet

import (
	"strings"

	"strait/internal/target"
)

// Compile compiles a selector that a user has given. It reads a list that came as one text as the salt command reads what
// follows -L, so that "web01, web02" names two minions through every front end.
func (f *Fleet) Compile(s Selector) (*target.Target, error) {
	if text, isText := s.Target.(string); isText && s.Kind == "list" {
		s.Target = splitList(text, func(id string) bool { return f.Roster.Lookup(id).Accepted() })
	}
	return f.Targets.Compile(s)
}

// splitList cuts text at commas and at white space, except within an id that is accepted as it stands.
func splitList(text string, accepted func(id string) bool) []string {
	ids := []string{}
	for item := range strings.SplitSeq(text, ",") {
		switch trimmed := strings.TrimSpace(item); {
		case accepted(item):
			ids = append(ids, item)
		case accepted(trimmed):
			ids = append(ids, trimmed)
		default:
			ids = append(ids, strings.Fields(item)...)
		}
	}
	return ids
}
