package console

import (
	"strings"

	"strait/internal/api/route"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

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
