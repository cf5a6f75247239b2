package gateway

import (
	"context"
	"errors"

	"strait/internal/fleet"
	"strait/internal/refusal"
	"strait/internal/tree"
)

// Salt's protocol has no answer that means failure, and silence keeps a minion waiting for three minutes. So a notice
// is sent in place of the request's nonce, and has a nonce's length. Every release then raises the error that it also
// raises for a lost master, with no new sign-in, and recent ones quote the notice.
const (
	filesFailedNotice = "(files failed; see master's log)"
	undecidedNotice   = "(target failed: see master log.)"
)

// failureNotice returns the notice for a request that failed with err, or "" if the minion should wait and ask again.
func (r *request) failureNotice(ctx context.Context, err error) string {
	switch {
	case r.load.Text("nonce") == "" || ctx.Err() != nil || refusal.Is(err, refusal.Busy) || tree.IsTemporary(err):
		return ""
	case r.reachedFiles:
		return filesFailedNotice
	case errors.Is(err, fleet.ErrIncomplete):
		return undecidedNotice
	}
	return ""
}
