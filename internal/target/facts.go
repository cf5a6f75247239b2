package target

import "slices"

// Facts are what a target rests on, directly or through its groups. Each list is sorted.
type Facts struct {
	ID      bool     // the minion's id, also as the id grain
	Grains  []string // top-level keys other than id; "*" stands for every grain
	Negated []string // those of Grains under "not": a minion can come to match by lacking them
	Pillar  bool
	Address bool // the ipv4 or ipv6 grain, through ipcidr
	Groups  []string

	AddressGrains []string // which of the two

	// Regrouped lists the groups that Salt would read otherwise here. With g as "a or b", "N@g and c" is
	// "( a or b ) and c" to us, but "a or b and c" to Salt, which lets in minions that nobody meant to.
	Regrouped []string
}

// Facts returns what the target rests on. Its lists are shared, and must not be changed.
func (t *Target) Facts() Facts { return t.facts() }

func factsOf(root *node) Facts {
	var f Facts
	walk(root, false, map[visit]bool{}, func(n *node, negated bool) {
		switch {
		case n.op <= opRegexp:
			f.ID = true
		case n.op == opGrain:
			for _, key := range n.query.keys() {
				f.addGrain(key, negated)
			}
		case n.op == opPillar:
			f.Pillar = true
		case n.op == opNetwork:
			f.Address, f.AddressGrains = true, append(f.AddressGrains, grainFor(n.network))
		case n.op == opGroup:
			f.Groups = append(f.Groups, n.group.name)
			if n.regrouped {
				f.Regrouped = append(f.Regrouped, n.group.name)
			}
		}
	})
	for _, list := range []*[]string{&f.Grains, &f.Negated, &f.AddressGrains, &f.Groups, &f.Regrouped} {
		slices.Sort(*list)
		*list = slices.Clip(slices.Compact(*list))
	}
	return f
}

func (f *Facts) addGrain(key string, negated bool) {
	if key == "id" {
		f.ID = true
		return
	}
	f.Grains = append(f.Grains, key)
	if negated {
		f.Negated = append(f.Negated, key)
	}
}

// IDs returns the ids that the target spells out, once each, if it matches those and no others. A caller can then look
// them up instead of trying every minion.
func (t *Target) IDs() ([]string, bool) {
	var ids []string
	exact := true
	walk(t.root, false, map[visit]bool{}, func(n *node, _ bool) {
		switch n.op {
		case opID:
			ids = append(ids, n.id)
		case opList:
			ids = append(ids, n.ids...)
		case opGroup, opOr:
		default:
			exact = false
		}
	})
	if !exact {
		return nil, false
	}
	return slices.DeleteFunc(listOf(ids).ids, func(id string) bool { return id == "" }), true
}

// IDTerms returns the ids, and the globs over ids, that the target has directly or through its groups.
func (t *Target) IDTerms() (terms []string) {
	walk(t.root, false, map[visit]bool{}, func(n *node, _ bool) {
		if n.op == opID || n.op == opGlob {
			terms = append(terms, n.id)
		}
		terms = append(terms, n.ids...)
	})
	return terms
}

type visit struct {
	group   *group
	negated bool
}

// walk calls f for n and everything beneath it, entering each group at most once plain and once negated.
func walk(n *node, negated bool, seen map[visit]bool, f func(n *node, negated bool)) {
	f(n, negated)
	if v := (visit{n.group, negated}); n.op == opGroup && !seen[v] {
		seen[v] = true
		walk(n.group.root, negated, seen, f)
	}
	for _, operand := range n.operands {
		walk(operand, negated != (n.op == opNot), seen, f)
	}
}
