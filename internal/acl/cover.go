package acl

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Union returns the list that has the entries of all the lists.
func Union(lists ...*List) *List {
	all := &List{entries: []any{}}
	for _, l := range lists {
		all.entries, all.rules = append(all.entries, l.entries...), append(all.rules, l.rules...)
		all.admin = all.admin || l.admin
	}
	return all
}

// unnarrowed are the rights that give the same whichever functions their holder may run.
var unnarrowed = []Right{Pillar, Trust, Explain, Tokens, Audit, Hooks, Tree, Settings}

// Covers says why another list may allow more than l, or returns nil. Patterns and targets cannot be compared in general,
// so it refuses some lists that are in fact narrower.
func (l *List) Covers(other *List) error {
	if l.admin {
		return nil
	}
	for _, r := range other.rules {
		if !slices.ContainsFunc(l.rules, func(held rule) bool { return held.covers(r) }) {
			return fmt.Errorf("%s is not among them", r)
		}
	}
	// An observer's view is not narrowed to the functions and minions of its rules, so fewer rules may show more.
	held, wanted := l.Reach(), other.Reach()
	reachesMore := !held.All && (wanted.All || slices.ContainsFunc(wanted.Targets, func(t string) bool { return !slices.Contains(held.Targets, t) }))
	seesMore := other.Observer() && !l.Observer() && slices.ContainsFunc(other.rules, func(r rule) bool { return !slices.Contains(unnarrowed, r.right) })
	if reachesMore || seesMore {
		return errors.New("a list without a function of minions sees every minion and job; add one of the functions that they name")
	}
	return nil
}

func (r rule) covers(other rule) bool {
	return r.right == other.right && (r.target == "" || r.target == other.target) && r.coversFunction(other) &&
		(r.forms == nil || other.forms != nil && slices.EqualFunc(r.forms, other.forms, form.equal))
}

// As patterns, these match just one function's name: a dot may match anything, but such a name needs its one dot.
var (
	plainFunction = regexp.MustCompile(`^\w+\.\w+$`)
	plainName     = regexp.MustCompile(`^\w+$`)
)

func (r rule) coversFunction(other rule) bool {
	if r.fun == nil || other.fun == nil {
		return r.fun == nil
	}
	plain := plainName
	if r.right == "" || r.right == Runner || r.right == Wheel {
		plain = plainFunction
	}
	return r.fun.text == ".*" || r.fun.equal(other.fun) || plain.MatchString(other.fun.text) && r.fun.matches(other.fun.text)
}

func (f form) equal(other form) bool {
	return f.others == other.others && slices.EqualFunc(f.args, other.args, (*pattern).equal) && maps.EqualFunc(f.kwargs, other.kwargs, (*pattern).equal)
}

func (p *pattern) equal(other *pattern) bool {
	return p == other || p != nil && other != nil && p.text == other.text
}

// String names a rule in a refusal.
func (r rule) String() string {
	text := string(r.right)
	if r.fun != nil {
		text += fmt.Sprintf(" %.200q", r.fun.text)
	}
	if r.target != "" {
		text += fmt.Sprintf(" on %.200q", r.target)
	}
	return strings.TrimSpace(text)
}
