package acl

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/textfile"
	"strait/internal/value"
)

var rights = []Right{Runner, Wheel, Jobs, Events, Pillar, Trust, Explain, Tokens, Audit, Hooks, Tree, Settings, Admin}

// CheckRights refuses an entry that starts with "@" and names neither a right nor the module of one of the master's
// functions, such as "manage.up". Such an entry gives nothing. Parse accepts it, so that a stored list stays readable.
// It refuses a function or target in curly quotes too.
func (l *List) CheckRights(functions []string) error {
	if err := checkQuotes(l.entries); err != nil {
		return err
	}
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

// checkQuotes looks at the rights, functions and targets among entries. An argument may hold any text.
func checkQuotes(entries []any) error {
	var names []any
	for _, entry := range entries {
		groups, isMap := entry.(*value.Map)
		if !isMap {
			names = append(names, entry)
		}
		for target, items := range groups.All() {
			names = append(names, target)
			for _, item := range several(items) {
				if limited, isMap := item.(*value.Map); isMap {
					item = limited.Keys()[0]
				}
				names = append(names, item)
			}
		}
	}
	for _, name := range names {
		if text := value.Str(name); strings.Trim(text, textfile.CurlyQuotes) != text {
			return fmt.Errorf("%.80s has curly quotes, which would be taken for part of it; write '%.80s'", text, textfile.TrimStray(text))
		}
	}
	return nil
}
