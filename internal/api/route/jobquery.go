package route

import (
	"errors"
	"slices"
	"strings"
	"time"

	"strait/internal/config"
	"strait/internal/ops"
	"strait/internal/refusal"
)

// JobQuery reads the filters of a list of jobs: fun, minion, user, outcome, since, until and before.
func (r *Request) JobQuery() (ops.JobQuery, error) {
	text := func(name string) string { return strings.TrimSpace(r.Query(name)) }
	q := ops.JobQuery{Before: text("before"), Fun: text("fun"), User: text("user"), Minion: text("minion"), Ending: text("outcome")}
	if !slices.Contains([]string{"", ops.EndingFailed, ops.EndingSilent, ops.EndingWaiting, ops.EndingSucceeded, ops.EndingCancelled}, q.Ending) {
		return q, refusal.Invalidf("outcome must be failed, silent, waiting, cancelled or succeeded, not %.40q", q.Ending)
	}
	var errSince, errUntil error
	q.From, errSince = r.Moment("since")
	q.To, errUntil = r.Moment("until")
	return q, errors.Join(errSince, errUntil)
}

// Moment reads a parameter that is a time, or how long ago it was. It returns the zero time if there is none.
func (r *Request) Moment(name string) (time.Time, error) {
	text := strings.TrimSpace(r.Query(name))
	if text == "" {
		return time.Time{}, nil
	}
	// A + that was not escaped in the query has become a space.
	if at, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return at, nil
	}
	var ago config.Duration
	if ago.Set(text) != nil {
		return time.Time{}, refusal.Invalidf("%s must be a time such as 2026-01-31T09:00:00Z, or an age such as 2h or 7d, not %.40q", name, text)
	}
	return time.Now().Add(-time.Duration(ago)), nil
}
