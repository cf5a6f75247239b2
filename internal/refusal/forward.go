package refusal

import "errors"

// ErrInvalid is for callers that have yet to move to Is(err, Invalid).
var ErrInvalid = errors.New("invalid request")

// Is makes ErrInvalid match.
func (e *Error) Is(target error) bool {
	return target == ErrInvalid && (e.Reason == Invalid || e.Reason == Suspended)
}
