package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/jobarg"
	"strait/internal/store"
	"strait/internal/value"
)

const (
	// probeFun is how the master asks whether a job still runs. Such jobs are neither listed nor counted.
	probeFun = "saltutil.find_job"
	// maxGist bounds the characters of a return, a target or arguments in a list.
	maxGist = 300
)

// endings are how a job can stand on a minion, the most pressing first.
var endings = []string{"failed", "silent", "succeeded", "waiting"}

// pillarFuns starts the names of the functions that are there to show pillar, or what was rendered from it.
var pillarFuns = []string{"pillar.", "config.", "slsutil.", "sdb.", "state.show_", "cp.get_template", "saltutil.runner", "publish."}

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

	held bool // for minions that are offline
}

func (r *request) mayListJobs() bool { return r.mayCall(runners(), "jobs.list_jobs", nil) }

// mayReport lets a user without the right to the job cache follow its own jobs.
func (r *request) mayReport(load *value.Map) bool {
	return load.Text("user") == r.who.name || r.mayListJobs()
}

func (r *request) report(job *seenJob) (*report, error) {
	row, err := r.tenant.Rows().Job(r.ctx, job.serial)
	if err != nil {
		return nil, err
	}
	rep := &report{
		JID: job.jid, Started: time.UnixMicro(job.serial).UTC(), Fun: commaList(job.load.Get("fun")), Args: r.argumentsOf(job.load),
		Target: commaList(job.load.Get("tgt")), Kind: job.load.Text("tgt_type"), User: shorten(job.load.Text("user"), maxLabel),
		Tally: map[string]int{}, held: time.Now().Before(row.HoldUntil),
	}
	for _, ending := range endings {
		rep.Tally[ending] = 0
	}
	for _, target := range job.targets {
		rep.Tally[rep.ending(target)]++
	}
	if job.targets != nil {
		return rep, nil
	}
	tallies, err := r.tenant.Rows().CountTargets(r.ctx, job.serial) // the caller sees them all, so the database can count
	for _, tally := range tallies {
		rep.Tally[rep.ending(tally.Target)] += tally.Count
	}
	return rep, err
}

func (rep *report) ending(target store.Target) string {
	switch {
	case target.Failed:
		return "failed"
	case target.State == store.Returned:
		return "succeeded"
	case target.State == store.Sent, target.State == store.Offline && rep.held:
		return "waiting"
	}
	return "silent"
}

func commaList(v any) string {
	var items []string
	for _, item := range cut(value.AsList(v), window{limit: maxGist}) {
		items = append(items, value.Str(item))
	}
	return shorten(strings.Join(items, ","), maxGist)
}

// argumentsOf writes a job's arguments much as they were typed, but for a pillar that the caller may not see.
func (r *request) argumentsOf(load *value.Map) string {
	hidden := !r.who.rights.Holds(acl.Pillar).All
	if _, compound := load.Get("fun").([]any); compound && hidden {
		return "…"
	}
	args, kwargs := jobarg.Split(load.List("arg"))
	for key, v := range kwargs.All() {
		args = append(args, value.Str(key)+"="+value.Str(v))
	}
	typed := make([]string, len(args))
	for i, arg := range args {
		if typed[i] = value.Str(arg); hidden && strings.HasPrefix(typed[i], "pillar=") {
			typed[i] = "pillar=…"
		}
	}
	return shorten(strings.Join(typed, " "), maxGist)
}

// listReports returns the newest jobs, and next, to give as before for older ones. It takes limit.
func listReports(r *request) (any, error) {
	w, err := r.window()
	if err != nil {
		return nil, err
	}
	reports := []*report{}
	wanted := func(job store.Job) bool { return job.Load.Text("fun") != probeFun && r.mayReport(job.Load) }
	for job, err := range r.seenJobs(r.http.URL.Query().Get("before"), wanted, false) {
		if err != nil {
			return nil, err
		} else if len(reports) == w.limit {
			return map[string]any{"jobs": reports, "next": reports[w.limit-1].JID}, nil
		}
		rep, err := r.report(job)
		if err != nil {
			return nil, err
		}
		reports = append(reports, rep)
	}
	return map[string]any{"jobs": reports}, nil
}

// startReport starts a job whose arguments are words, as the salt command gets them from a shell, and returns its jid.
func startReport(r *request) (any, error) {
	var asked struct {
		Target string   `json:"tgt"`
		Kind   string   `json:"tgt_type"`
		Fun    string   `json:"fun"`
		Words  []string `json:"words"`
	}
	if err := r.decode(&asked); err != nil {
		return nil, err
	}
	args, kwargs, err := typeWords(value.List(asked.Words))
	if err != nil {
		return nil, err
	}
	o, err := parseOrder(value.MapOf("tgt", strings.TrimSpace(asked.Target), "tgt_type", asked.Kind, "fun", asked.Fun,
		"arg", jobarg.Join(args, kwargs), "async", true))
	if err != nil {
		return nil, err
	}
	started, skipped := &value.Map{}, ""
	err = r.run(o, observer{
		published: func(jid string, _ []string) error {
			started.Set("jid", jid)
			return nil
		},
		omitted: func(o omission) error {
			skipped = "; " + o.minion + " was skipped: " + o.reason
			return nil
		},
	})
	if err == nil && started.Len() == 0 {
		err = invalid("no minion matches the target%s", skipped)
	}
	return started, err
}

func (r *request) findReport() (*seenJob, *report, error) {
	job, err := r.findJob(r.http.PathValue("jid"))
	if err != nil {
		return nil, nil, err
	} else if !r.mayReport(job.load) {
		return nil, nil, fmt.Errorf("the job %q is %w", job.jid, store.ErrNotFound)
	}
	rep, err := r.report(job)
	return job, rep, err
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
func showReport(r *request) (any, error) {
	w, err := r.window()
	if err != nil {
		return nil, err
	}
	job, rep, err := r.findReport()
	if err != nil {
		return nil, err
	}
	byEnding := map[string][]store.Target{}
	for _, target := range job.targets {
		byEnding[rep.ending(target)] = append(byEnding[rep.ending(target)], target)
	}
	var shown []store.Target
	for _, ending := range endings {
		if cmp.Or(r.http.URL.Query().Get("show"), ending) == ending {
			shown = append(shown, byEnding[ending]...)
		}
	}
	rows := []outcomeRow{}
	for _, target := range cut(shown, w) {
		row, err := r.outcomeRow(job, rep, target, 0)
		if err != nil {
			return nil, err
		}
		gist := shorten(row.Text, maxGist)
		row.Text, row.States, row.Partial = gist, nil, gist != row.Text || row.States != nil
		rows = append(rows, row)
	}
	return map[string]any{"job": rep, "total": len(shown), "outcomes": rows}, nil
}

func showOutcome(r *request) (any, error) {
	job, rep, err := r.findReport()
	if err != nil {
		return nil, err
	}
	id := r.http.PathValue("id")
	i := slices.IndexFunc(job.targets, func(target store.Target) bool { return target.Minion == id })
	if i < 0 {
		return nil, fmt.Errorf("the minion %.100q is %w in this job", id, store.ErrNotFound)
	}
	return r.outcomeRow(job, rep, job.targets[i], fullPage)
}

func (r *request) outcomeRow(job *seenJob, rep *report, target store.Target, room page) (outcomeRow, error) {
	row := outcomeRow{ID: target.Minion, Ending: rep.ending(target)}
	if target.State != store.Returned {
		return row, nil
	}
	if slices.ContainsFunc(value.AsList(job.load.Get("fun")), showsPillar) {
		if allowed, err := r.covers(r.who.rights.Holds(acl.Pillar), row.ID); !allowed {
			row.Withheld = true
			return row, err
		}
	}
	result, err := r.tenant.Rows().Result(r.ctx, job.serial, row.ID)
	if row.States = room.stateRows(result.Get("return")); row.States == nil {
		row.Text = room.asText(result.Get("return"))
		return row, err
	}
	row.Verdicts = map[string]int{}
	for _, state := range row.States {
		row.Verdicts[state.Verdict]++
	}
	return row, err
}

func showsPillar(fun any) bool {
	return slices.ContainsFunc(pillarFuns, func(prefix string) bool { return strings.HasPrefix(value.Str(fun), prefix) })
}
