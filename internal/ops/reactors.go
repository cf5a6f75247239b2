package ops

import (
	"context"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/events"
	"strait/internal/jobs"
	"strait/internal/reaction"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

// Reactors are the operations on reactors, the schedule and event returners. They need @admin, since their errors and
// arguments may quote any event or file.
type Reactors struct{ caller *Caller }

// Reactors returns the operations on reactors, the schedule and event returners.
func (c *Caller) Reactors() Reactors { return Reactors{c} }

// List returns all that is configured, in that order.
func (r Reactors) List(ctx context.Context) ([]client.Automation, error) {
	op, err := r.caller.beginIdle(ctx, holds(acl.Admin, ""))
	if err != nil {
		return nil, err
	}
	records, err := op.rows().Automations(ctx)
	if err != nil {
		return nil, err
	}
	backlogs, err := op.rows().Backlogs(ctx)
	if err != nil {
		return nil, err
	}
	list := []client.Automation{}
	for _, name := range op.tenant.Config().AutomationNames() {
		a := describeAutomation(op.tenant, name, records[name])
		if i := slices.IndexFunc(backlogs, func(b store.Backlog) bool { return b.Reader == name }); i >= 0 {
			a.Waiting = backlogs[i].Events
		}
		if serial := records[name].Serial; serial != 0 {
			counts, err := op.rows().CountTargets(ctx, serial)
			if err != nil {
				return nil, err
			}
			a.LastJID, a.LastResult = jobs.JID(serial), resultOf(counts)
		}
		if a.Name != "" || a.Errors > 0 || a.Waiting > 0 {
			list = append(list, a)
		}
	}
	return list, nil
}

func describeAutomation(t *tenant.Tenant, name string, record store.Automation) client.Automation {
	a := client.Automation{
		When: []string{}, Runs: record.Runs, LastRun: record.Ran, Errors: record.Failures, LastErrorAt: record.Failed, LastError: record.Failure,
	}
	a.Kind, a.Name, _ = strings.Cut(name, ":")
	for _, rule := range t.Config().Reactor {
		if name == tenant.ReactorPrefix+a.Name && slices.Contains(rule.Files, a.Name) {
			a.When = append(a.When, rule.Tag)
		}
	}
	for _, job := range t.Config().Schedule {
		if name != tenant.SchedulePrefix+job.Name {
			continue
		}
		a.When, a.Function = []string{job.Timing}, job.Function
		if !job.Enabled {
			a.When = []string{"disabled"}
		} else if !record.Due.IsZero() {
			a.Next = job.StartTime(t.Name(), record.Due)
		}
	}
	return a
}

func resultOf(counts []store.TargetCount) string {
	has := func(test func(store.Target) bool) bool {
		return slices.ContainsFunc(counts, func(c store.TargetCount) bool { return c.Count > 0 && test(c.Target) })
	}
	switch {
	case has(func(t store.Target) bool { return t.Failed }):
		return "failed"
	case has(func(t store.Target) bool { return t.State == store.Sent || t.State == store.Waiting }):
		return "running"
	case has(func(t store.Target) bool { return t.State != store.Returned }):
		return "unanswered"
	case has(func(store.Target) bool { return true }):
		return "succeeded"
	}
	return ""
}

// A Binder returns the function that a runner or wheel reaction calls and its arguments by name, or why it has none.
type Binder func(caller *Caller, r reaction.Reaction) (Function, *value.Map, error)

// Test returns what an event would start, and starts nothing. Python in a reactor file runs, and cannot call the master.
func (r Reactors) Test(ctx context.Context, event client.TestEvent, bind Binder) ([]client.TestedReaction, error) {
	op, err := r.caller.begin(ctx, holds(acl.Admin, ""))
	if err != nil {
		return nil, err
	}
	if event.Tag == "" {
		return nil, refusal.Invalidf("an event needs a tag")
	}
	data := events.Stamp(event.Data.Copy())
	reactions, failures := op.services.Setup.Reactions.Render(ctx, reaction.Event{Tag: event.Tag, Data: data, Minion: data.Text("id")})
	tested := []client.TestedReaction{}
	for _, f := range failures {
		tested = append(tested, client.TestedReaction{File: f.File, Error: f.Err.Error()})
	}
	for _, one := range reactions {
		t := client.TestedReaction{File: one.File, ID: one.ID, Client: string(one.Kind), Fun: one.Fun, Call: one.Job.Copy()}
		t.Call.Update(value.MapOf("arg", append([]any{}, one.Args...), "kwarg", one.Kwargs.Copy()))
		automation := op.Automation(op.who.about, tenant.ReactorPrefix+one.File, op.services.Config.AutomationRights.List, Cause{})
		if t.Minions, err = automation.Try(ctx, one, bind); err != nil {
			t.Error = op.Explain(op.who, op.who.Route, err).Text
		}
		tested = append(tested, t)
	}
	return tested, ctx.Err()
}

// Try returns the minions that a reaction of this caller's would run on, or why it would not start. It audits nothing.
func (c *Caller) Try(ctx context.Context, r reaction.Reaction, bind Binder) ([]string, error) {
	op, err := c.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	notAllowed := refusal.New(refusal.NotAllowed, "automation_rights do not allow this call of %.100s", r.Fun)
	if r.Kind != reaction.Local {
		f, given, err := bind(c, r)
		if err == nil && !f.allows(op.who.Principal, given) {
			err = notAllowed
		}
		return nil, err
	}
	job, err := r.Call()
	if err != nil {
		return nil, err
	}
	calls, err := job.Functions()
	if err != nil {
		return nil, err
	}
	minions, _, err := op.resolveAll(job.Selector)
	if err != nil {
		return nil, err
	}
	if what, err := (&run{op: op, job: job, calls: calls}).beyondRights(minions); err != nil {
		return minions, err
	} else if what != "" {
		return minions, notAllowed
	}
	if len(minions) == 0 {
		return nil, reaction.NoMinions(job)
	}
	return minions, nil
}
