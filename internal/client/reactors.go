package client

import (
	"time"

	"strait/internal/value"
)

// An Automation is a reactor file, a scheduled job or an event returner, with what it last did.
type Automation struct {
	Kind string `json:"kind"` // reactor, schedule or returner
	// Name is empty for what concerns all of a kind, such as the limit on their rate.
	Name string `json:"name"`
	// When has a reactor's globs of tags, or a schedule's times.
	When     []string  `json:"when"`
	Function string    `json:"function,omitempty"` // of a schedule
	Next     time.Time `json:"next,omitzero"`      // when a schedule starts next
	Waiting  int64     `json:"waiting,omitempty"`  // events

	Runs    int64     `json:"runs"`
	LastRun time.Time `json:"last_run,omitzero"`
	LastJID string    `json:"last_jid,omitempty"`
	// LastResult is running, succeeded, failed or unanswered; or empty if the job has expired.
	LastResult string `json:"last_result,omitempty"`

	Errors      int64     `json:"errors"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
}

// A TestEvent is an event that is not raised.
type TestEvent struct {
	Tag  string     `json:"tag"`
	Data *value.Map `json:"data,omitempty"`
}

// A TestedReaction is what an event would start, or why a file would start nothing.
type TestedReaction struct {
	File    string     `json:"file"`
	ID      string     `json:"id,omitempty"`
	Client  string     `json:"client,omitempty"` // local, runner or wheel
	Fun     string     `json:"fun,omitempty"`
	Call    *value.Map `json:"call,omitempty"` // arg and kwarg, and a local reaction's tgt and other fields
	Minions []string   `json:"minions,omitempty"`
	Error   string     `json:"error,omitempty"`
}
