package ops

import (
	"strait/internal/acl"
	"strait/internal/events"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// SendEvent raises an event of the caller's. A minion's has its proven id, as when it raises one itself.
func (i Invocation) SendEvent(tag string, data *value.Map) error {
	op := i.op
	if err := events.CheckSentTag(tag, op.who.rights.Holds(acl.Admin).All); refusal.Is(err, refusal.NotAllowed) {
		return op.forbid("%v", err)
	} else if err != nil {
		return err
	}
	if op.who.Kind == Minion {
		data = data.Copy()
		data.Set("id", op.who.Name)
	}
	return op.announcePaced(tag, data)
}

// announcePaced is announce for data that the caller has chosen, which counts towards max_event_rate.
func (op *operation) announcePaced(tag string, data *value.Map) error {
	if err := op.services.Events.Pace(op.ctx, len(wire.Marshal(data)), 1); err != nil {
		return err
	}
	return op.announce(tag, data)
}

// RunJob is [Jobs.Run] for a runner, whose caller needs the same rights as for the job alone.
func (i Invocation) RunJob(job publish.Call, finished func(Outcome)) error {
	return i.op.who.Jobs().Run(i.op.ctx, job, Observer{
		Published: func(string, []string) error { return nil },
		Finished: func(o Outcome) error {
			finished(o)
			return nil
		},
	})
}
