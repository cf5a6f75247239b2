package top

import "fmt"

// An Error is a fault at a place in a top file.
type Error struct {
	Place Place
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Place, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func errorAt(at Place, format string, a ...any) *Error { return &Error{at, fmt.Errorf(format, a...)} }
