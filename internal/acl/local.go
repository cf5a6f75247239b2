package acl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"strait/internal/pyre"
	"strait/internal/value"
)

// LocalRights is the setting publisher_acl: for the users of the master's machine, a list of what they may do. As in
// Salt, a key may match a whole name as a glob or as a regular expression.
type LocalRights []localRight

type localRight struct {
	glob       string
	expression Names // nil if the key is no regular expression
	list       *List
}

// UnmarshalTOML takes a table of lists.
func (l *LocalRights) UnmarshalTOML(data any) error {
	table, ok := value.FromTOML(data).(*value.Map)
	if !ok {
		return errors.New(`expected a table such as { alice = ["test.ping"] }`)
	}
	*l = LocalRights{}
	for name := range table.All() {
		entries, isList := table.Get(name).([]any)
		if !isList {
			return fmt.Errorf("%q needs a list of functions; quote a name that has a dot", name)
		}
		list, err := Parse(entries)
		if err == nil {
			err = checkQuotes(entries)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		expression, _ := ParseNames(name) // a glob such as * is none
		*l = append(*l, localRight{value.Str(name), expression, list})
	}
	return nil
}

// Of returns all the rights of a user as one list, or nil if no key matches the name.
func (l LocalRights) Of(name string) (all *List) {
	for _, right := range l {
		if pyre.NewGlob(right.glob).Match(name) || right.expression.Contains(name) {
			all = cmp.Or(all, &List{})
			all.entries, all.rules = slices.Concat(all.entries, right.list.entries), slices.Concat(all.rules, right.list.rules)
			all.admin = all.admin || right.list.admin
		}
	}
	return all
}

// Lists returns the list for each key.
func (l LocalRights) Lists() (lists []*List) {
	for _, right := range l {
		lists = append(lists, right.list)
	}
	return lists
}
