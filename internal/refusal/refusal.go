// Package refusal is the one error type for a request that the master will not, or cannot, carry out.
//
//	err := refusal.New(refusal.OverQuota, "the tenant has max_minions, %d", limit)
//	if refusal.Is(err, refusal.OverQuota) { ... }
//
// Any other error is a failure of the master's own, whose text only the host's operator may see.
package refusal

import (
	"errors"
	"fmt"
	"time"
)

// An Error is a refusal.
type Error struct {
	Reason Reason
	// Text is safe to show to the user who asked. Minions get a fixed answer instead.
	Text string
	// Cause is the whole of what happened, for the log and the host's operator. It may name the host's files.
	Cause error
	// RetryAfter is how long a limit on a rate will last, if one is the reason.
	RetryAfter time.Duration
}

// New returns a refusal whose cause is safe to show. The format may wrap errors with %w.
func New(reason Reason, format string, a ...any) error {
	cause := fmt.Errorf(format, a...)
	return &Error{Reason: reason, Text: cause.Error(), Cause: cause}
}

// Invalidf is New for a mistake in what was asked.
func Invalidf(format string, a ...any) error { return New(Invalid, format, a...) }

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Of returns the outermost refusal in err, or nil.
func Of(err error) *Error {
	found, _ := errors.AsType[*Error](err)
	return found
}

// Is reports whether the outermost refusal in err has the reason.
func Is(err error, reason Reason) bool {
	found := Of(err)
	return found != nil && found.Reason == reason
}
