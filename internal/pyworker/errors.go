package pyworker

import (
	"errors"
	"fmt"
)

// ErrOff is the error of every call for a tenant that may not run Python.
var ErrOff = errors.New(`this needs Salt's Python, which the host can allow with python = "sandbox" or "host"`)

// ErrFailed is wrapped by the error for a worker that cannot start, ends, passes a limit or breaks the protocol.
var ErrFailed = errors.New("the Python worker failed")

func failedf(format string, a ...any) error {
	return fmt.Errorf("%w: %w", ErrFailed, fmt.Errorf(format, a...))
}

// An Error is an exception that ended a call. All of it is the tenant's text, and may quote its files.
type Error struct {
	Type      string // empty if the message says all
	Message   string
	File      string // the innermost of the tenant's files, if one was running
	Line      int
	Traceback string
	Certain   bool // any call would meet it, as with a syntax error

	serial int64 // of the failed callback that caused it
	cause  error // that callback's
}

// Error leaves out the traceback.
func (e *Error) Error() string {
	text := e.Message
	if e.Type != "" {
		text = e.Type + ": " + text
	}
	switch {
	case e.File == "":
		return text
	case e.Line == 0:
		return e.File + ": " + text
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, text)
}

// Unwrap returns the error of [Call.Answer] that caused the exception, if one did.
func (e *Error) Unwrap() error { return e.cause }
