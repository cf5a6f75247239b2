// Package target decides which minions an expression names, as Salt's matchers do. One matcher serves the command
// line, top files, the policy, the mine and API scopes.
//
//	t, err := target.Compile("compound", "web* and not G@stage:prod", target.Options{})
//	ok := t.Match(target.Minion{ID: "web01", Grains: grains})
//
// It believes the grains that it is given. Range clusters (R@) and resources (T@, M@) are left out, and are errors.
package target

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"strait/internal/value"
)

// A Minion is what a target can see of one.
type Minion struct {
	ID     string
	Grains *value.Map
	Pillar *value.Map
}

// Options adjust Compile.
type Options struct {
	Groups    *Groups
	Delimiter string // between the keys of a grain or pillar target that is not compound; ":" if empty

	// Lenient accepts the mistakes that Salt only logs, such as a stray operator or an unknown group. They match no
	// minion, as in Salt, and [Target.Faults] lists them.
	Lenient bool

	// MaxPatterns bounds the bytes in globs, regular expressions, and grain and pillar targets; 1 MiB if zero.
	MaxPatterns int
}

// A Target is a compiled expression. It is safe for concurrent use.
type Target struct {
	root        *node
	exactPillar bool
	faults      []error
	size        int
	facts       func() Facts
}

// A mistake is a fault that Salt logs before it carries on.
type mistake struct{ error }

func mistakef(format string, a ...any) error { return mistake{fmt.Errorf(format, a...)} }

// Compile compiles expr, a string or a list, as the kind of target that Salt calls its tgt_type; "" is glob.
// A compound target that is a list holds one word in each item, or else any number of plain ids. In the kind
// compound_pillar_exact, I@ and J@ take no patterns, also within groups, so that a minion cannot probe for secrets.
func Compile(kind string, expr any, o Options) (*Target, error) {
	kind, exactPillar := cmp.Or(kind, "glob"), kind == "compound_pillar_exact"
	if exactPillar {
		kind = "compound"
	}
	p := parser{group: o.Groups.find, lenient: o.Lenient, maxPatterns: o.MaxPatterns}
	root, err := p.tolerate(p.target(kind, expr, cmp.Or(o.Delimiter, ":")))
	if err != nil {
		return nil, err
	}
	facts := sync.OnceValue(func() Facts { return factsOf(root) })
	return &Target{root: root, exactPillar: exactPillar, faults: p.faults, size: p.size(), facts: facts}, nil
}

func (p *parser) target(kind string, expr any, delimiter string) (*node, error) {
	words, isList, err := wordsOf(expr)
	switch {
	case err != nil:
		return nil, err
	case isList && (kind == "list" || kind == "compound" && len(words) != 1 && arePlain(words) && !hasRegexp(words)):
		return listOf(words), nil
	case isList && kind == "compound":
		return p.compound(words)
	case isList:
		return nil, fmt.Errorf("a %s target must be a string, not a list", kind)
	case kind == "compound":
		return p.compound(strings.Fields(words[0]))
	}
	return p.term(kind, words[0], delimiter)
}

// wordsOf returns the items of a list as text, or a string as the only word.
func wordsOf(expr any) (words []string, isList bool, err error) {
	switch expr := expr.(type) {
	case []string:
		return expr, true, nil
	case []any:
		words = make([]string, len(expr))
		for i, item := range expr {
			if words[i], err = wordOf(item); err != nil {
				return nil, true, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return words, true, nil
	}
	word, err := wordOf(expr)
	return []string{word}, false, err
}

func wordOf(v any) (string, error) {
	switch v := v.(type) {
	case string:
		return v, nil
	case []byte:
		return string(v), nil
	case int64: // YAML's reading of an id made of digits
		return value.Str(v), nil
	}
	return "", fmt.Errorf("a target must be text, not %.60s; put it in quotes", value.Repr(v))
}

// Match reports whether the target names m. If that cannot be decided the answer is no, under "not" as well.
func (t *Target) Match(m Minion) bool {
	matched, _ := t.Decide(m)
	return matched
}

// Decide is Match for callers that must tell no from undecided, because a match restricts or because an answer must be
// whole. It fails when a regular expression or a search of nested data was given up, and the result hangs on it.
func (t *Target) Decide(m Minion) (bool, error) { return t.DecideWith(nil, m) }

// Faults returns the mistakes that [Options.Lenient] let pass.
func (t *Target) Faults() []error { return t.faults }

// tolerate turns a mistake into a node that matches nothing, if the parser is lenient.
func (p *parser) tolerate(n *node, err error) (*node, error) {
	if _, ok := errors.AsType[mistake](err); ok && p.lenient {
		p.faults = append(p.faults, err)
		return listOf(nil), nil
	}
	return n, err
}
