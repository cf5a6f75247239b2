package target

import (
	"net/netip"

	"strait/internal/pyre"
)

type op uint8

const (
	opID op = iota
	opList
	opGlob
	opRegexp
	opGrain
	opPillar
	opNetwork
	opGroup
	opNot
	opAnd
	opOr
)

// A node is one part of a compiled target. Its op says which of the other fields it uses.
type node struct {
	op        op
	regrouped bool // see Facts.Regrouped
	id        string
	ids       []string
	set       map[string]struct{} // of ids
	glob      pyre.Glob
	regexp    *pyre.Regexp
	query     *query
	network   netip.Prefix
	group     *group
	operands  []*node
}

// An evaluation matches one minion. Its logic has three values: true, false, and false with an error for undecided.
type evaluation struct {
	Minion
	effort
	exactPillar bool
	memo        *Memo              // may be nil
	groups      map[*group]verdict // so that groups built on shared groups take linear time
}

type verdict struct {
	matched bool
	err     error
}

func (e *evaluation) decide(n *node) (bool, error) {
	switch n.op {
	case opID:
		return e.ID == n.id, nil
	case opList:
		_, listed := n.set[e.ID]
		return listed, nil
	case opGlob:
		return n.glob.Match(e.ID), nil
	case opRegexp:
		if err := e.inTime(); err != nil {
			return false, err
		}
		return n.regexp.Matches(e.ID)
	case opGrain:
		return e.matchGrains(n.query)
	case opPillar:
		return n.query.match(e.Pillar, e.exactPillar, &e.effort)
	case opNetwork:
		return e.inNetwork(n.network)
	case opGroup:
		return e.member(n.group)
	case opNot:
		matched, err := e.decide(n.operands[0])
		return !matched && err == nil, err
	default:
		return e.either(n.operands, n.op == opOr)
	}
}

// either returns decisive as soon as an operand has that value: true for "or", false for "and".
func (e *evaluation) either(operands []*node, decisive bool) (bool, error) {
	var undecided error
	for _, n := range operands {
		if matched, err := e.decide(n); err != nil {
			undecided = err
		} else if matched == decisive {
			return decisive, nil
		}
	}
	return !decisive && undecided == nil, undecided
}

func (e *evaluation) member(g *group) (bool, error) {
	if g.height == 1 {
		return e.decide(g.root)
	}
	v, known := e.groups[g]
	if !known {
		v.matched, v.err = e.decide(g.root)
		if e.groups == nil {
			e.groups = map[*group]verdict{}
		}
		e.groups[g] = v
	}
	return v.matched, v.err
}
