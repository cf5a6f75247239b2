// Package notimplemented marks an error as a feature that Strait lacks, as opposed to a mistake in the user's files.
//
// [errors.ErrUnsupported] counts too. It says more: that a state top which meets it may be left to the minion.
package notimplemented

import (
	"errors"
	"fmt"
)

type marked struct{ error }

// Errorf returns an error for which [Is] reports true.
func Errorf(format string, a ...any) error { return marked{fmt.Errorf(format, a...)} }

// Is reports whether err is, or wraps, an error about a feature that Strait lacks.
func Is(err error) bool {
	_, ok := errors.AsType[marked](err)
	return ok || errors.Is(err, errors.ErrUnsupported)
}
