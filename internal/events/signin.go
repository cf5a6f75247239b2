package events

import (
	"context"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

const (
	signInTag = "salt/auth"
	// A node stores this many sign-ins a second of a tenant's keys that are not accepted. Their minions try again.
	strangerRate, strangerBurst = 100, 10_000
)

var signInActs = map[refusal.Reason]string{
	refusal.KeyPending: "pend", refusal.KeyRejected: "reject", refusal.KeyDenied: "denied", refusal.TenantFull: "full",
}

// AnnounceSignIn raises salt/auth. Unless a reactor or a returner wants it, it is not stored, and only this node hears it.
func (s *Service) AnnounceSignIn(ctx context.Context, request *auth.SignIn, refused error) error {
	queued, act := s.Rows.HasReaders(signInTag), "accept"
	if r := refusal.Of(refused); r != nil {
		act = signInActs[r.Reason]
	}
	if act == "" || !queued && !s.Bus.Listening() {
		return nil
	}
	data := Stamp(value.MapOf("result", act == "accept" || act == "pend", "act", act, "id", request.ID, "pub", auth.PublicText(request.PublicKey)))
	if queued && act != "accept" && !s.Bus.strangers.Allow() {
		queued = false
		s.Log.Refused(attempts.Attempt{Minion: request.ID}, refusal.New(refusal.OverQuota,
			"more than %d sign-ins a second are of keys that are not accepted, so no reactor or returner gets this one", strangerRate))
	}
	if !queued {
		s.Deliver(store.Change{Kind: store.Event, Minion: request.ID, Tag: signInTag, Data: data})
		return nil
	}
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
		tx.Announce(request.ID, signInTag, data)
		return nil
	})
}
