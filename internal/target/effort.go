package target

import (
	"errors"
	"time"
)

// A minion chooses its grains, and Salt's rules can visit nested data many times over, so a match has limits.
const (
	maxSteps      = 5_000_000
	bytesPerStep  = 64 // that are read, or pairs of them that a pattern may compare
	maxRegexpTime = time.Second
)

var errTooMuchData = errors.New("the grains or pillar are too large or too deep for this target, or its regular expressions too slow")

// An effort is what all the terms of a target have spent on one minion.
type effort struct {
	steps    int64
	deadline time.Time // zero before the first regular expression
}

// spend charges for a step that reads so many bytes, or refuses it. A refused step costs nothing, so other terms can
// still run.
func (e *effort) spend(bytes int64) error {
	steps := e.steps + 1 + bytes/bytesPerStep
	if steps > maxSteps {
		return errTooMuchData
	}
	e.steps = steps
	return nil
}

// charge counts bytes that have been read already, and so cannot be refused.
func (e *effort) charge(bytes int) { e.steps += int64(bytes) / bytesPerStep }

// inTime must agree to each search by a regular expression.
func (e *effort) inTime() error {
	if now := time.Now(); e.deadline.IsZero() {
		e.deadline = now.Add(maxRegexpTime)
	} else if now.After(e.deadline) {
		return errTooMuchData
	}
	return nil
}
