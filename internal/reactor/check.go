package reactor

import (
	"context"
	"fmt"
	"strings"

	"strait/internal/ops"
	"strait/internal/reaction"
	"strait/internal/refusal"
	"strait/internal/runner"
	"strait/internal/tenant"
)

// Check returns what is wrong with a tenant's reactors, schedule and returners, as far as that shows without an event.
func (e *Engine) Check(ctx context.Context, t *tenant.Tenant) (faults, warnings []string) {
	s := t.Setup()
	try := func(name string, r reaction.Reaction) {
		_, err := e.ops.Automation(t.Name(), name, s.AutomationRights.List, ops.Cause{}).Try(ctx, r, runner.BindReaction)
		// The sample event's minion does not exist, and no rights are over it.
		ofSample := refusal.Is(err, refusal.NotFound) || refusal.Is(err, refusal.NotAllowed) && strings.Contains(r.Map().String(), reaction.SampleID)
		if err != nil && !ofSample {
			faults = append(faults, fmt.Sprintf("%s: %v", name, err))
		}
	}
	for _, name := range s.AutomationNames() {
		file, isReactor := strings.CutPrefix(name, tenant.ReactorPrefix)
		if !isReactor || file == "" {
			continue
		}
		reactions, errs := s.Reactions.Check(ctx, file)
		for _, err := range errs {
			faults = append(faults, fmt.Sprintf("%s: %v", name, err))
		}
		for _, r := range reactions {
			try(name, r)
			for _, field := range r.Ignored {
				warnings = append(warnings, fmt.Sprintf("%s: the reaction %q ignores its field %q; put all the function's arguments under args", name, r.ID, field))
			}
		}
	}
	for _, job := range s.Schedule {
		try(tenant.SchedulePrefix+job.Name, reaction.Reaction{Kind: reaction.Runner, Fun: job.Function, Args: job.Args, Kwargs: job.Kwargs})
	}
	if len(s.EventReturn) > 0 && !s.Python.Enabled() {
		faults = append(faults, `event_return needs the Python worker: set python = "sandbox" or "host"`)
	}
	return faults, warnings
}
