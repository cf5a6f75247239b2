package jobs

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

const (
	maxSteps = 100_000
	// maxStepText bounds each text of a step, in bytes, and maxStepJobs the jobs that it links to. The call's result has all.
	maxStepText = 4 << 10
	maxStepJobs = 1000
)

// A StepState is how far a step has come.
type StepState string

// The states. A step is interrupted if its call was stopped or lost while it ran.
const (
	StepRunning     StepState = "running"
	StepSucceeded   StepState = "succeeded"
	StepFailed      StepState = "failed"
	StepWouldChange StepState = "would_change" // under test=True
	StepInterrupted StepState = "interrupted"
)

// A Step is one state of an orchestration, or a job that a runner has started outside any state.
type Step struct {
	ID, Fun, Name string // as in "deploy: salt.state: name=web"
	State         StepState
	Comment       string
	Changed       bool
	Started       time.Time
	Duration      time.Duration
	JIDs          []string // of the jobs that it started
}

// Fields returns the step as it is stored and as the API shows it.
func (s Step) Fields() *value.Map {
	clip := func(text string) string { return string([]rune(text[:min(len(text), maxStepText)])) }
	return value.MapOf("id", clip(s.ID), "fun", clip(s.Fun), "name", clip(s.Name), "state", string(s.State), "comment", clip(s.Comment),
		"changed", s.Changed, "started", s.Started.UTC().Format(time.RFC3339Nano), "duration", s.Duration.Seconds(), "jids", value.List(s.JIDs))
}

// steps are those of one call.
type steps struct {
	mu      sync.Mutex
	count   int
	running map[int]*Step // by ordinal
}

// BeginStep stores a step that is running, and returns its ordinal. It fails if the call has been stopped.
func (c *Call) BeginStep(ctx context.Context, step Step) (int, error) {
	if err := c.Check(ctx); err != nil {
		return 0, err
	}
	s := &c.steps
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count >= maxSteps {
		return 0, refusal.New(refusal.TooLarge, "a runner may have at most %d steps and jobs", maxSteps)
	}
	if s.running == nil {
		s.running = map[int]*Step{}
	}
	s.count++
	step.State, step.Started = StepRunning, time.Now()
	s.running[s.count] = &step
	return s.count, c.putStep(ctx, s.count, step)
}

// LinkJob notes that a running step has started a job.
func (c *Call) LinkJob(ctx context.Context, ordinal int, jid string) error {
	return c.changeStep(context.WithoutCancel(ctx), ordinal, func(step *Step) { // the job runs, even if the call was just stopped
		if len(step.JIDs) < maxStepJobs && !slices.Contains(step.JIDs, jid) {
			step.JIDs = append(step.JIDs, jid)
		}
	})
}

// EndStep stores the State, Comment and Changed with which a running step has finished, and returns the whole step.
func (c *Call) EndStep(ctx context.Context, ordinal int, end Step) (ended Step, err error) {
	err = c.changeStep(ctx, ordinal, func(step *Step) {
		step.State, step.Comment, step.Changed, step.Duration = end.State, end.Comment, end.Changed, time.Since(step.Started)
		delete(c.steps.running, ordinal)
		ended = *step
	})
	return ended, err
}

func (c *Call) changeStep(ctx context.Context, ordinal int, change func(*Step)) error {
	c.steps.mu.Lock()
	defer c.steps.mu.Unlock()
	step := c.steps.running[ordinal]
	if step == nil {
		return refusal.Invalidf("step %d is not running", ordinal)
	}
	change(step)
	return c.putStep(ctx, ordinal, *step)
}

func (c *Call) putStep(ctx context.Context, ordinal int, step Step) error {
	return c.service.store.Update(ctx, func(tx *store.Tx) error { return tx.PutStep(c.Serial, ordinal, step.Fields()) })
}

// Steps yields the Fields of a call's steps, in the order in which they began.
func (s *Service) Steps(ctx context.Context, serial int64) iter.Seq2[*value.Map, error] {
	return func(yield func(*value.Map, error) bool) {
		state, err := s.store.JobState(ctx, serial, MasterID)
		if err != nil {
			yield(nil, err)
			return
		}
		for step, err := range s.store.Steps(ctx, serial) {
			if state != store.Sent && step.Text("state") == string(StepRunning) {
				step.Set("state", string(StepInterrupted))
			}
			if !yield(step, err) {
				return
			}
		}
	}
}
