package console

import (
	"bufio"
	"cmp"
	"io"
	"mime"
	"net/http"
	"slices"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/refusal"
)

func findJob(r *route.Request, jid string) (*ops.StoredJob, error) {
	history, err := r.Caller.Jobs().Visible(r.Ctx)
	if err != nil {
		return nil, err
	}
	return history.Job(jid)
}

// A jobPage is a job with some of its outcomes. Total counts those on all of its pages.
type jobPage struct {
	Job      *report       `json:"job"`
	Call     *call         `json:"call,omitempty"`
	Batch    *client.Batch `json:"batch,omitempty"`
	Total    int           `json:"total"`
	Outcomes []outcomeRow  `json:"outcomes"`
}

// An outcomeRow is one minion's part in a job. A state run has Verdicts and States, and anything else has Text and Blocks.
type outcomeRow struct {
	ID       string         `json:"id"`
	Ending   string         `json:"ending"`
	Queued   bool           `json:"queued,omitempty"` // in a batch that has not reached it
	Reason   string         `json:"reason,omitempty"` // why the job was not sent to it
	Retcode  int64          `json:"retcode,omitempty"`
	Text     string         `json:"text,omitempty"` // the start of the first block
	Blocks   []block        `json:"blocks,omitempty"`
	Verdicts map[string]int `json:"verdicts,omitempty"`
	States   []stateRow     `json:"states,omitempty"`
	Partial  bool           `json:"partial,omitempty"`  // the blocks or states are at the minion's own route
	Withheld bool           `json:"withheld,omitempty"` // for want of the right to pillar
}

// showReport returns a job and a page of its outcomes. It takes offset, limit, show, which is an ending, and call=true.
func showReport(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	job, err := findJob(r, r.Path("jid"))
	if err != nil {
		return nil, err
	}
	shown := inOrderOfEndings(job, r.Query("show"))
	answer := jobPage{Total: len(shown), Outcomes: []outcomeRow{}}
	for _, target := range cut(shown, w) {
		outcome, err := job.ForDisplay(target)
		if err != nil {
			return nil, err
		}
		answer.Outcomes = append(answer.Outcomes, summaryOf(job, outcome))
	}
	if r.Query("call") == "true" {
		answer.Call = new(callOf(job))
	}
	if answer.Batch, err = job.Progress(); err != nil {
		return nil, err
	}
	answer.Job, err = reportOf(job)
	return answer, err
}

// inOrderOfEndings returns a job's minions, or only those with one ending.
func inOrderOfEndings(job *ops.StoredJob, only string) (shown []ops.Outcome) {
	byEnding := map[string][]ops.Outcome{}
	for _, target := range job.Minions {
		byEnding[job.Ending(target)] = append(byEnding[job.Ending(target)], target)
	}
	for _, ending := range endings {
		if cmp.Or(only, ending) == ending {
			shown = append(shown, byEnding[ending]...)
		}
	}
	return shown
}

// summaryOf returns a row for a list, which has a result only if that is short.
func summaryOf(job *ops.StoredJob, o ops.Outcome) outcomeRow {
	row := outcomeRow{ID: o.Minion, Ending: job.Ending(o), Queued: o.State == client.Waiting, Reason: o.Reason, Withheld: o.Withheld}
	if o.Result == nil {
		return row
	}
	row.Retcode = jobs.Retcode(o.Result)
	if states := statesOf(o.Result.Get("return")); states != nil {
		row.Verdicts, row.Partial = map[string]int{}, true
		for _, s := range states {
			row.Verdicts[s.verdict()]++
		}
		return row
	}
	row.Blocks = new(page).blocks(o.Result.Get("return"))
	row.Text = field.Shorten(row.Blocks[0].Text, maxSummary)
	if slices.ContainsFunc(row.Blocks, func(b block) bool { return b.Omitted > 0 }) {
		row.Blocks, row.Partial = nil, true
	}
	return row
}

func findOutcome(r *route.Request) (*ops.StoredJob, ops.Outcome, error) {
	job, err := findJob(r, r.Path("jid"))
	if err != nil {
		return nil, ops.Outcome{}, err
	}
	id := r.Path("id")
	i := slices.IndexFunc(job.Minions, func(target ops.Outcome) bool { return target.Minion == id })
	if i < 0 {
		return nil, ops.Outcome{}, refusal.New(refusal.NotFound, "the minion %.100q is not found in this job", id)
	}
	outcome, err := job.ForDisplay(job.Minions[i])
	return job, outcome, err
}

// showOutcome returns one minion's row with as much of its result as a page holds.
func showOutcome(r *route.Request) (any, error) {
	job, outcome, err := findOutcome(r)
	if err != nil {
		return nil, err
	}
	row, returned := summaryOf(job, outcome), outcome.Result.Get("return")
	if row.Verdicts != nil {
		row.States = new(fullPage).stateRows(statesOf(returned))
	} else if row.Partial {
		row.Blocks = new(fullPage).blocks(returned)
	}
	row.Partial = false
	return row, nil
}

// downloadOutcome sends all of one minion's result as a file, with its texts as they came.
func downloadOutcome(r *route.Request) (any, error) {
	job, outcome, err := findOutcome(r)
	switch {
	case err != nil:
		return nil, err
	case outcome.Withheld:
		return nil, refusal.New(refusal.NotAllowed, "this may hold pillar values, so seeing it needs the right @pillar")
	case outcome.Result == nil:
		return nil, refusal.New(refusal.NotFound, "the minion %.100q has not returned", outcome.Minion)
	}
	name := job.JID + "-" + outcome.Minion + ".txt"
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		r.SendLarge(http.StatusOK, "text/plain; charset=utf-8", func(out io.Writer) error {
			buffered := bufio.NewWriter(out)
			text := &textWriter{out: buffered, clean: func(text string) string { return text }}
			text.document(outcome.Result.Get("return"))
			return buffered.Flush()
		})
	}), nil
}
