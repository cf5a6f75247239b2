package target

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/notimplemented"
	"strait/internal/pyre"
)

// maxDepth bounds the nesting of parentheses, and of groups within groups.
const maxDepth = 100

// kinds gives the kind of target that each prefix letter of a compound word stands for.
var kinds = map[byte]string{
	'E': "pcre", 'L': "list", 'N': "nodegroup", 'S': "ipcidr",
	'G': "grain", 'P': "grain_pcre", 'I': "pillar", 'J': "pillar_pcre",
	'R': "range", 'T': "resource", 'M': "managing_minion",
}

// A parser reads this grammar, in which "a not b" is short for "a and not b":
//
//	or  = and {"or" and}
//	and = not {"and" not}
//	not = ["not"] ("(" or ")" | word)
type parser struct {
	group   func(name string) (*group, error)
	lenient bool
	faults  []error

	patterns, maxPatterns int // in bytes

	words []string
	at    int
	depth int
}

func (p *parser) compound(words []string) (*node, error) {
	p.words = words
	n, err := p.or()
	if err == nil && p.at < len(words) {
		return nil, p.unexpected(`"and" or "or"`)
	}
	return n, err
}

func (p *parser) or() (*node, error) {
	return p.chain(opOr, p.and, func() bool { return p.take("or") })
}

func (p *parser) and() (*node, error) {
	return p.chain(opAnd, p.not, func() bool { return p.take("and") || p.word(p.at) == "not" })
}

func (p *parser) chain(op op, operand func() (*node, error), more func() bool) (*node, error) {
	var operands []*node
	for len(operands) == 0 || more() {
		n, err := operand()
		if err != nil {
			return nil, err
		}
		operands = append(operands, n)
	}
	if len(operands) == 1 {
		return operands[0], nil
	}
	return &node{op: op, operands: operands}, nil
}

func (p *parser) not() (*node, error) {
	if !p.take("not") {
		return p.operand()
	}
	n, err := p.operand()
	return &node{op: opNot, operands: []*node{n}}, err
}

func (p *parser) operand() (*node, error) {
	if p.take("(") {
		return p.parenthesized()
	}
	if p.at == len(p.words) || isOperator(p.words[p.at]) {
		return nil, p.unexpected("a target")
	}
	before, word, after := p.word(p.at-1), p.word(p.at), p.word(p.at+1)
	p.at++
	kind, pattern, delimiter := splitWord(word)
	n, err := p.term(kind, pattern, delimiter)
	if kind != "nodegroup" {
		return p.tolerate(n, err)
	}
	if err == nil {
		n.regrouped = n.group.bindsLooserThan(before, after)
	}
	return n, err // in Salt an unknown group leaves a gap that spoils the whole expression
}

func (p *parser) parenthesized() (*node, error) {
	if p.depth++; p.depth > maxDepth {
		return nil, fmt.Errorf("parentheses nest deeper than %d", maxDepth)
	}
	n, err := p.or()
	if p.depth--; err == nil && !p.take(")") {
		return nil, p.unexpected(`")", with a space on each side,`)
	}
	return n, err
}

func (p *parser) word(i int) string {
	if i < 0 || i >= len(p.words) {
		return ""
	}
	return p.words[i]
}

func (p *parser) take(word string) bool {
	if p.word(p.at) != word {
		return false
	}
	p.at++
	return true
}

func (p *parser) unexpected(want string) error {
	if p.at == len(p.words) {
		return mistakef("expected %s at the end of the compound target", want)
	}
	return mistakef("expected %s before %.60q, word %d of the compound target", want, p.words[p.at], p.at+1)
}

func isOperator(word string) bool {
	return slices.Contains([]string{"and", "or", "not", "(", ")"}, word)
}

// splitWord takes apart a word such as G@os:Debian or G;@ipv6;::1. Any word without such a prefix is a glob.
func splitWord(word string) (kind, pattern, delimiter string) {
	if len(word) < 3 || kinds[word[0]] == "" {
		return "glob", word, ""
	}
	kind, rest := kinds[word[0]], word[1:]
	if strings.IndexByte("GPIJ", word[0]) >= 0 {
		_, size := utf8.DecodeRuneInString(rest)
		if pattern, ok := strings.CutPrefix(rest[size:], "@"); ok && pattern != "" {
			return kind, pattern, rest[:size]
		}
	}
	if pattern, ok := strings.CutPrefix(rest, "@"); ok {
		return kind, pattern, ":"
	}
	return "glob", word, ""
}

// term compiles a target that has no operators.
func (p *parser) term(kind, pattern, delimiter string) (n *node, err error) {
	switch kind {
	case "glob":
		if !pyre.IsGlob(pattern) {
			return &node{op: opID, id: pattern}, nil
		}
		if err := p.admitGlob(pattern); err != nil {
			return nil, err
		}
		return &node{op: opGlob, id: pattern, glob: pyre.NewGlob(pattern)}, nil
	case "list":
		return listOf(strings.Split(pattern, ",")), nil
	case "pcre":
		if err := p.admitRegexp(pattern); err != nil {
			return nil, err
		}
		n = &node{op: opRegexp}
		n.regexp, err = pyre.Compile(pattern, 0)
	case "grain", "grain_pcre":
		n = &node{op: opGrain}
		n.query, err = p.query(kind, pattern, delimiter)
	case "pillar", "pillar_pcre", "pillar_exact":
		n = &node{op: opPillar}
		n.query, err = p.query(kind, pattern, delimiter)
	case "ipcidr":
		n = &node{op: opNetwork}
		n.network, err = parseNetwork(pattern)
	case "nodegroup":
		n = &node{op: opGroup}
		n.group, err = p.group(pattern)
	default:
		err = notimplemented.Errorf("the %.60q matcher is not implemented; use glob, pcre, list, grain, grain_pcre, pillar, "+
			"pillar_pcre, pillar_exact, ipcidr, nodegroup or compound", kind)
	}
	return n, err
}

func listOf(ids []string) *node {
	n := &node{op: opList, ids: make([]string, 0, len(ids)), set: make(map[string]struct{}, len(ids))}
	for _, id := range ids {
		if n.set[id] = struct{}{}; len(n.set) > len(n.ids) {
			n.ids = append(n.ids, id)
		}
	}
	return n
}
