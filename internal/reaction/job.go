package reaction

import (
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

// Call returns the job of a local reaction. Nobody waits for its returns.
func (r Reaction) Call() (publish.Call, error) {
	fields := r.Job.Copy()
	if err := publish.CheckSpelling(fields); err != nil {
		return publish.Call{}, err
	}
	if fields.Has("subset") || fields.Has("batch") { // each first waits for minions, which would hold up every later event
		return publish.Call{}, refusal.Invalidf("a local reaction cannot have a batch or a subset; start an orchestration that has")
	}
	fields.Update(value.MapOf("fun", r.Fun, "arg", append([]any{}, r.Args...), "kwarg", r.Kwargs.Copy(), "async", true))
	return publish.Parse(fields)
}

// NoMinions returns the refusal of a job whose target matches none.
func NoMinions(job publish.Call) error {
	return refusal.New(refusal.NotFound, "no minion matches the %s target %.200s", job.Kind, value.Str(job.Target))
}
