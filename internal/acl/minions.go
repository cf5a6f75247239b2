package acl

import (
	"cmp"
	"errors"
	"fmt"

	"strait/internal/value"
)

// MinionRights is a setting such as peer or mine_get: for the minions whose whole id matches a regular expression, a list
// of what they may do.
type MinionRights []minionRight

type minionRight struct {
	ids  Names
	list *List
}

// UnmarshalTOML takes a table of lists.
func (m *MinionRights) UnmarshalTOML(data any) error { return m.unmarshal(data, Parse) }

func (m *MinionRights) unmarshal(data any, parse func([]any) (*List, error)) error {
	table, ok := value.FromTOML(data).(*value.Map)
	if !ok {
		return errors.New(`expected a table such as { "web.*" = ["test.ping"] }`)
	}
	*m = MinionRights{}
	for pattern := range table.All() {
		entries, isList := table.Get(pattern).([]any)
		if !isList {
			return fmt.Errorf("%q needs a list of functions; quote a pattern that has a dot", pattern)
		}
		ids, errIDs := ParseNames(pattern)
		list, errList := parse(entries)
		if err := errors.Join(errIDs, errList); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
		*m = append(*m, minionRight{ids, list})
	}
	return nil
}

// Where returns the minions on which the minion id may make a call.
func (m MinionRights) Where(id string, call Call) (scope Scope) {
	for _, right := range m {
		if right.ids.Contains(id) {
			scope = scope.Or(right.list.Where(call))
		}
	}
	return scope
}

// Of returns all the rights of the minion id as one list, or nil if no pattern matches the id.
func (m MinionRights) Of(id string) (all *List) {
	for _, right := range m {
		if right.ids.Contains(id) {
			all = cmp.Or(all, &List{})
			all.entries = append(all.entries, right.list.entries...)
			all.rules, all.admin = append(all.rules, right.list.rules...), all.admin || right.list.admin
		}
	}
	return all
}

// Lists returns the list for each pattern of ids.
func (m MinionRights) Lists() (lists []*List) {
	for _, right := range m {
		lists = append(lists, right.list)
	}
	return lists
}
