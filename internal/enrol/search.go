package enrol

import (
	"context"
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/pyre"
	"strait/internal/store"
)

// A Search picks the keys whose id is one of IDs, or matches one of Globs.
type Search struct {
	IDs, Globs []string
	States     []store.KeyState // empty for all four
}

// FindKeys calls found for each key of a search. An id may come twice, the second time with a denied key. It reads only
// the ids that are named, and those that start as a glob does; and accepted keys only if they are wanted.
func (s *Service) FindKeys(ctx context.Context, search Search, found func(Key)) error {
	matches, err := field.MatchGlobs(search.Globs)
	if err != nil {
		return err
	}
	inState := func(state store.KeyState) bool {
		return len(search.States) == 0 || slices.Contains(search.States, state)
	}
	ids, prefixes := search.places()
	keep := func(row store.Minion) {
		if _, named := slices.BinarySearch(ids, row.ID); inState(row.State) && (named || matches(row.ID)) {
			found(Key{row.ID, row.State, row.PublicKey})
		}
	}
	for _, prefix := range prefixes {
		for row, err := range s.Rows.KeysStarting(ctx, prefix, inState(store.Accepted)) {
			if err != nil {
				return err
			}
			keep(row)
		}
	}
	for _, id := range ids {
		if startsWithAny(id, prefixes) {
			continue
		}
		rows, err := s.Rows.KeysOf(ctx, id)
		if err != nil {
			return err
		}
		for _, row := range rows {
			keep(row)
		}
	}
	return nil
}

// places returns the ids that a search names, and what its globs start with. Both are sorted, and no prefix has another.
func (s Search) places() (ids, prefixes []string) {
	ids = slices.Clone(s.IDs)
	var starts []string
	for _, glob := range s.Globs {
		if pyre.IsGlob(glob) {
			starts = append(starts, pyre.GlobPrefix(glob))
		} else {
			ids = append(ids, glob)
		}
	}
	slices.Sort(ids)
	slices.Sort(starts)
	for _, start := range starts {
		if !startsWithAny(start, prefixes) {
			prefixes = append(prefixes, start)
		}
	}
	return slices.Compact(ids), prefixes
}

// startsWithAny needs prefixes as places gives them.
func startsWithAny(id string, prefixes []string) bool {
	i, exact := slices.BinarySearch(prefixes, id)
	return exact || i > 0 && strings.HasPrefix(id, prefixes[i-1])
}
