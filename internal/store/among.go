package store

import (
	"fmt"
	"iter"
)

// A keyStart is the columns of a primary key that come before minion, and the arguments that they equal.
type keyStart struct{ columns, values string }

var ofTenant = keyStart{`tenant`, `$1`}

// among is chunks, but yields the condition that picks each chunk's rows.
//
// The condition for PostgreSQL lists whole primary keys. Its planner assumes that a job or tenant newer than its
// statistics has one row, and with a list of minions alone it would scan all their rows for each chunk.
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
