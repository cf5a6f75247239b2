package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

// These bound the characters of a return, a target or arguments in a list, and of a user's name.
const (
	maxSummary = 300
	maxName    = 200
)

// endings are how a job can stand on a minion, the most pressing first.
var endings = []string{"failed", "silent", "succeeded", "waiting"}

// A report is a job as the console shows it.
type report struct {
	JID     string         `json:"jid"`
	Started time.Time      `json:"started"`
	Fun     string         `json:"fun"`
	Args    string         `json:"args"`
	Target  string         `json:"tgt"`
	Kind    string         `json:"tgt_type"`
	User    string         `json:"user"`
	Tally   map[string]int `json:"tally"` // by ending
}

func reportOf(job *ops.StoredJob) (*report, error) {
	rep := &report{
		JID: job.JID, Started: job.Started, Fun: commaList(job.Fun), Args: argumentsOf(job),
		Target: commaList(job.Target), Kind: job.Kind, User: field.Shorten(job.User, maxName), Tally: map[string]int{},
	}
	for _, ending := range endings {
		rep.Tally[ending] = 0
	}
	return rep, job.Tally(func(like ops.Outcome, count int) { rep.Tally[endingOf(job, like)] += count })
}

func endingOf(job *ops.StoredJob, o ops.Outcome) string {
	switch {
	case o.Failed:
		return "failed"
	case o.State == client.Returned:
		return "succeeded"
	case o.State == client.Sent, o.State == client.Offline && job.Held:
		return "waiting"
	}
	return "silent"
}

func commaList(v any) string {
	var items []string
	for _, item := range cut(value.AsList(v), window{limit: maxSummary}) {
		items = append(items, value.Str(item))
	}
	return field.Shorten(strings.Join(items, ","), maxSummary)
}

// argumentsOf writes a job's arguments much as they were typed.
func argumentsOf(job *ops.StoredJob) string {
	args, kwargs := jobarg.Split(job.Arg)
	var typed []string
	for _, arg := range args {
		typed = append(typed, value.Str(arg))
	}
	for key, v := range kwargs.All() {
		typed = append(typed, value.Str(key)+"="+value.Str(v))
	}
	return field.Shorten(strings.Join(typed, " "), maxSummary)
}

// listReports returns the newest jobs, and next, to give as before for older ones. It takes limit.
func listReports(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	reports := []*report{}
	history, err := r.Caller.Jobs().Visible(r.Ctx)
	if err != nil {
		return nil, err
	}
	for job, err := range history.Jobs(ops.JobQuery{Before: r.Query("before"), SkipProbes: true}) {
		if err != nil {
			return nil, err
		} else if len(reports) == w.limit {
			return map[string]any{"jobs": reports, "next": reports[w.limit-1].JID}, nil
		}
		rep, err := reportOf(job)
		if err != nil {
			return nil, err
		}
		reports = append(reports, rep)
	}
	return map[string]any{"jobs": reports}, nil
}

// startReport starts a job whose arguments are words, as the salt command gets them from a shell, and returns its jid.
func startReport(r *route.Request) (any, error) {
	var asked struct {
		Target string   `json:"tgt"`
		Kind   string   `json:"tgt_type"`
		Fun    string   `json:"fun"`
		Words  []string `json:"words"`
	}
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	args, kwargs, err := field.TypeWords(value.List(asked.Words))
	if err != nil {
		return nil, err
	}
	job, err := publish.Parse(value.MapOf("tgt", strings.TrimSpace(asked.Target), "tgt_type", asked.Kind, "fun", asked.Fun,
		"arg", jobarg.Join(args, kwargs), "async", true))
	if err != nil {
		return nil, err
	}
	started, skipped := &value.Map{}, ""
	err = r.Caller.Jobs().Run(r.Ctx, job, ops.Observer{
		Published: func(jid string, _ []string) error {
			started.Set("jid", jid)
			return nil
		},
		Finished: func(o ops.Outcome) error {
			skipped = "; " + o.Minion + " was skipped: " + o.Reason
			return nil
		},
	})
	if err == nil && started.Len() == 0 {
		err = refusal.Invalidf("no minion matches the target%s", skipped)
	}
	return started, err
}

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
		byEnding[endingOf(job, target)] = append(byEnding[endingOf(job, target)], target)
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
	row := outcomeRow{ID: o.Minion, Ending: endingOf(job, o), Withheld: o.Withheld}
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
