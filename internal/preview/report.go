package preview

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"strait/internal/client"
	"strait/internal/field"
)

// These bound a report, and so the memory of a run.
const (
	maxFindings = 500      // of each list
	maxItems    = 20_000   // or as many as fit in maxSetBytes
	maxSetBytes = 32 << 20 // for the sets of minions of all items
	maxText     = 1000     // bytes of a name or a finding
	maxNamed    = 500_000  // ids in a whole report; each part that comes later names fewNamed
	fewNamed    = 10
)

// noMinion is the place in ids for what is about the tree alone.
const noMinion = -1

// A list is one of a report's lists of findings.
type list int

const (
	failures list = iota
	warnings
	unknowns
)

// A minionSet has a bit for each place in the run's ids.
type minionSet []byte

// A report collects which minions each finding and each item is about. It is safe for concurrent use.
type report struct {
	ids []string

	mu       sync.Mutex
	findings [unknowns + 1]map[finding]minionSet
	items    map[item]minionSet
	affected int
	cut      bool
	named    int
}

func newReport(ids []string) *report {
	return &report{ids: ids, findings: [...]map[finding]minionSet{{}, {}, {}}, items: map[item]minionSet{}}
}

func (r *report) setBytes() int { return len(r.ids)/8 + 1 }

func include[K comparable](r *report, sets map[K]minionSet, limit int, key K, i int) {
	set := sets[key]
	if set == nil && len(sets) >= limit {
		r.cut = true
		return
	} else if set == nil {
		set = make(minionSet, r.setBytes())
		sets[key] = set
	}
	if i != noMinion {
		set[i/8] |= 1 << (i % 8)
	}
}

func (r *report) add(to list, f finding, i int) {
	f.place, f.text = field.Shorten(f.place, maxText), field.Shorten(f.text, maxText)
	r.mu.Lock()
	defer r.mu.Unlock()
	include(r, r.findings[to], maxFindings, f, i)
}

// addItems is called once for each minion.
func (r *report) addItems(items []item, i int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(items) > 0 {
		r.affected++
	}
	for _, it := range items {
		it.name = field.Shorten(it.name, maxText)
		include(r, r.items, min(maxItems, maxSetBytes/r.setBytes()), it, i)
	}
}

func (r *report) finish() client.Preview {
	if r.cut {
		r.findings[unknowns][finding{"preview", "", "there is more than one report can list"}] = nil
	}
	r.dropRepeatedWarnings()
	return client.Preview{
		Minions: len(r.ids), Affected: r.affected,
		Failures: r.list(failures), Changes: r.changes(), Warnings: r.list(warnings), Unknown: r.list(unknowns),
	}
}

// dropRepeatedWarnings drops what was found of the tree alone, at a place where minions fail as well.
func (r *report) dropRepeatedWarnings() {
	isEmpty := func(set minionSet) bool { return !slices.ContainsFunc(set, func(b byte) bool { return b != 0 }) }
	told := map[finding]bool{}
	for _, from := range []list{failures, warnings} {
		for f, set := range r.findings[from] {
			if from == failures || !isEmpty(set) {
				told[finding{f.area, f.place, ""}] = true
			}
		}
	}
	maps.DeleteFunc(r.findings[warnings], func(f finding, set minionSet) bool { return isEmpty(set) && told[finding{f.area, f.place, ""}] })
}

func (r *report) list(from list) []client.TreeFinding {
	order := func(a, b finding) int {
		return cmp.Or(strings.Compare(a.area, b.area), strings.Compare(a.place, b.place), strings.Compare(a.text, b.text))
	}
	all := []client.TreeFinding{}
	for _, f := range slices.SortedFunc(maps.Keys(r.findings[from]), order) {
		all = append(all, client.TreeFinding{Area: f.area, Place: f.place, Text: f.text, SomeMinions: r.minionsIn(r.findings[from][f])})
	}
	return all
}

// changes puts together the items that the same minions have, those of the most minions first.
func (r *report) changes() []client.TreeChange {
	all, bySet := []client.TreeChange{}, map[string]int{}
	for _, it := range slices.SortedFunc(maps.Keys(r.items), func(a, b item) int { return strings.Compare(a.name, b.name) }) {
		set := r.items[it]
		i, known := bySet[string(set)]
		if !known {
			i = len(all)
			bySet[string(set)], all = i, append(all, client.TreeChange{SomeMinions: r.minionsIn(set)})
		}
		lists := []*client.TreeItems{gains: &all[i].Gains, loses: &all[i].Loses, changes: &all[i].Changes}[it.verb]
		names := []*[]string{states: &lists.States, pillarKeys: &lists.Pillar, files: &lists.Files}[it.kind]
		*names = append(*names, it.name)
	}
	slices.SortFunc(all, func(a, b client.TreeChange) int { return cmp.Or(b.Count-a.Count, slices.Compare(a.Minions, b.Minions)) })
	return all
}

func (r *report) minionsIn(set minionSet) (some client.SomeMinions) {
	limit := max(fewNamed, maxNamed-r.named)
	for at, bits := range set {
		for bit := 0; bits>>bit != 0; bit++ {
			if bits>>bit&1 == 0 {
				continue
			}
			if some.Count++; some.Count <= limit {
				some.Minions = append(some.Minions, r.ids[at*8+bit])
			}
		}
	}
	r.named += len(some.Minions)
	return some
}
