package tree

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// baseRecords returns the records of the branches that have been the remote's base, oldest first. Each has a number of
// fixed width, a topSeparator and the branch.
func (w *viewer) baseRecords() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.recorded)), func(record string) bool {
		return !strings.HasPrefix(record, w.recordPrefix+topSeparator)
	})
}

func branchOf(record string) string { return record[strings.LastIndex(record, topSeparator)+1:] }

// chooseBase picks the branch that is base when none is configured: at first master, or else the remote's HEAD. That
// branch stays base until it is renamed. If it vanishes in any other way, baseLost is set.
func (w *viewer) chooseBase(fetched refs) {
	records := w.baseRecords()
	var was string
	if len(records) > 0 {
		was = branchOf(records[len(records)-1])
	}
	hadFiles := w.recorded[w.recordPrefix+w.baseEnv()]
	w.baseBranch = cmp.Or(was, defaultBranch)
	if w.commitOf(w.baseBranch).IsZero() {
		if head := fetched.head(); was == "" || !hadFiles || w.isRenamed(was, head, fetched) {
			w.baseBranch = cmp.Or(head, defaultBranch)
		} else {
			w.baseLost = true
		}
	}
	if w.baseBranch != was && !w.byName[w.baseBranch].IsZero() {
		w.records.add(fmt.Sprintf("%s%s%06d%[2]s%[4]s", w.recordPrefix, topSeparator, len(records), w.baseBranch))
	}
}

// isRenamed reports whether the branch head can only be a new name for the branch was, which has vanished.
func (w *viewer) isRenamed(was, head string, fetched refs) bool {
	var added, atLastGood []string
	for name, hash := range fetched {
		if name.IsBranch() && w.refs[name].IsZero() {
			added = append(added, name.Short())
		}
		if name.IsBranch() && hash == w.lastGood[plumbing.ReferenceName(w.baseEnv())] {
			atLastGood = append(atLastGood, name.Short())
		}
	}
	if !w.refs[plumbing.NewBranchReferenceName(was)].IsZero() && slices.Equal(added, []string{head}) {
		return true
	}
	// A node that has yet to fetch a rename still has the old branch, and must not rename it back.
	isFormer := slices.ContainsFunc(w.baseRecords(), func(record string) bool { return branchOf(record) == head })
	return !isFormer && slices.Equal(atLastGood, []string{head})
}

// baseEnv returns the environment that the base branch gives.
func (m *mirror) baseEnv() string {
	if m.single() {
		return cmp.Or(m.env, "base")
	}
	return "base"
}

// noBase is the fault, or the warning, for a remote that has no branch to be base.
func (w *viewer) noBase() string {
	setting := "base"
	if w.single() {
		setting = "branch"
	}
	if w.baseLost {
		return fmt.Sprintf("has lost its branch %q, and no other is clearly its new name; restore it, or set the remote's %s", w.baseBranch, setting)
	}
	return fmt.Sprintf("has no branch %s, and its HEAD is detached or names no branch; set the remote's %s", defaultBranch, setting)
}
