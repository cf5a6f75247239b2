package py

import (
	"errors"
	"fmt"
)

// Unsupported returns an error about something that Python and Salt can do, and we cannot. It is an [errors.ErrUnsupported].
func Unsupported(format string, a ...any) error { return unsupportedError(fmt.Sprintf(format, a...)) }

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }
