package preview

import (
	"context"
	"slices"
	"sync"

	"strait/internal/value"
)

// A verb is what happens to an item.
type verb int

const (
	gains verb = iota
	loses
	changes
)

// A kind is a list of [client.TreeItems].
type kind int

const (
	states kind = iota
	pillarKeys
	files
)

// An item is one change, which any number of minions may have.
type item struct {
	verb verb
	kind kind
	name string
}

// compare reports how a minion's outcomes differ. A part that fails in the candidate has a finding in place of its changes.
func (r *run) compare(ctx context.Context, i int, m minion, was, now outcome) error {
	keys, err := r.comparePillars(ctx, i, m, was, now)
	if err != nil {
		return err
	}
	leave, err := r.before.Turns.Core(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if was.topIsItsOwn && now.statesKnown {
		r.report.add(unknowns, finding{"states", "", "only the minion knows which states the served top file gives it"}, i)
	}
	items := slices.Concat(keys, r.compareStates(ctx, was, now))
	if now.seesFiles {
		access := r.files.accessOf(was.visible, now.visible)
		items = appendItems(appendItems(items, gains, files, access.gains), loses, files, access.loses)
		items = appendDifference(items, files, "pillar://", was.pillarEnvs, now.pillarEnvs)
		if access.cut {
			r.report.add(unknowns, finding{"preview", "", "more files are gained or lost than are listed"}, i)
		}
	}
	r.report.addItems(items, i)
	return nil
}

// comparePillars compiles the served pillar a second time if values differ, to find those that differ at every compile.
func (r *run) comparePillars(ctx context.Context, i int, m minion, was, now outcome) ([]item, error) {
	if now.pillar == nil || !now.pillarKnown {
		return nil, nil
	}
	if !was.pillarKnown {
		r.report.add(unknowns, finding{"pillar", "", "the served pillar asks for what a check does not run, so the two are not compared"}, i)
		return nil, nil
	}
	items := appendKeys(nil, "", was.pillar, now.pillar)
	if !r.steady.doubts(items) {
		return items, nil
	}
	again, err := r.before.compilePillar(ctx, m)
	if err != nil { // then nothing is known to be unsteady
		return items, ctx.Err()
	}
	unsteady := map[item]bool{}
	for _, it := range appendKeys(nil, "", was.pillar, again) {
		unsteady[it] = true
		r.report.add(warnings, finding{"pillar", "", "the key " + it.name + " has another value at each compile, so it is not compared"}, i)
	}
	r.steady.note(items, unsteady)
	return slices.DeleteFunc(items, func(it item) bool { return it.verb == changes && unsteady[it] }), nil
}

// enoughSteady is for how many minions a key must keep its value at a second compile, before that is assumed for the rest. A
// wrong assumption only shows a change too many.
const enoughSteady = 32

// steadyKeys counts, for each changed key, the minions whose served pillar gave it the same value twice.
type steadyKeys struct {
	mu     sync.Mutex
	counts map[item]int // negative once it has differed for any
}

// doubts reports whether some changed key may have another value at each compile.
func (s *steadyKeys) doubts(items []item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(items, func(it item) bool { return it.verb == changes && s.counts[it] < enoughSteady })
}

func (s *steadyKeys) note(items []item, unsteady map[item]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range items {
		switch count, known := s.counts[it]; {
		case it.verb != changes, count < 0, !known && len(s.counts) >= maxItems:
		case unsteady[it]:
			s.counts[it] = -1
		default:
			s.counts[it]++
		}
	}
}

// appendKeys appends the path of each value that differs and has no keys beneath it. Either map may be nil.
func appendKeys(items []item, prefix string, was, now *value.Map) []item {
	if was == now { // pillars share the results of files
		return items
	}
	compare := func(key, old, current any, had, has bool) {
		oldMap, _ := old.(*value.Map)
		currentMap, _ := current.(*value.Map)
		wasLeaf, isLeaf := had && oldMap.Len() == 0, has && currentMap.Len() == 0
		switch {
		case wasLeaf && isLeaf && !sameValue(old, current):
			items = append(items, item{changes, pillarKeys, prefix + value.Str(key)})
		case wasLeaf && !isLeaf:
			items = append(items, item{loses, pillarKeys, prefix + value.Str(key)})
		case isLeaf && !wasLeaf:
			items = append(items, item{gains, pillarKeys, prefix + value.Str(key)})
		}
		if oldMap.Len()+currentMap.Len() > 0 {
			items = appendKeys(items, prefix+value.Str(key)+":", oldMap, currentMap)
		}
	}
	for key, old := range was.All() {
		current, has := now.Lookup(key)
		compare(key, old, current, true, has)
	}
	for key, current := range now.All() {
		if !was.Has(key) {
			compare(key, nil, current, false, true)
		}
	}
	return items
}

// sameValue tells 1 from true and from 1.0, as a template that prints them does.
func sameValue(a, b any) bool {
	if text, ok := a.(string); ok {
		return b == any(text)
	}
	return value.Repr(a) == value.Repr(b)
}

// compareStates returns the states that a minion gains and loses, and the edited files that those of the candidate use.
func (r *run) compareStates(ctx context.Context, was, now outcome) (items []item) {
	if !now.statesKnown {
		return nil
	}
	names := func(all []state) (names []string) {
		for _, st := range all {
			names = append(names, st.String())
		}
		return names
	}
	if !was.topIsItsOwn {
		items = appendDifference(nil, states, "", names(was.states), names(now.states))
	}
	note := func(edits []*edit) {
		for _, e := range edits {
			if e.inBoth && now.visible.Has(e.Env, e.Path) {
				e.shown.Store(true)
				items = append(items, item{changes, files, urlOf(e.Name)})
			}
		}
	}
	note(r.files.modules)
	for _, st := range now.states {
		if st.path != "" {
			note(r.files.usedBy(ctx, st))
		}
	}
	return items
}

func appendItems(items []item, v verb, k kind, names []string) []item {
	for _, name := range names {
		items = append(items, item{v, k, name})
	}
	return items
}

// appendDifference appends what only one of two lists has. It sorts them.
func appendDifference(items []item, k kind, prefix string, was, now []string) []item {
	slices.Sort(was)
	slices.Sort(now)
	for v, pair := range [][2][]string{gains: {now, was}, loses: {was, now}} {
		for _, name := range pair[0] {
			if _, found := slices.BinarySearch(pair[1], name); !found {
				items = append(items, item{verb(v), k, prefix + name})
			}
		}
	}
	return items
}
