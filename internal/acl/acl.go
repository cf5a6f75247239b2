// Package acl reads lists of rights, in the shape of Salt's external_auth and peer settings, and says what they allow.
//
//	list, err := acl.Parse([]any{"test.*", value.MapOf("web*", []any{"state.apply"}), "@jobs"})
//	scope := list.Where(acl.Call{Fun: "state.apply"}) // the minions that match web*
//
// It is stricter than Salt: a pattern must match a whole name or argument, a rule about arguments refuses those that it
// does not mention, and a malformed entry is an error. Matching a [Scope] against minions is left to the master.
package acl

import (
	"slices"
	"strings"
)

// A Right is an entry that starts with "@". Any other name after the "@" is a module of runners or of the wheel.
type Right string

// The first four are Salt's.
const (
	Runner Right = "@runner"
	Wheel  Right = "@wheel"
	Jobs   Right = "@jobs"
	Events Right = "@events"

	Pillar   Right = "@pillar"   // see pillar values; Runner does not give it
	Trust    Right = "@trust"    // see and change trusted grains
	Explain  Right = "@explain"  // see what decided a minion's files and states, and how it connects
	Tokens   Right = "@tokens"   // make and revoke join tokens
	Audit    Right = "@audit"    // read the audit log
	Hooks    Right = "@hooks"    // post to /hook
	Tree     Right = "@tree"     // push and roll back the states, pillar and policy, and so run code on every minion
	Settings Right = "@settings" // change the tenant's own keys, and so run code on every minion
	Admin    Right = "@admin"    // everything in the tenant, its users included
)

// scoped lists the rights that may be held over some minions only.
var scoped = []Right{Pillar, Trust, Explain}

// A List is what one user or minion may do. The zero List allows nothing.
type List struct {
	entries []any
	rules   []rule
	admin   bool
	// reachesAll lets the holder know of every minion, whichever its rules name.
	reachesAll bool
}

// A rule is one leaf of a list.
type rule struct {
	target string   // empty for every minion
	right  Right    // empty for the functions of minions
	fun    *pattern // nil for all that the right gives
	forms  []form   // of the arguments; any, if there are none
}

func (r rule) admits(fun string, call Call) bool {
	return (r.fun == nil || r.fun.matches(fun)) &&
		(r.forms == nil || slices.ContainsFunc(r.forms, func(f form) bool { return f.admits(call) }))
}

// Everything returns the list that holds only [Admin].
func Everything() *List { return &List{entries: []any{string(Admin)}, admin: true} }

// Only returns the list that holds one right, over the whole tenant.
func Only(right Right) *List {
	return &List{entries: []any{string(right)}, rules: []rule{{right: right}}}
}

// Entries returns the list as it was written.
func (l *List) Entries() []any { return l.entries }

// A Scope is a set of minions: all of them, or those that any of some compound targets match.
type Scope struct {
	All     bool
	Targets []string
}

// Empty reports whether no minion can be in the scope.
func (s Scope) Empty() bool { return !s.All && len(s.Targets) == 0 }

// Or returns the minions that are in either scope.
func (s Scope) Or(other Scope) Scope {
	return Scope{s.All || other.All, slices.Concat(s.Targets, other.Targets)}
}

func (l *List) scope(wanted func(rule) bool) Scope {
	s := Scope{All: l.admin}
	for _, r := range l.rules {
		if s.All || slices.Contains(s.Targets, r.target) || !wanted(r) {
			continue
		}
		if r.target == "" {
			return Scope{All: true}
		}
		s.Targets = append(s.Targets, r.target)
	}
	return s
}

// Where returns the minions on which a call may run.
func (l *List) Where(call Call) Scope {
	return l.scope(func(r rule) bool { return r.right == "" && r.admits(call.Fun, call) })
}

// Unbounded returns the minions on which any program may be run, so that nothing there is worth hiding.
func (l *List) Unbounded() Scope {
	return l.scope(func(r rule) bool { return r.right == "" && r.forms == nil && r.fun.matches("cmd.run") })
}

// Holds returns the minions over which a right is held in full.
func (l *List) Holds(right Right) Scope {
	return l.scope(func(r rule) bool { return r.right == right && r.fun == nil })
}

// Observer reports whether the list names no function of minions, and so has nothing to narrow its other rights by.
func (l *List) Observer() bool {
	return !l.admin && !slices.ContainsFunc(l.rules, func(r rule) bool { return r.right == "" })
}

// Reach returns the minions that the holder may know of: those on which something may run or, for an observer that has
// a right over the whole tenant, all.
func (l *List) Reach() Scope {
	observer := l.Observer()
	return l.scope(func(r rule) bool { return observer || l.reachesAll || r.right == "" || r.target != "" })
}

// Allows reports whether a function of the master's own may be called. The client is [Runner] or [Wheel].
func (l *List) Allows(client Right, call Call) bool {
	module, name, _ := strings.Cut(call.Fun, ".")
	return l.admin || slices.ContainsFunc(l.rules, func(r rule) bool {
		return r.right == client && r.admits(call.Fun, call) || r.right == Right("@"+module) && r.admits(name, call)
	})
}

// Targets returns every target that the list names.
func (l *List) Targets() (targets []string) {
	for _, r := range l.rules {
		if r.target != "" && !slices.Contains(targets, r.target) {
			targets = append(targets, r.target)
		}
	}
	return targets
}
