package runner

import (
	"errors"
	"math"
	"time"

	"strait/internal/field"
	"strait/internal/highstate"
	"strait/internal/publish"
	"strait/internal/value"
)

// These runners are Strait's own. They read what the master has stored, and ask no minion.
func highstateRunners() map[string]function {
	const target = "tgt=* tgt_type=glob"
	return map[string]function{
		"highstate.counts":  {target, "Count minions by their last highstate: failed, would_change, changed, clean or never_run.", highstateCounts},
		"highstate.last":    {target + " verdict=", "Show each minion's last highstate, with its first failure.", highstateLast},
		"highstate.failing": {target + " limit=10", "Show the states that fail on the most minions, with their messages.", highstateFailing},
	}
}

func highstateCounts(c call) (any, error) {
	matched, err := c.Highstates(publish.ParseSelector(c.args))
	if err != nil {
		return nil, err
	}
	counts, err := matched.Count()
	shown := &value.Map{}
	for _, verdict := range highstate.Verdicts {
		shown.Set(string(verdict), int64(counts[verdict]))
	}
	return shown, err
}

func highstateLast(c call) (any, error) {
	verdicts, err := highstate.Pick(field.Words(c.args.Get("verdict"))...)
	if err != nil {
		return nil, err
	}
	matched, err := c.Highstates(publish.ParseSelector(c.args))
	if err != nil {
		return nil, err
	}
	shown := &value.Map{}
	for run, err := range matched.All(verdicts) {
		if err != nil {
			return nil, err
		}
		shown.Set(run.Minion, describeRun(run))
	}
	return shown, nil
}

func describeRun(run highstate.Run) *value.Map {
	shown := value.MapOf("verdict", string(run.Verdict))
	if run.Verdict == highstate.NeverRun {
		return shown
	}
	shown.Update(value.MapOf("time", run.At.Format(time.RFC3339), "jid", run.JID, "dry_run", run.DryRun,
		"states", int64(run.States), "changed", int64(run.Changed), "failed", int64(run.Failed)))
	if len(run.Failures) > 0 {
		first := describeState(run.Failures[0].State)
		first.Set("message", run.Failures[0].Message)
		shown.Set("first_failure", first)
	}
	return shown
}

// describeState is empty for the failure of a whole highstate.
func describeState(s highstate.State) *value.Map {
	if s == (highstate.State{}) {
		return &value.Map{}
	}
	return value.MapOf("sls", s.SLS, "state", s.ID, "function", s.Function)
}

func highstateFailing(c call) (any, error) {
	limit, errLimit := field.Number(c.args, "limit", math.MaxInt32)
	matched, errTarget := c.Highstates(publish.ParseSelector(c.args))
	if err := errors.Join(errLimit, errTarget); err != nil {
		return nil, err
	}
	report, err := matched.Failing(int(limit))
	states := []any{}
	for _, state := range report.States {
		messages := []any{}
		for _, m := range state.Messages {
			messages = append(messages, value.MapOf("message", m.Text, "minions", int64(m.Minions), "some", value.List(m.Some)))
		}
		shown := describeState(state.State)
		shown.Update(value.MapOf("minions", int64(state.Minions), "messages", messages, "other_messages", int64(state.OtherMessages)))
		states = append(states, shown)
	}
	return value.MapOf("states", states, "total", int64(report.Total), "partial", report.Partial), err
}
