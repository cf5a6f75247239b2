package console

import (
	"strait/internal/api/route"
	"strait/internal/highstate"
)

func showStory(r *route.Request) (any, error) { return r.Caller.Fleet().Story(r.Ctx, r.Path("minion")) }

func countHighstates(r *route.Request) (any, error) {
	all, err := r.Caller.Fleet().Highstates(r.Ctx)
	if err != nil {
		return nil, err
	}
	return all.Count()
}

// listFailingStates takes limit.
func listFailingStates(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	all, err := r.Caller.Fleet().Highstates(r.Ctx)
	if err != nil {
		return nil, err
	}
	return all.Failing(w.limit)
}

// pageHighstates takes offset, limit, and show, a verdict. Of each minion's failures it gives the first.
func pageHighstates(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	verdicts, err := highstate.Pick(r.Query("show"))
	if err != nil {
		return nil, err
	}
	all, err := r.Caller.Fleet().Highstates(r.Ctx)
	if err != nil {
		return nil, err
	}
	runs, total, err := all.Page(verdicts, w.offset, w.limit)
	for i, run := range runs {
		runs[i].Failures = cut(run.Failures, window{limit: 1})
	}
	return map[string]any{"total": total, "minions": runs}, err
}
