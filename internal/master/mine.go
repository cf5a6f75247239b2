package master

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxMineFunctions bounds the functions in one request, and maxMineName the name of each.
	maxMineFunctions = 1024
	maxMineName      = 512
)

// An entry that has mineACL is a map of the data and of who may read it.
const (
	mineACL  = "__saltmine_acl__"
	mineData = "__data__"
)

func (t *live) putMine(ctx context.Context, r *request) (any, error) {
	if err := t.mayStore(ctx, r, 1); err != nil {
		return nil, err
	}
	dropCredentials(r.load)
	entries := map[string][]byte{}
	for name, entry := range r.load.Map("data").All() {
		fun := value.Str(name)
		if entries[fun] = wire.Marshal(entry); len(entries) > maxMineFunctions || len(fun) > maxMineName {
			return nil, refuse(overQuota, "the mine takes %d functions at once, with names of %d bytes", maxMineFunctions, maxMineName)
		}
	}
	r.stores(len(entries) * store.MineOverhead)
	return true, t.updateFor(ctx, r.minion, func(tx *store.Tx) (err error) {
		if value.Truth(r.load.Get("clear")) {
			err = tx.FlushMine(r.minion.ID)
		}
		for fun, packed := range entries {
			if err == nil {
				err = tx.PutMine(r.minion.ID, fun, packed)
			}
		}
		return err
	})
}

func (t *live) deleteMine(ctx context.Context, r *request) (any, error) {
	return true, t.updateFor(ctx, r.minion, func(tx *store.Tx) error { return tx.DeleteMine(r.minion.ID, r.load.Text("fun")) })
}

func (t *live) flushMine(ctx context.Context, r *request) (any, error) {
	return true, t.updateFor(ctx, r.minion, func(tx *store.Tx) error { return tx.FlushMine(r.minion.ID) })
}

func (t *live) getMine(ctx context.Context, r *request) (any, error) {
	kind := cmp.Or(r.load.Text("tgt_type"), r.load.Text("expr_form"))
	found, err := t.buildAnswer(ctx, r, func(ctx context.Context, maxSize int) (*value.Map, error) {
		q := mineQuery{reader: r.minion.ID, selector: Selector{Target: r.load.Get("tgt"), Kind: ExactPillar(kind)}, maxPacked: maxSize}
		return t.readMine(ctx, q, r.load.Get("fun"))
	})
	if errors.Is(err, ErrInvalid) && !errors.Is(err, errAnswerTooLarge) { // that must not pass for an empty mine
		return nil, refuse(notAllowed, "mine.get: %w", err)
	}
	if err != nil {
		return nil, err
	}
	found.Delete("serial") // a minion would take a key of that name for a job's
	return found, nil
}

// Mine returns what minions have put in the mine, for an operator, whom allow_tgt does not bind. With one function the
// map is by minion; with a list, or names joined by commas, it is by function first.
func (t *Tenant) Mine(ctx context.Context, s Selector, fun any) (*value.Map, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	return l.readMine(ctx, mineQuery{selector: s}, fun)
}

// ExactPillar returns the kind of target to use when a minion gives it: one that matches pillar values only whole, so
// that it cannot find another's secret a letter at a time.
func ExactPillar(kind string) string {
	switch kind = strings.ToLower(kind); kind {
	case "pillar", "pillar_pcre":
		return "pillar_exact"
	case "compound":
		return "compound_pillar_exact"
	}
	return kind
}

// mine is Mine for a minion's templates.
func (t *live) mine(ctx context.Context, reader string, tgt, fun any, kind string) (*value.Map, error) {
	return t.readMine(ctx, mineQuery{reader: reader, selector: Selector{Target: tgt, Kind: ExactPillar(kind)}}, fun)
}

func (t *live) readMine(ctx context.Context, q mineQuery, fun any) (*value.Map, error) {
	if _, err := t.Policy(); err != nil && q.reader != "" { // without its groups, good targets would pass for mistakes
		return nil, err
	}
	funs, several := fun.([]any)
	if !several {
		funs = value.List(slices.Compact(strings.SplitN(value.Str(fun), ",", maxMineFunctions+1)))
		several = len(funs) > 1
	}
	if len(funs) > maxMineFunctions {
		return nil, invalidf("more than %d functions", maxMineFunctions)
	}
	q.tenant, q.allowed, q.matched = t, map[string]bool{}, map[string]bool{}
	compiled, err := q.compile(q.selector)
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

type mineQuery struct {
	tenant   *live
	reader   string // empty for an operator
	selector Selector
	// maxPacked, unless zero, asks for the entries as they are stored, up to that size. They go to a minion unread.
	maxPacked int

	matched map[string]bool // what the selector has said of each minion
	allowed map[string]bool // what each allow_tgt has said of the reader
	size    int
	weight  int64
}

// read gives the entries for one function. It reads none but those of the minions that the target matches.
func (q *mineQuery) read(ctx context.Context, fun string, compiled *target.Target) (*value.Map, error) {
	owners, err := q.owners(ctx, fun, compiled)
	if err != nil {
		return nil, err
	}
	found := &value.Map{}
	for row, err := range q.tenant.rows.MineOf(ctx, fun, owners) {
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
func (q *mineQuery) owners(ctx context.Context, fun string, compiled *target.Target) (ids []string, err error) {
	ids, spelt := compiled.IDs()
	if spelt {
		ids = slices.Sorted(slices.Values(ids))
	} else if ids, err = q.tenant.rows.MineOwners(ctx, fun); err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !q.tenant.roster.Lookup(id).Accepted() })
	if !spelt {
		if err := q.match(ctx, compiled, ids, q.matched); err != nil {
			return nil, err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return !q.matched[id] })
	}
	if rights := q.tenant.Config().MineGet; rights != nil && q.reader != "" {
		return q.tenant.Within(ctx, rights.where(q.reader, acl.Call{Fun: fun}), ids)
	}
	return ids, nil
}

func (q *mineQuery) compile(s Selector) (*target.Target, error) {
	if q.reader == "" {
		return q.tenant.Compile(s)
	}
	return q.tenant.compileForMinion(s)
}

// match adds to verdicts those of ids that it lacks. In a pillar that is compiled only to be matched for the mine, a target
// that needs yet more pillars matches nobody, or there would be no end.
func (q *mineQuery) match(ctx context.Context, compiled *target.Target, ids []string, verdicts map[string]bool) error {
	if depth, _ := ctx.Value(rendering{}).(int); depth > 1 && compiled.Facts().Pillar {
		return nil
	}
	undecided := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, known := verdicts[id]
		return known
	})
	for some := range slices.Chunk(undecided, claimsAtOnce) {
		results := make([]matchResult, len(some))
		if err := q.tenant.matchEach(ctx, compiled, some, results); err != nil {
			return err
		}
		for i, id := range some {
			verdicts[id] = results[i].matched
		}
	}
	return nil
}

func (q *mineQuery) add(ctx context.Context, found *value.Map, row store.MineEntry) error {
	packed := wire.Packed(row.Packed)
	if packed.Field(mineACL) != nil {
		if allowed, err := q.mayRead(ctx, packed); !allowed {
			return err
		}
		if packed = packed.Field(mineData); packed == nil {
			packed = wire.Marshal(nil)
		}
	}
	if q.size += len(row.Minion) + len(row.Packed) + entryOverhead; q.size > cmp.Or(q.maxPacked, wire.DefaultBoxed) {
		return errAnswerTooLarge
	}
	if q.maxPacked > 0 {
		found.Set(row.Minion, packed)
		return nil
	}
	if q.weight += wire.Weigh(packed); q.weight > int64(q.tenant.server.Config().MaxRequestMemory/2) {
		return errAnswerTooLarge
	}
	entry, err := wire.Unmarshal(packed)
	found.Set(row.Minion, entry)
	return err
}

// mayRead applies an entry's allow_tgt. One minion's mistake there allows nobody, and does not fail what others have stored.
func (q *mineQuery) mayRead(ctx context.Context, entry wire.Packed) (bool, error) {
	packedTarget, packedKind := entry.Field("allow_tgt"), entry.Field("allow_tgt_type")
	if q.reader == "" || packedTarget == nil {
		return true, nil
	}
	if len(packedTarget)+len(packedKind) > maxMinionTarget {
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
	verdict := map[string]bool{}
	if compiled, err := q.compile(Selector{Target: rule.Get("allow_tgt"), Kind: ExactPillar(rule.Text("allow_tgt_type"))}); err == nil {
		if err := q.match(ctx, compiled, []string{q.reader}, verdict); err != nil && !errors.Is(err, errUndecided) {
			return false, err
		}
	}
	q.allowed[key] = verdict[q.reader]
	return verdict[q.reader], nil
}
