package target

import "slices"

// TellsIDsApart reports whether two minions that differ only in their ids could get different answers. Unlike
// [Facts.ID], it is false for the glob "*".
func (t *Target) TellsIDsApart() (apart bool) {
	walk(t.root, false, map[visit]bool{}, func(n *node, _ bool) {
		switch {
		case n.op == opGlob && n.glob.Match(""): // it has only stars
		case n.op <= opRegexp, n.op == opGrain && slices.Contains(n.query.keys(), "id"):
			apart = true
		}
	})
	return apart
}
