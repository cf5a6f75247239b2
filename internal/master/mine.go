package master

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxMineFunctions bounds the functions in one request, and maxMineName the name of each.
	maxMineFunctions = 1024
	maxMineName      = 512
	// maxMineAnswer is what a minion can take in one frame.
	maxMineAnswer = wire.DefaultBoxed
)

var errMineTooLarge = invalidf("the answer would be larger than %d MiB, or need more than half of max_request_memory", maxMineAnswer>>20)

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
	q := mineQuery{reader: r.minion.ID, selector: Selector{Target: r.load.Get("tgt"), Kind: ExactPillar(kind)}, request: r}
	found, err := t.readMine(ctx, q, r.load.Get("fun"))
	if errors.Is(err, ErrInvalid) && !errors.Is(err, errMineTooLarge) { // that must not pass for an empty mine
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
	q.tenant, q.allowed = t, map[string]bool{}
	match, err := q.matcher(ctx, q.selector)
	if err != nil {
		return nil, err
	}
	if several {
		match = remembered(match)
	}
	byFunction := &value.Map{}
	for _, name := range funs {
		found, err := q.read(ctx, value.Str(name), match)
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
	reader   string   // empty for an operator
	request  *request // whose answer this is; nil for an operator or a template
	selector Selector
	allowed  map[string]bool // what each allow_tgt has said of the reader
	size     int
	weight   int64
}

func (q *mineQuery) read(ctx context.Context, fun string, match func(id string) (bool, error)) (*value.Map, error) {
	found := &value.Map{}
	for row, err := range q.tenant.rows.Mine(ctx, fun) {
		wanted := err == nil && q.tenant.roster.Lookup(row.Minion).Accepted()
		if wanted {
			wanted, err = match(row.Minion)
		}
		if wanted {
			wanted, err = q.tenant.mayReadMine(ctx, q.reader, fun, row.Minion)
		}
		if wanted {
			err = q.add(ctx, found, row)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// matcher compiles a selector. In a pillar that is compiled only to be matched for the mine, a target that needs yet
// more pillars matches nobody, or there would be no end.
func (q *mineQuery) matcher(ctx context.Context, s Selector) (func(id string) (bool, error), error) {
	compile := q.tenant.compileForMinion
	if q.reader == "" {
		compile = q.tenant.Compile
	}
	compiled, err := compile(s)
	depth, _ := ctx.Value(rendering{}).(int)
	return func(id string) (bool, error) {
		if depth > 1 && compiled.Facts().Pillar {
			return false, nil
		}
		return q.tenant.matches(ctx, compiled, id)
	}, err
}

// remembered asks about each minion once, however many functions it has in the mine.
func remembered(match func(id string) (bool, error)) func(id string) (bool, error) {
	verdicts := map[string]bool{}
	return func(id string) (matched bool, err error) {
		if _, known := verdicts[id]; !known {
			verdicts[id], err = match(id)
		}
		return verdicts[id], err
	}
}

func (q *mineQuery) add(ctx context.Context, found *value.Map, row store.MineEntry) error {
	weight := wire.Weigh(row.Packed)
	if q.weight += weight; q.weight > int64(q.tenant.server.Config().MaxRequestMemory/2) {
		return errMineTooLarge
	}
	if q.request != nil {
		if err := q.tenant.burden(q.request, weight); err != nil {
			return err
		}
	}
	entry, err := wire.Unmarshal(row.Packed)
	if err != nil {
		return err
	}
	if guarded, _ := entry.(*value.Map); guarded.Has(mineACL) {
		if allowed, err := q.mayRead(ctx, guarded); !allowed {
			return err
		}
		entry = guarded.Get(mineData)
	}
	if q.size += len(row.Packed); q.size > maxMineAnswer {
		return errMineTooLarge
	}
	found.Set(row.Minion, entry)
	return nil
}

func (q *mineQuery) mayRead(ctx context.Context, entry *value.Map) (bool, error) {
	if q.reader == "" || entry.Get("allow_tgt") == nil {
		return true, nil
	}
	s := Selector{Target: entry.Get("allow_tgt"), Kind: ExactPillar(entry.Text("allow_tgt_type"))}
	key := s.Kind + " " + value.Repr(s.Target)
	if allowed, known := q.allowed[key]; known {
		return allowed, nil
	}
	match, err := q.matcher(ctx, s)
	if err != nil {
		return false, nil // one minion's mistake allows nobody, and must not fail what others have put there
	}
	if q.allowed[key], err = match(q.reader); errors.Is(err, errUndecided) {
		return false, nil // the same
	}
	return q.allowed[key], err
}
