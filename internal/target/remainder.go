package target

import (
	"slices"
	"strings"
)

// DecideWithoutPillar decides the target for a minion whose pillar is not known. If the answer depends on the pillar,
// decided is false.
func (t *Target) DecideWithoutPillar(m Minion) (matched, decided bool) {
	m.Pillar = nil
	r := reduction{evaluation: evaluation{Minion: m}}
	rest, err := r.reduce(t.root)
	return rest.matched, err == nil && rest.words == nil
}

// Remainders returns each group, by name, as the words of a compound target that m can decide for itself. Every term
// has been decided but those that read pillar, so the words tell m nothing of other minions. A term that reads a key
// which m.Pillar has is decided too.
func (g *Groups) Remainders(m Minion) (map[string][]string, error) {
	remainders := map[string][]string{}
	r := reduction{evaluation: evaluation{Minion: m}}
	for _, name := range g.Names() {
		r.effort = effort{}
		switch rest, err := r.group(g.byName[name]); {
		case err != nil:
			return nil, &GroupError{name, err}
		case rest.words != nil:
			remainders[name] = parenthesized(rest.words) // Salt pastes a group's words in without any
		case rest.matched:
			remainders[name] = []string{"*"}
		default:
			remainders[name] = []string{"E@(?!)"}
		}
	}
	return remainders, nil
}

// A remainder is what is left of a target: words that read pillar or, if there are none, an answer.
type remainder struct {
	words   []string
	matched bool
}

// A reduction decides as much of a target as it can.
type reduction struct {
	evaluation
	reduced map[*group]remainder
}

func (r *reduction) reduce(n *node) (remainder, error) {
	switch {
	case n.op == opAnd || n.op == opOr:
		return r.chain(n)
	case n.op == opNot:
		rest, err := r.reduce(n.operands[0])
		if rest.words != nil {
			return remainder{words: append([]string{"not"}, parenthesized(rest.words)...)}, err
		}
		return remainder{matched: !rest.matched}, err
	case n.op == opGroup:
		rest, err := r.group(n.group)
		if rest.words != nil {
			return remainder{words: []string{"N@" + n.group.name}}, err
		}
		return rest, err
	case n.op == opPillar && !slices.ContainsFunc(n.query.keys(), func(key string) bool { return r.Pillar.Has(key) }):
		return remainder{words: []string{n.query.pillarWord()}}, nil
	}
	matched, err := r.decide(n)
	return remainder{matched: matched}, err
}

func (r *reduction) group(g *group) (remainder, error) {
	if rest, known := r.reduced[g]; known {
		return rest, nil
	}
	rest, err := r.reduce(g.root)
	if err != nil {
		return rest, err
	}
	if r.reduced == nil {
		r.reduced = map[*group]remainder{}
	}
	r.reduced[g] = rest
	return rest, nil
}

func (r *reduction) chain(n *node) (remainder, error) {
	decisive, operator := false, "and"
	if n.op == opOr {
		decisive, operator = true, "or"
	}
	var words []string
	for _, operand := range n.operands {
		switch rest, err := r.reduce(operand); {
		case err != nil || rest.words == nil && rest.matched == decisive:
			return rest, err
		case rest.words == nil:
		case words == nil:
			words = parenthesized(rest.words)
		default:
			words = slices.Concat(words, []string{operator}, parenthesized(rest.words))
		}
	}
	return remainder{words: words, matched: words == nil && !decisive}, nil
}

func parenthesized(words []string) []string {
	if len(words) == 1 {
		return words
	}
	return slices.Concat([]string{"("}, words, []string{")"})
}

// pillarWord returns a pillar query as a word of a compound target.
func (q *query) pillarWord() string {
	letter := "I"
	if q.timed {
		letter = "J"
	}
	return letter + strings.TrimPrefix(q.delimiter, ":") + "@" + q.expr
}
