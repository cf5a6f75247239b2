package console

import (
	"cmp"
	"slices"

	"strait/internal/api/route"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/refusal"
)

func findJob(r *route.Request) (*ops.StoredJob, error) {
	history, err := r.Caller.Jobs().Visible(r.Ctx)
	if err != nil {
		return nil, err
	}
	return history.Job(r.Path("jid"))
}

// An outcomeRow is one minion's part in a job. A state run has Verdicts and States, and anything else has Text.
type outcomeRow struct {
	ID       string         `json:"id"`
	Ending   string         `json:"ending"`
	Text     string         `json:"text,omitempty"`
	Verdicts map[string]int `json:"verdicts,omitempty"`
	States   []stateRow     `json:"states,omitempty"`
	Partial  bool           `json:"partial,omitempty"`  // the rest is at the minion's own route
	Withheld bool           `json:"withheld,omitempty"` // for want of the right to pillar
}

// showReport returns a job and a page of its outcomes, in the order of endings. It takes offset, limit, and show, an ending.
func showReport(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	job, err := findJob(r)
	if err != nil {
		return nil, err
	}
	byEnding := map[string][]ops.Outcome{}
	for _, target := range job.Minions {
		byEnding[job.Ending(target)] = append(byEnding[job.Ending(target)], target)
	}
	var shown []ops.Outcome
	for _, ending := range endings {
		if cmp.Or(r.Query("show"), ending) == ending {
			shown = append(shown, byEnding[ending]...)
		}
	}
	rows := []outcomeRow{}
	for _, target := range cut(shown, w) {
		row, err := rowOf(job, target, 0)
		if err != nil {
			return nil, err
		}
		summary := field.Shorten(row.Text, maxSummary)
		row.Text, row.States, row.Partial = summary, nil, summary != row.Text || row.States != nil
		rows = append(rows, row)
	}
	rep, err := reportOf(job)
	return map[string]any{"job": rep, "total": len(shown), "outcomes": rows}, err
}

func showOutcome(r *route.Request) (any, error) {
	job, err := findJob(r)
	if err != nil {
		return nil, err
	}
	id := r.Path("id")
	i := slices.IndexFunc(job.Minions, func(target ops.Outcome) bool { return target.Minion == id })
	if i < 0 {
		return nil, refusal.New(refusal.NotFound, "the minion %.100q is not found in this job", id)
	}
	return rowOf(job, job.Minions[i], fullPage)
}

func rowOf(job *ops.StoredJob, target ops.Outcome, left page) (outcomeRow, error) {
	o, err := job.ForDisplay(target)
	row := outcomeRow{ID: o.Minion, Ending: job.Ending(o), Withheld: o.Withheld}
	if o.Result == nil {
		return row, err
	}
	row.States = left.stateRows(o.Result.Get("return"))
	if row.States == nil {
		row.Text = left.asText(o.Result.Get("return"))
		return row, err
	}
	row.Verdicts = map[string]int{}
	for _, state := range row.States {
		row.Verdicts[state.Verdict]++
	}
	return row, err
}
