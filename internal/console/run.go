package console

import (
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

// maxPreviewed bounds the ids in each list of a preview.
const maxPreviewed = 40

// requestKey, in a job's metadata, names the press of Run that started it. A browser sends a request again by itself if the
// connection closes before the reply, and so may the user. A repeat is looked for among so many of the user's recent jobs.
const (
	requestKey    = "console_request"
	repeatsWithin = 10 * time.Minute
	repeatsAmong  = 100
)

// A typedTarget is a target as the Run form has it.
type typedTarget struct {
	Target string `json:"tgt"`
	Kind   string `json:"tgt_type"`
}

func (t typedTarget) fields() *value.Map {
	return value.MapOf("tgt", strings.TrimSpace(t.Target), "tgt_type", t.Kind)
}

// startReport starts a job whose arguments are words, as the salt command gets them from a shell, and returns its jid.
func startReport(r *route.Request) (any, error) {
	var asked struct {
		typedTarget
		Fun       string   `json:"fun"`
		Words     []string `json:"words"`
		Batch     string   `json:"batch"`
		BatchWait string   `json:"batch_wait"`
		FailHard  bool     `json:"failhard"`
		Request   string   `json:"request"`
	}
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	args, kwargs, err := field.TypeWords(value.List(asked.Words))
	if err != nil {
		return nil, err
	}
	if kwargs.Get("pillar") == jobarg.Hidden {
		return nil, refusal.Invalidf("pillar=%s stands for values that you may not see; type them again", jobarg.Hidden)
	}
	fields := asked.fields()
	fields.Update(value.MapOf("fun", asked.Fun, "arg", jobarg.Join(args, kwargs), "async", true,
		"batch", asked.Batch, "batch_wait", asked.BatchWait, "failhard", asked.FailHard))
	if asked.Request != "" {
		if jid, err := startedBy(r, asked.Request); jid != "" || err != nil {
			return value.MapOf("jid", jid), err
		}
		fields.Set("metadata", value.MapOf(requestKey, asked.Request))
	}
	job, err := publish.Parse(fields)
	if err != nil {
		return nil, err
	}
	jid, err := start(r, job)
	return value.MapOf("jid", jid), err
}

// startedBy returns the job that a request has already started, or "".
func startedBy(r *route.Request, request string) (jid string, err error) {
	history, err := r.Caller.Jobs().Visible(r.Ctx)
	if err != nil {
		return "", err
	}
	left := repeatsAmong
	for job, err := range history.Jobs(ops.JobQuery{User: r.Caller.Actor(), From: time.Now().Add(-repeatsWithin)}) {
		if err != nil {
			return "", err
		}
		if job.Extra.Map("metadata").Text(requestKey) == request {
			return job.JID, nil
		}
		if left--; left == 0 {
			break
		}
	}
	return "", nil
}

// start refuses a job that reaches no minion.
func start(r *route.Request, job publish.Call) (jid string, err error) {
	why := "no minion matches the target"
	err = r.Caller.Jobs().Run(r.Ctx, job, ops.Observer{
		Published: func(published string, _ []string) error {
			jid = published
			return nil
		},
		Finished: func(o ops.Outcome) error {
			if o.State == client.Offline {
				why = "no minion of the target answers, so the batch has not started"
			} else {
				why = "no minion matches the target; " + o.Minion + " was skipped: " + o.Reason
			}
			return nil
		},
	})
	if err == nil && jid == "" {
		err = refusal.Invalidf("%s", why)
	}
	return jid, err
}

// A preview says whom a job would reach.
type preview struct {
	Matched   int     `json:"matched"`
	Connected int     `json:"connected"`
	Minions   []match `json:"minions"`
	// LeftOut counts the minions that the target asks for, or might, and that the job would not be sent to.
	LeftOut int       `json:"left_out"`
	Reasons []leftOut `json:"reasons"`
	// Untried counts the matches that have not returned from the dry run.
	Untried int `json:"untried"`
}

type match struct {
	ID        string `json:"id"`
	Connected bool   `json:"connected"`
}

type leftOut struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// previewReport takes its target in the body, since a list of ids may be too long for a URL. dry_run may name a job.
func previewReport(r *route.Request) (any, error) {
	var asked struct {
		typedTarget
		DryRun string `json:"dry_run"`
	}
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	ids, omitted, err := r.Caller.Jobs().Preview(r.Ctx, publish.ParseSelector(asked.fields()))
	if err != nil {
		return nil, err
	}
	connected, err := r.Caller.Fleet().Connected(r.Ctx, ids)
	if err != nil {
		return nil, err
	}
	p := preview{Matched: len(ids), Connected: len(connected), Minions: []match{}, LeftOut: len(omitted), Reasons: []leftOut{}}
	for _, id := range cut(ids, window{limit: maxPreviewed}) {
		p.Minions = append(p.Minions, match{id, slices.Contains(connected, id)})
	}
	for _, o := range cut(omitted, window{limit: maxPreviewed}) {
		p.Reasons = append(p.Reasons, leftOut{field.Shorten(o.Minion, maxName), o.Reason})
	}
	if asked.DryRun != "" {
		p.Untried, err = countUntried(r, asked.DryRun, ids)
	}
	return p, err
}

func countUntried(r *route.Request, jid string, ids []string) (untried int, err error) {
	job, err := findJob(r, jid)
	if err != nil {
		return 0, err
	}
	tried := map[string]bool{}
	for _, outcome := range job.Minions {
		tried[outcome.Minion] = outcome.State == client.Returned
	}
	for _, id := range ids {
		if !tried[id] {
			untried++
		}
	}
	return untried, nil
}
