package top

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"strait/internal/value"
)

// An Error is a fault at a place in a top file.
type Error struct {
	Place Place
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Place, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func errorAt(at Place, format string, a ...any) *Error {
	return &Error{at, mistake{fmt.Errorf(format, a...), format}}
}

// A mistake is in what a top file says, once it is rendered.
type mistake struct {
	error
	format string
}

func (m mistake) Unwrap() error { return m.error }

var formatVerb = regexp.MustCompile(`%[.\d]*[a-z]`)

// Outline describes a mistake in a top file without quoting the file, which a template may have filled from the pillar. It
// returns "" for other errors.
func Outline(err error) string {
	if u, ok := errors.AsType[unsupported](err); ok {
		return u.Error()
	}
	m, _ := errors.AsType[mistake](err)
	return formatVerb.ReplaceAllLiteralString(strings.Replace(m.format, ": %w", " is not valid, or cannot be decided", 1), "…")
}

// An unsupported error is about something that the master cannot do, and quotes nothing of the file but a name.
type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// forMinion is what a minion is told of a failure. Most causes may quote the entries of other minions.
func forMinion(err error) string {
	const seeLog = "The master's log has the cause"
	switch fault, placed := errors.AsType[*Error](err); {
	case !placed:
		return "The state top failed. " + seeLog
	case errors.Is(fault, errors.ErrUnsupported):
		return "The state top failed at " + fault.Error()
	default:
		return fmt.Sprintf("The state top failed at %s. %s", fault.Place, seeLog)
	}
}

// FailingFile returns the file to serve in place of the top file of env, which failed with err. A minion takes an
// option without a value for an error, quotes it, and runs nothing. It would only log a file that does not render.
func FailingFile(env string, err error) []byte {
	return asFile(value.MapOf(env, value.MapOf(nobody, []any{value.MapOf(forMinion(err), "")})))
}

// FailingMatches returns the answer to _master_tops for a top that failed with err: a state that does not exist, whose
// name the minion quotes before it runs anything. envs are those that the minion can see.
func FailingMatches(envs []string, err error) *value.Map {
	matches := &value.Map{}
	if !slices.Equal(envs, []string{"base"}) {
		// The minion first syncs modules from the environments named here, and removes those that came from any other.
		// A name that is not text ends the sync before that.
		matches.Set(int64(0), []any{})
	}
	matches.Set("base", []any{forMinion(err)})
	return matches
}
