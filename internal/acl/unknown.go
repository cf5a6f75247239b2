package acl

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/config"
)

var rights = []Right{Runner, Wheel, Jobs, Events, Pillar, Trust, Explain, Tokens, Audit, Hooks, Admin}

// CheckRights refuses an entry that starts with "@" and names neither a right nor the module of one of the master's
// functions, such as "manage.up". Such an entry gives nothing. Parse accepts it, so that a stored list stays readable.
func (l *List) CheckRights(functions []string) error {
	var known []string
	for _, right := range rights {
		known = append(known, string(right))
	}
	for _, function := range functions {
		module, _, _ := strings.Cut(function, ".")
		known = append(known, "@"+module)
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for _, r := range l.rules {
		if r.right == "" || slices.Contains(known, string(r.right)) {
			continue
		}
		if near := config.Nearest(string(r.right), known); near != "" {
			return fmt.Errorf("there is no right %.80s; did you mean %s?", r.right, near)
		}
		return fmt.Errorf("there is no right %.80s; there are %s", r.right, strings.Join(known, ", "))
	}
	return nil
}
