package target

import "slices"

// Listed returns the sorted ids that the target's lists ask for, also in its groups. Those under "not" are left out.
func (t *Target) Listed() []string {
	var ids []string
	walk(t.root, false, map[visit]bool{}, func(n *node, negated bool) {
		if n.op == opList && !negated {
			ids = append(ids, n.ids...)
		}
	})
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}
