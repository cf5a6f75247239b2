package mine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/fleet"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/sls"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/value"
	"strait/internal/wire"
)

// A Query asks for the entries of the minions that a target matches.
type Query struct {
	fleet.Selector
	// With one function, the answer is by minion. With a list, or names joined by commas, it is by function first.
	Fun any
	// Reader is the minion that asks. It is empty for an operator, whom mine_get and allow_tgt do not bind.
	Reader string
	// Depth is the number of renders that the query comes from inside. Above zero, the caller holds a core.
	Depth int
	// MaxPacked, unless zero, asks for the entries as they are stored, up to that size. They go to a minion unread.
	MaxPacked int
}

// ForTemplates returns mine.get for a minion's templates, which are rendered at a depth of one or more.
func (s *Service) ForTemplates(reader string, depth int) sls.MineFunc {
	return func(ctx context.Context, tgt, fun any, kind string) (*value.Map, error) {
		return s.Get(ctx, Query{Selector: fleet.Selector{Target: tgt, Kind: kind}, Fun: fun, Reader: reader, Depth: depth})
	}
}

// Get answers a query. It fails with [fleet.ErrIncomplete] if it cannot tell whether an entry belongs in the answer.
func (s *Service) Get(ctx context.Context, query Query) (*value.Map, error) {
	q := search{Query: query, service: s, allowed: map[string]bool{}, matched: map[string]fleet.Verdict{}}
	if q.Reader != "" {
		q.Kind = fleet.ExactPillar(q.Kind)
		if _, err := s.Fleet.Policy(); err != nil { // without its groups, good targets would pass for mistakes
			return nil, err
		}
	}
	funs, several := q.Fun.([]any)
	if !several {
		funs = value.List(slices.Compact(strings.SplitN(value.Str(q.Fun), ",", maxFunctions+1)))
		several = len(funs) > 1
	}
	if len(funs) > maxFunctions {
		return nil, refusal.Invalidf("more than %d functions", maxFunctions)
	}
	compiled, err := q.compile(q.Selector)
	if err != nil {
		return nil, err
	}
	byFunction := &value.Map{}
	for _, name := range funs {
		found, err := q.read(ctx, value.Str(name), compiled)
		if err != nil || !several {
			return found, err
		}
		if found.Len() > 0 {
			byFunction.Set(value.Str(name), found)
		}
	}
	return byFunction, nil
}

// A search is a Query that is being answered.
type search struct {
	Query
	service *Service

	matched map[string]fleet.Verdict // what the selector has said of each minion
	allowed map[string]bool          // what each allow_tgt has said of the reader
	size    int
	weight  int64
}

// read gives the entries for one function. It reads none but those of the minions that the target matches.
func (q *search) read(ctx context.Context, fun string, compiled *target.Target) (*value.Map, error) {
	owners, err := q.owners(ctx, fun, compiled)
	if err != nil {
		return nil, err
	}
	found := &value.Map{}
	for row, err := range q.service.Rows.MineOf(ctx, fun, owners) {
		if err == nil {
			err = q.add(ctx, found, row)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// owners returns, in order, the minions whose entries the query asks for and may have.
func (q *search) owners(ctx context.Context, fun string, compiled *target.Target) (ids []string, err error) {
	ids, spelt := compiled.IDs()
	if spelt {
		ids = slices.Sorted(slices.Values(ids))
	} else if ids, err = q.service.Rows.MineOwners(ctx, fun); err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !q.service.Fleet.Roster.Lookup(id).Accepted() })
	if !spelt {
		if err := q.match(ctx, compiled, ids, q.matched); err != nil {
			return nil, err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return !q.matched[id].Possible })
	}
	if rights := q.service.Config.MineGet; rights != nil && q.Reader != "" {
		return q.service.Fleet.Within(ctx, rights.Where(q.Reader, acl.Call{Fun: fun}), ids)
	}
	return ids, nil
}

func (q *search) compile(s fleet.Selector) (*target.Target, error) {
	if q.Reader == "" {
		return q.service.Fleet.Compile(s)
	}
	return q.service.Fleet.CompileForMinion(s)
}

// match adds to verdicts those of ids that it lacks. In a pillar that is compiled only to be matched for the mine, a target
// that needs yet more pillars matches nobody, or there would be no end.
func (q *search) match(ctx context.Context, compiled *target.Target, ids []string, verdicts map[string]fleet.Verdict) error {
	if q.Depth > 1 && compiled.Facts().Pillar {
		return nil
	}
	undecided := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, known := verdicts[id]
		return known
	})
	return q.service.Fleet.MatchEach(ctx, compiled, q.Depth, undecided, verdicts)
}

func (q *search) add(ctx context.Context, found *value.Map, row store.MineEntry) error {
	packed := wire.Packed(row.Packed)
	if packed.Field(mineACL) != nil {
		if allowed, err := q.mayRead(ctx, packed); !allowed {
			return err
		}
		if packed = packed.Field(mineData); packed == nil {
			packed = wire.Marshal(nil)
		}
	}
	if doubt := q.matched[row.Minion].Doubt; doubt != nil { // only now, so that no entry but one that the reader may have can fail it
		return doubt
	}
	if q.size += len(row.Minion) + len(row.Packed) + quota.EntryOverhead; q.size > cmp.Or(q.MaxPacked, wire.DefaultBoxed) {
		return quota.ErrAnswerTooLarge
	}
	if q.MaxPacked > 0 {
		found.Set(row.Minion, packed)
		return nil
	}
	if q.weight += wire.Weigh(packed); q.weight > q.service.MaxWeight {
		return quota.ErrAnswerTooLarge
	}
	entry, err := wire.Unmarshal(packed)
	found.Set(row.Minion, entry)
	return err
}

// mayRead applies an entry's allow_tgt. One minion's mistake there allows nobody, and does not fail what others have stored.
func (q *search) mayRead(ctx context.Context, entry wire.Packed) (bool, error) {
	packedTarget, packedKind := entry.Field("allow_tgt"), entry.Field("allow_tgt_type")
	if q.Reader == "" || packedTarget == nil {
		return true, nil
	}
	if len(packedTarget)+len(packedKind) > fleet.MaxMinionTarget {
		return false, nil
	}
	key := string(packedTarget) + string(packedKind)
	if allowed, known := q.allowed[key]; known {
		return allowed, nil
	}
	rule, err := wire.UnmarshalKeys(entry, func(key string) bool { return key == "allow_tgt" || key == "allow_tgt_type" })
	if err != nil || rule.Get("allow_tgt") == nil {
		return err == nil, err
	}
	verdict := map[string]fleet.Verdict{}
	if compiled, err := q.compile(fleet.Selector{Target: rule.Get("allow_tgt"), Kind: fleet.ExactPillar(rule.Text("allow_tgt_type"))}); err == nil {
		if err := q.match(ctx, compiled, []string{q.Reader}, verdict); err != nil && !errors.Is(err, fleet.ErrUndecided) {
			return false, err
		}
	}
	if doubt := verdict[q.Reader].Doubt; doubt != nil {
		return false, doubt
	}
	q.allowed[key] = verdict[q.Reader].Possible
	return q.allowed[key], nil
}
