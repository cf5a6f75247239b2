package reactor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"strait/internal/events"
	"strait/internal/ops"
	"strait/internal/reaction"
	"strait/internal/runner"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

// rateBurst is how many seconds of max_reaction_rate may start at once.
const rateBurst = 5

// react handles the queued events, in order.
func (w *worker) react(ctx context.Context) (time.Duration, error) {
	for after := int64(0); ; {
		page, err := w.rows.QueuedEvents(ctx, tenant.ReactorPrefix, after)
		if err != nil {
			return 0, err
		}
		if err := w.handleAll(ctx, page); err != nil {
			return 0, err
		}
		if len(page) < store.EventPage {
			return pollEvery, nil
		}
		after, w.reactions.failingSince = page[len(page)-1].Cursor.ID, time.Time{}
	}
}

// handleAll begins each event as soon as the last job of the one before waits for the store, so that jobs share commits and
// keep their order. It begins none after a failure.
func (w *worker) handleAll(ctx context.Context, page []store.QueuedEvent) error {
	var group errgroup.Group
	var failed atomic.Bool
	for i := 0; i < len(page) && !failed.Load(); i++ {
		turn := make(chan struct{})
		letNextBegin := sync.OnceFunc(func() { close(turn) })
		group.Go(func() error {
			defer letNextBegin()
			err := w.handle(ctx, page[i], letNextBegin)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
		<-turn
	}
	return group.Wait()
}

// A plan is what is to be done about one event.
type plan struct {
	cause     ops.Cause
	reactions []reaction.Reaction
	failures  []failure
}

func (p *plan) fail(file, format string, a ...any) {
	p.failures = append(p.failures, failure{tenant.ReactorPrefix + file, p.cause, fmt.Sprintf(format, a...)})
}

// steps returns the plan as it is stored: its depth, and then its reactions.
func (p *plan) steps() []any {
	steps := []any{int64(p.cause.Depth)}
	for _, r := range p.reactions {
		steps = append(steps, r.Map())
	}
	return steps
}

func (p *plan) restore(steps []any) {
	depth, _ := steps[0].(int64)
	p.cause.Depth = int(depth)
	for _, step := range steps[1:] {
		fields, _ := step.(*value.Map)
		p.reactions = append(p.reactions, reaction.FromMap(fields))
	}
}

// handle starts an event's reactions. If that takes more than one transaction, the first stores them all, so whichever node
// goes on starts exactly the rest, even if the files have changed.
func (w *worker) handle(ctx context.Context, queued store.QueuedEvent, letNextBegin func()) error {
	at := queued.Cursor
	p := &plan{cause: ops.Cause{Text: fmt.Sprintf("event %d %.200s", at.ID, events.TagOf(queued.Change))}}
	if at.Step > 0 && queued.Err == nil {
		p.restore(queued.Steps)
	} else if err := w.decide(ctx, queued, p); err != nil {
		return err
	}
	if len(p.reactions) == 0 {
		return w.commit(ctx, func(tx *store.Tx) error { return tx.FinishEvent(at) }, p.failures...)
	}
	if at.Step == 0 && (len(p.reactions) > 1 || len(p.failures) > 0) {
		err := w.commit(ctx, func(tx *store.Tx) error { return tx.PutSteps(at, p.steps()) }, p.failures...)
		if err != nil {
			return err
		}
		at.Step++
	}
	for rest := p.reactions[max(at.Step-1, 0):]; len(rest) > 0; rest = rest[1:] {
		if err := w.waitForRate(ctx); err != nil {
			return err
		}
		step, advance := ctx, func(tx *store.Tx) error { return tx.FinishStep(at) }
		if len(rest) == 1 {
			step, advance = store.WhenInLine(ctx, letNextBegin), func(tx *store.Tx) error { return tx.FinishEvent(at) }
		}
		if err := w.start(step, rest[0], p.cause, advance); err != nil {
			return err
		}
		at.Step++
	}
	return nil
}

// decide fills in the plan for an event. It returns only errors that may pass.
func (w *worker) decide(ctx context.Context, queued store.QueuedEvent, p *plan) error {
	active, err := w.tenant.Activate(ctx)
	if err != nil {
		return err
	}
	h := active.Handle()
	event, err := h.Events.Open(ctx, queued.Change)
	if queued.Err != nil || errors.Is(err, store.ErrNotFound) {
		p.fail("", "the event is dropped: its job has expired, or its row cannot be read")
		return nil
	} else if err != nil || event.Data == nil || isOwn(event) {
		return err
	}
	depth, err := h.Events.Depth(ctx, event)
	if err != nil {
		return err
	}
	files := h.Config.Reactor.Files(event.Tag)
	if len(files) == 0 {
		p.fail("", "the event is dropped: no reactor on this node matches it any more")
	}
	if limit := h.Config.MaxReactionDepth; depth >= limit {
		for _, file := range files {
			p.fail(file, "not run: %d reactions in a row have led to this event, and max_reaction_depth is %d", depth, limit)
		}
		return nil
	}
	p.cause.Depth = depth + 1
	var failed []reaction.Failure
	p.reactions, failed = h.Setup.Reactions.Render(ctx, reaction.Event{
		Tag: event.Tag, Data: event.Data, Minion: event.Minion,
		Answer: func(file string) reaction.Answer {
			return runner.ReactorCallbacks(*w.caller(tenant.ReactorPrefix+file, p.cause))
		},
	})
	for _, f := range failed {
		if errors.Is(f.Err, reaction.ErrUnavailable) {
			return f.Err
		}
		p.fail(f.File, "%v", f.Err)
	}
	return ctx.Err()
}

// isOwn reports whether an event tells of a runner or a function of the wheel that a reaction has called. Salt's reactor
// passes over those.
func isOwn(event events.Event) bool {
	ofCall := strings.HasPrefix(event.Tag, ops.Runner.Tag("")) || strings.HasPrefix(event.Tag, ops.Wheel.Tag(""))
	return ofCall && event.Minion == "" && strings.HasPrefix(event.Data.Text("user"), tenant.ReactorPrefix)
}

// start starts a reaction, or records why it cannot. Either way, advance runs in the same transaction.
func (w *worker) start(ctx context.Context, r reaction.Reaction, cause ops.Cause, advance func(*store.Tx) error) error {
	name := tenant.ReactorPrefix + r.File
	fail := func(text string) failure {
		return failure{name, cause, fmt.Sprintf("the reaction %.100q: %s", r.ID, text)}
	}
	caller := w.caller(name, cause).Alongside(func(tx *store.Tx) error {
		if err := advance(tx); err != nil {
			return err
		}
		return recordRun(tx, name)
	})
	leftOut, err := call(ctx, caller, r)
	switch {
	case err != nil && w.reactions.mayPass(ctx, err):
		return err
	case err != nil:
		return w.commit(ctx, advance, fail(w.explain(name, err)))
	}
	w.count(name, "started")
	if len(leftOut) > 0 {
		return w.commit(ctx, nil, fail(describeLeftOut(leftOut)))
	}
	return nil
}

// call stores a reaction's job, and returns the minions that its target asks for and that it is not sent to.
func call(ctx context.Context, caller *ops.Caller, r reaction.Reaction) (leftOut []ops.Outcome, err error) {
	if r.Kind != reaction.Local {
		_, err = runner.Start(ctx, caller, runner.RequestOf(r))
		return nil, err
	}
	job, err := r.Call()
	if err != nil {
		return nil, err
	}
	published := false
	err = caller.Jobs().Run(ctx, job, ops.Observer{
		Published: func(string, []string) error {
			published = true
			return nil
		},
		Finished: func(o ops.Outcome) error {
			leftOut = append(leftOut, o)
			return nil
		},
	})
	if err == nil && !published {
		err = reaction.NoMinions(job)
	}
	return leftOut, err
}

func describeLeftOut(outcomes []ops.Outcome) string {
	first := outcomes[0]
	return fmt.Sprintf("its job has left out %d of its minions, such as %s: %s", len(outcomes), first.Minion, first.Reason)
}

// waitForRate holds a reaction back while the tenant is above max_reaction_rate.
func (w *worker) waitForRate(ctx context.Context) error {
	limit := w.tenant.Config().MaxReactionRate
	if w.rate == nil || w.rate.Limit() != rate.Limit(limit) {
		w.rate = rate.NewLimiter(rate.Limit(limit), rateBurst*limit)
	}
	if w.rate.Allow() {
		return nil
	}
	w.count(tenant.ReactorPrefix, "delayed")
	w.notice(ctx, w.reactions, fmt.Errorf("events ask for more than max_reaction_rate, %d a second; they wait in the queue", limit))
	return w.rate.Wait(ctx)
}
