package target

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/value"
)

// Groups are named targets, which Salt calls nodegroups. A nil *Groups has none.
type Groups struct {
	byName      map[string]*group
	names       []string
	definitions *value.Map
}

type group struct {
	name    string
	root    *node
	height  int    // 1 if it names no other group
	loosest string // the weakest operator outside any parentheses, or ""
}

// A GroupError is a fault in the definition of a group.
type GroupError struct {
	Group string
	Err   error
}

func (e *GroupError) Error() string { return fmt.Sprintf("group %q: %v", e.Group, e.Err) }
func (e *GroupError) Unwrap() error { return e.Err }

// NewGroups compiles definitions, each a compound target as a string or as a list of words. As in Salt, words without
// an operator, a prefix or a star are ids, or a regular expression if they hold one of ()[]{}?\ anywhere.
// Its error is a *GroupError.
func NewGroups(defs *value.Map) (*Groups, error) {
	b := groupBuilder{Groups: &Groups{byName: map[string]*group{}, definitions: defs}, defs: map[string]any{}}
	for key, def := range defs.All() {
		name := value.Str(key)
		b.names, b.defs[name] = append(b.names, name), def
	}
	for _, name := range b.names {
		if _, err := b.build(name); err != nil {
			return nil, err
		}
	}
	return b.Groups, nil
}

// Definitions returns the groups as they were given to [NewGroups]. The caller must not change them.
func (g *Groups) Definitions() *value.Map {
	if g == nil {
		return nil
	}
	return g.definitions
}

// Names returns the name of each group, in the order of their definitions.
func (g *Groups) Names() []string {
	if g == nil {
		return nil
	}
	return slices.Clone(g.names)
}

// Of returns the names of the groups that m is in.
func (g *Groups) Of(m Minion) ([]string, error) {
	var names []string
	e := evaluation{Minion: m}
	for _, name := range g.Names() {
		e.effort = effort{}
		if member, err := e.member(g.byName[name]); err != nil {
			return nil, &GroupError{name, err}
		} else if member {
			names = append(names, name)
		}
	}
	return names, nil
}

func (g *Groups) find(name string) (*group, error) {
	if g == nil || g.byName[name] == nil {
		return nil, mistakef("unknown group %.60q", name)
	}
	return g.byName[name], nil
}

type groupBuilder struct {
	*Groups
	defs map[string]any
	open []string // the groups being built, outermost first
}

func (b *groupBuilder) build(name string) (*group, error) {
	def, defined := b.defs[name]
	if !defined || b.byName[name] != nil {
		return b.find(name)
	}
	if i := slices.Index(b.open, name); i >= 0 {
		return nil, fmt.Errorf("groups form a cycle: %s -> %s", strings.Join(b.open[i:], " -> "), name)
	}
	b.open = append(b.open, name)
	defer func() { b.open = b.open[:len(b.open)-1] }()

	g := &group{name: name, height: 1}
	err := g.define(def, &parser{group: func(inner string) (*group, error) {
		if len(b.open) == maxDepth {
			return nil, errGroupsTooDeep
		}
		other, err := b.build(inner)
		if err == nil {
			g.height = max(g.height, other.height+1)
		}
		return other, err
	}})
	if err == nil && g.height > maxDepth {
		err = errGroupsTooDeep
	}
	if _, named := errors.AsType[*GroupError](err); named {
		return nil, err
	} else if err != nil {
		return nil, &GroupError{name, err}
	}
	b.byName[name] = g
	return g, nil
}

var errGroupsTooDeep = fmt.Errorf("groups nest deeper than %d", maxDepth)

func (g *group) define(def any, p *parser) error {
	words, isList, err := wordsOf(def)
	if err != nil {
		return err
	}
	if !isList {
		words = strings.Fields(words[0])
	}
	switch {
	case len(words) == 0:
		g.root = listOf(nil)
	case !arePlain(words):
		g.root, err = p.compound(words)
		g.loosest = loosestOperator(words)
	case hasRegexp(words):
		g.root, err = p.term("pcre", strings.Join(words, ","), "")
	default:
		g.root, err = p.term("list", strings.Join(words, ","), "")
	}
	return err
}

func arePlain(words []string) bool {
	return !slices.ContainsFunc(words, func(w string) bool {
		return isOperator(w) || strings.Contains(w, "*") || len(w) > 1 && w[1] == '@' && 'A' <= w[0] && w[0] <= 'Z'
	})
}

func hasRegexp(words []string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.ContainsAny(w, `()[]{}?\`) })
}

func loosestOperator(words []string) (loosest string) {
	depth := 0
	for i, word := range words {
		switch {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case depth == 0 && word == "or":
			return "or"
		case depth == 0 && (word == "and" || word == "not" && i > 0):
			loosest = "and"
		}
	}
	return loosest
}

// bindsLooserThan reports whether the group would come apart if its words were pasted between before and after. Salt
// pastes them so, without parentheses, unless the group names another.
func (g *group) bindsLooserThan(before, after string) bool {
	if g.height > 1 {
		return false
	}
	return before == "not" && g.loosest != "" || g.loosest == "or" && (before == "and" || after == "and" || after == "not")
}
