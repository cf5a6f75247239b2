package runner

import (
	"context"
	"fmt"
	"strings"
	"time"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxAnswer bounds what Python is given at once, in bytes.
const maxAnswer = 256 << 20

// packAnswer loads the parts of an answer that are deferred.
func packAnswer(answer any) (any, error) {
	packed, err := wire.MarshalLimited(answer, maxAnswer)
	if err != nil {
		return nil, refusal.New(refusal.TooLarge, "the answer cannot be given to Python: %w", err)
	}
	return packed, nil
}

// runJob opens a stream of {jid, minions}, when the job is published, and of each minion's outcome.
func (s *session) runJob(ctx context.Context, fields *value.Map, step int) (any, error) {
	job, err := publish.Parse(fields)
	if err != nil {
		return nil, err
	}
	work, err := s.beginWork(ctx, step, value.Str(job.Fun), value.Str(job.Target))
	if err != nil {
		return nil, err
	}
	return s.streams.open(ctx, func(reading context.Context, send func(*value.Map) error) error {
		jid, succeeded := "", true
		err := s.script.RunJob(reading, job, ops.Observer{
			Published: func(published string, minions []string) error {
				if jid = published; work.link(ctx, jid) != nil {
					return refusal.New(refusal.Unavailable, "the job %s has started, but its step could not be stored", jid)
				}
				return send(value.MapOf("jid", jid, "minions", minions))
			},
			Finished: func(o ops.Outcome) error {
				succeeded = succeeded && o.Result != nil && jobs.Retcode(o.Result) == 0
				return send(describeOutcome(o))
			},
		})
		if err != nil && job.Batch != "" && jid != "" { // a batch does not end by itself with whatever watches it
			_ = s.script.AbandonBatch(context.WithoutCancel(ctx), jid) // it may have ended, as it does when its starter loses its rights
		}
		if reading.Err() != nil && ctx.Err() == nil { // Python has read all that it wants
			err = nil
		}
		work.end(ctx, succeeded && jid != "", err)
		return err
	})
}

func describeOutcome(o ops.Outcome) *value.Map {
	described := value.MapOf("id", o.Minion, "state", string(o.State), "jid", o.JID, "result", nil)
	switch {
	case o.Result != nil:
		described.Set("result", o.Result)
	case o.Reason != "":
		described.Set("excuse", client.NotSent(o.Reason))
	default:
		described.Set("excuse", client.NoReturn(o.JID, o.State))
	}
	return described
}

func (s *session) jobReturns(ctx context.Context, jid string) (any, error) {
	outcomes, size := []any{}, 0
	err := s.script.Returns(ctx, jid, func(o ops.Outcome) error {
		packed := wire.Packed(wire.Marshal(describeOutcome(o)))
		if size += len(packed); size > maxAnswer {
			return refusal.New(refusal.TooLarge, "the returns of the job %s are larger than %d MiB", jid, maxAnswer>>20)
		}
		outcomes = append(outcomes, packed)
		return nil
	})
	return outcomes, err
}

// callFunction calls a runner or a function of the wheel. One that it waits for ends with this session's runner.
func (s *session) callFunction(ctx context.Context, args *value.Map) (any, error) {
	r := Request{Table: ops.Table(args.Text("table")), Name: args.Text("fun"), Args: args.List("args"), Kwargs: args.Map("kwargs"), nested: s.nested}
	if tables[r.Table] == nil {
		return nil, refusal.Invalidf("there is no table of functions %.40q", r.Table)
	}
	work, err := s.beginWork(ctx, int(args.Int("step")), fmt.Sprintf("%s.%s", r.Table, r.Name), "")
	if err != nil {
		return nil, err
	}
	if !value.Truth(args.Get("wait")) {
		jid, err := Start(ctx, s.script.Caller, r)
		if err == nil {
			err = work.link(ctx, jid)
		}
		work.end(ctx, true, err)
		return value.MapOf("jid", jid), err
	}
	r.dependent = true
	r.Progress = func(progress *value.Map) error {
		if progress.Has("jid") {
			return work.link(ctx, progress.Text("jid"))
		}
		s.follower.tell(progress)
		return nil
	}
	report, err := Call(ctx, s.script.Caller, r, new(wire.Holder))
	work.end(ctx, report.Get("success") == true, err)
	if err != nil { // its text must not pass for the function's return
		return nil, err
	}
	return packAnswer(report)
}

// listen opens a stream of {tag, data}. Its first item is empty, and says that it has begun.
func (s *session) listen(ctx context.Context) (any, error) {
	return s.streams.open(ctx, func(ctx context.Context, send func(*value.Map) error) error {
		listening := false
		return s.script.FollowEvents(ctx, "", func(event ops.Event) error {
			switch {
			case event.Data != nil:
				return send(value.MapOf("tag", event.Tag, "data", event.Data))
			case listening: // a heartbeat
				return nil
			}
			listening = true
			return send(&value.Map{})
		})
	})
}

// fire raises an event. As salt-run does, it also shows those that the runner raises about its progress.
func (s *session) fire(ctx context.Context, tag string, data *value.Map) error {
	if err := s.script.Fire(ctx, tag, data); err != nil || s.job == nil {
		return err
	}
	if suffix, own := strings.CutPrefix(tag, ops.Runner.Tag(jobs.JID(s.job.Serial))+"/"); own && suffix != "args" {
		event := data.Copy()
		event.Set("_stamp", jobs.Stamp(time.Now()))
		s.follower.tell(value.MapOf("suffix", suffix, "event", event))
	}
	return nil
}

// beginStep returns 0 if the runner is not stored, and so has no steps.
func (s *session) beginStep(ctx context.Context, step jobs.Step) (ordinal int, err error) {
	if s.job == nil {
		return 0, nil
	}
	return s.job.BeginStep(ctx, step)
}

// endState ends the step of one state. Its result is true, false or, under test=True, nil.
func (s *session) endState(ctx context.Context, args *value.Map) error {
	if s.job == nil {
		return nil
	}
	end := jobs.Step{State: jobs.StepFailed, Comment: args.Text("comment"), Changed: field.IsTrue(args.Get("changed"))}
	if result := args.Get("result"); result == nil {
		end.State = jobs.StepWouldChange
	} else if value.Truth(result) {
		end.State = jobs.StepSucceeded
	}
	step, err := s.job.EndStep(ctx, int(args.Int("step")), end)
	if err == nil {
		s.follower.tell(value.MapOf("step", step.Fields()))
	}
	return err
}

// A work is a job or a function that Python has asked for. It belongs to the state that is running, or is a step by itself.
type work struct {
	job     *jobs.Call // nil if there are no steps
	ordinal int
	isStep  bool
}

// beginWork fails if the runner has been stopped, so that nothing starts after that.
func (s *session) beginWork(ctx context.Context, step int, fun, name string) (work, error) {
	if s.job != nil && step != 0 {
		return work{job: s.job, ordinal: step}, s.job.Check(ctx)
	}
	ordinal, err := s.beginStep(ctx, jobs.Step{Fun: fun, Name: name})
	return work{s.job, ordinal, true}, err
}

func (w work) link(ctx context.Context, jid string) error {
	if w.job == nil {
		return nil
	}
	return w.job.LinkJob(ctx, w.ordinal, jid)
}

func (w work) end(ctx context.Context, succeeded bool, err error) {
	if w.job == nil || !w.isStep || err != nil && refusal.Of(err) == nil {
		return
	}
	end := jobs.Step{State: jobs.StepFailed}
	if refused := refusal.Of(err); refused != nil {
		end.Comment = refused.Text
	} else if succeeded {
		end.State = jobs.StepSucceeded
	}
	_, _ = w.job.EndStep(context.WithoutCancel(ctx), w.ordinal, end) // a step that does not end is shown as interrupted
}
