package fleet

import (
	"context"
	"iter"
	"slices"

	"strait/internal/fleet/challenge"
	"strait/internal/fleet/roster"
	"strait/internal/store"
	"strait/internal/value"
)

// ChallengeTag and a jid make the tag of an event that answers a challenge. Listeners to events never get one.
const ChallengeTag = "strait/challenge/"

// ForwardAnswer passes a minion's answer to a challenge on to the other nodes, one of which may have the subscription.
func (f *Fleet) ForwardAnswer(ctx context.Context, m *roster.Member, jid string) error {
	return f.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error {
		tx.Announce(m.ID, ChallengeTag+jid, &value.Map{})
		return nil
	})
}

// absentAt yields the minions of an origin's connection, and then those that were last seen at its address and have no
// stream on this node.
func (f *State) absentAt(at challenge.Origin) iter.Seq[*roster.Member] {
	return func(yield func(*roster.Member) bool) {
		if at.Connection != nil {
			for _, m := range at.Connection.Minions() {
				if len(m.ID) == at.NameLength && m.Accepted() && !yield(m) {
					return
				}
			}
		}
		for m := range f.Roster.SeenAt(at.Source) {
			if len(m.ID) == at.NameLength && len(f.Sessions.StreamsOf(m.ID)) == 0 && !yield(m) {
				return
			}
		}
	}
}

// AnyConnecting reports whether one of some sorted ids has no stream, and a subscription that may be about to be proven.
func (f *State) AnyConnecting(ids []string) bool {
	for _, m := range f.Challenges.Unproven() {
		if _, found := slices.BinarySearch(ids, m.ID); found && len(f.Sessions.StreamsOf(m.ID)) == 0 {
			return true
		}
	}
	return false
}
