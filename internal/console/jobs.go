package console

import (
	"strings"
	"time"

	"strait/internal/api/route"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/value"
	"strait/internal/wire"
)

// These bound the characters of a return, a target or arguments in a list, and of a user's name.
const (
	maxSummary = 300
	maxName    = 200
)

// maxListedArguments bounds the bytes of arguments that are written out for a list, which shows only their start.
const maxListedArguments = 64 << 10

// endings are how a job can stand on a minion, the most pressing first.
var endings = []string{ops.EndingFailed, ops.EndingSilent, ops.EndingSucceeded, ops.EndingWaiting, ops.EndingCancelled}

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
	// Ending is how the job stands on the minion that a list is about, if it is about one.
	Ending string `json:"ending,omitempty"`
}

func reportOf(job *ops.StoredJob) (*report, error) {
	rep := &report{
		JID: job.JID, Started: job.Started, Fun: commaList(job.Fun), Args: argumentsOf(job),
		Target: commaList(job.Target), Kind: job.Kind, User: field.Shorten(job.User, maxName), Tally: map[string]int{},
	}
	for _, ending := range endings {
		rep.Tally[ending] = 0
	}
	return rep, job.Tally(func(like ops.Outcome, count int) { rep.Tally[job.Ending(like)] += count })
}

func commaList(v any) string {
	var items []string
	for _, item := range cut(value.AsList(v), window{limit: maxSummary}) {
		items = append(items, value.Str(item))
	}
	return field.Shorten(strings.Join(items, ","), maxSummary)
}

// argumentsOf returns the start of a job's arguments as they are typed.
func argumentsOf(job *ops.StoredJob) string {
	if len(wire.Marshal(job.Arg)) > maxListedArguments {
		return "…"
	}
	_, args, _ := functionsOf(job)
	return field.Shorten(args, maxSummary)
}

// listReports returns the newest jobs, and next, to give as before for older ones. It takes limit, and the
// filters of [route.Request.JobQuery].
func listReports(r *route.Request) (any, error) {
	w, err := windowOf(r)
	if err != nil {
		return nil, err
	}
	q, err := r.JobQuery()
	if err != nil {
		return nil, err
	}
	q.SkipProbes = true
	reports := []*report{}
	history, err := r.Caller.Jobs().Visible(r.Ctx)
	if err != nil {
		return nil, err
	}
	for job, err := range history.Jobs(q) {
		if err != nil {
			return nil, err
		} else if len(reports) == w.limit {
			return map[string]any{"jobs": reports, "next": reports[w.limit-1].JID}, nil
		}
		rep, err := reportOf(job)
		if err != nil {
			return nil, err
		}
		if q.Minion != "" {
			rep.Ending = job.Ending(job.Part)
		}
		reports = append(reports, rep)
	}
	return map[string]any{"jobs": reports}, nil
}
