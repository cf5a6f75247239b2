package target

import "slices"

// maxMemoTerms is how many terms a memo remembers.
const maxMemoTerms = 32

// A Memo spares searching the same grains again, for each of many minions that have them. It is for one goroutine.
type Memo struct {
	// Same reports whether all minions that are decided with this memo have the same value for a grain, or all lack it.
	Same  func(key string) bool
	terms []memoTerm
}

type memoTerm struct {
	query   *query
	same    bool // it reads only grains that are the same, so the rest holds for every minion
	matched bool
	steps   int64
}

// DecideWith is Decide with a memo, which may be nil.
func (t *Target) DecideWith(memo *Memo, m Minion) (bool, error) {
	e := evaluation{Minion: m, exactPillar: t.exactPillar, memo: memo}
	return e.decide(t.root)
}

// matchGrains charges for a remembered search as for a real one, so that the limits fall in the same place.
func (e *evaluation) matchGrains(q *query) (bool, error) {
	if e.memo == nil {
		return q.match(e.Grains, false, &e.effort)
	}
	terms := e.memo.terms
	i := slices.IndexFunc(terms, func(term memoTerm) bool { return term.query == q })
	if i >= 0 && terms[i].same && e.steps+terms[i].steps <= maxSteps {
		e.steps += terms[i].steps
		return terms[i].matched, nil
	}
	before := e.steps
	matched, err := q.match(e.Grains, false, &e.effort)
	if i < 0 && err == nil && len(terms) < maxMemoTerms {
		differs := func(key string) bool { return key == "*" || !e.memo.Same(key) }
		e.memo.terms = append(e.memo.terms, memoTerm{q, !slices.ContainsFunc(q.keys(), differs), matched, e.steps - before})
	}
	return matched, err
}
