package store

import (
	"fmt"
	"iter"
)

// A keyStart is the columns of a primary key that come before minion, and the arguments that they equal.
type keyStart struct{ columns, values string }

var (
	ofTenant = keyStart{`tenant`, `$1`}
	ofJob    = keyStart{`tenant, serial`, `$1, CAST($2 AS BIGINT)`}
)

// among is chunks, but yields the condition that picks each chunk's rows.
//
// PostgreSQL is given whole keys. It takes a job or a tenant that is newer than its statistics to have one row, and so
// would read all their rows for each chunk rather than look up a list.
func (s *statements) among(start keyStart, minions []string, fixed ...any) iter.Seq2[string, []any] {
	item, condition := `$%d`, `(`+start.columns+`) = (`+start.values+`) AND minion IN (%s)`
	if s.postgres {
		item, condition = `(`+start.values+`, $%d)`, `(`+start.columns+`, minion) IN (VALUES %s)`
	}
	return func(yield func(string, []any) bool) {
		for list, args := range chunks(item, minions, fixed...) {
			if !yield(fmt.Sprintf(condition, list), args) {
				return
			}
		}
	}
}
