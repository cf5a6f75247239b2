package master

import (
	"context"
	"errors"
	"fmt"
	"time"

	"strait/auth"
	"strait/internal/master/roster"
	"strait/internal/policy"
	"strait/internal/pyre"
	"strait/internal/redact"
	"strait/internal/store"
)

// The refusals of a sign-in that the minion is told. Each wraps what it is told.
var (
	errPending  = refuse(keyPending, "%w", auth.Pending)
	errRejected = refuse(keyRejected, "%w", auth.Rejected)
	errDenied   = refuse(keyDenied, "%w", auth.Rejected)
)

// enrol finds the state of the key in a sign-in, giving it one if it is new, and returns the member if it is accepted.
func (t *live) enrol(ctx context.Context, c *conn, request *auth.SignIn, attempt Attempt) (*roster.Member, error) {
	if err := auth.CheckID(request.ID); err != nil {
		return nil, refuse(badID, "%w: %w", err, auth.Rejected)
	}
	if redact.Text(request.ID) != request.ID {
		return nil, refuse(badID, "the id holds a join token or a signed grain: %w", auth.Rejected)
	}
	key := auth.PublicText(request.PublicKey)
	m := t.roster.Lookup(request.ID)
	if m == nil || m.State == store.Pending && m.PublicKey == key {
		if err := t.admit(ctx, c, request, m != nil, attempt); err != nil {
			return nil, err
		}
		m = t.roster.Lookup(request.ID)
	}
	switch {
	case m == nil:
		return nil, errors.New("the key was stored, but this node has yet to hear of it")
	case m.State == store.Rejected:
		return nil, errRejected
	case m.PublicKey != key:
		return nil, t.deny(ctx, request.ID, key)
	case m.State == store.Pending:
		return nil, errPending
	}
	return m, nil
}

// deny keeps a key that was offered for an id that has another, for the operator to see.
func (t *live) deny(ctx context.Context, id, key string) error {
	known, err := t.rows.DeniedKey(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && known.PublicKey != key {
		err = t.rows.Update(ctx, func(tx *store.Tx) error { return tx.PutDeniedKey(id, key) })
	}
	if err != nil {
		return err
	}
	return errDenied
}

// A verdict is the state that a new key gets, and on whose word.
type verdict struct {
	state store.KeyState
	by    string
}

// admit stores a key that is new, or moves one that is pending if something now speaks for it or against it.
func (t *live) admit(ctx context.Context, c *conn, request *auth.SignIn, pending bool, attempt Attempt) error {
	v, err := t.judge(c, request, attempt)
	if err != nil {
		return err
	}
	token, err := t.presentedToken(ctx, request)
	if token != nil && v.state == store.Pending { // the token alone would accept the key
		err = t.checkOpenToken(ctx, token, request.ID)
	}
	if _, refused := errors.AsType[*refusal](err); refused {
		token = nil
		t.server.report(t.Tenant, attempt, err)
	} else if err != nil {
		return err
	}
	if v.state == store.Rejected {
		token = nil
	}
	if pending && v.state == store.Pending && token == nil {
		return nil
	}
	accepting, queue := v.state == store.Accepted || token != nil, &t.enrolling.others
	if accepting {
		queue = &t.enrolling.accepted
	}
	ahead := queue.Add(1) - 1
	defer queue.Add(-1)
	if err := t.checkRoom(accepting, int(ahead)); err != nil {
		return err
	}
	return t.rows.Update(ctx, func(tx *store.Tx) error { return storeKey(tx, request, v, token, attempt) })
}

// checkRoom counts the keys of its kind that are ahead of this one, on their way to the store.
func (t *live) checkRoom(accepting bool, ahead int) error {
	limits := t.Config().TenantLimits
	if accepting && ahead+t.roster.Count(store.Accepted) >= limits.MaxMinions {
		return refuse(tenantFull, "the tenant has max_minions, %d: %w", limits.MaxMinions, auth.Full)
	}
	if !accepting && ahead+t.roster.Count(store.Pending)+t.roster.Count(store.Rejected) >= limits.MaxPendingKeys {
		return refuse(tenantFull, "the tenant has max_pending_keys, %d: %w", limits.MaxPendingKeys, auth.Full)
	}
	return nil
}

// storeKey looks at the id again, since another sign-in may have come first, and spends the token in the same
// transaction as the key is accepted.
func storeKey(tx *store.Tx, request *auth.SignIn, v verdict, token *store.Token, attempt Attempt) error {
	id, key := request.ID, auth.PublicText(request.PublicKey)
	row, err := tx.Minion(tx.Context(), id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err == nil && (row.State != store.Pending || row.PublicKey != key) {
		return nil
	}
	if token != nil {
		spent, err := tx.SpendToken(token.Hash, time.Now())
		if spent {
			v = verdict{store.Accepted, "token " + tokenID(token.Hash)}
			err = tx.PutGrants(id, policy.FromToken, store.GrantRow{Grains: token.Grains, Proof: []byte(tokenID(token.Hash))})
		}
		if err != nil {
			return err
		}
	}
	if v.state == row.State {
		return nil
	}
	if err := tx.PutMinion(id, v.state, key); err != nil || v.state == store.Pending {
		return err
	}
	return recordKeyChange(tx, v.by, actFor[v.state], id, fmt.Sprintf("%s from %s", attempt.Fingerprint, attempt.Source))
}

// judge gives the state that the configuration has for a new key.
func (t *live) judge(c *conn, request *auth.SignIn, attempt Attempt) (verdict, error) {
	s := t.setup.Load()
	if listed, err := s.enrolment.reject.lists(request.ID); err != nil {
		return verdict{}, fmt.Errorf("no new key is taken until autoreject_file can be read: %w", err)
	} else if listed {
		return verdict{store.Rejected, "autoreject_file"}, nil
	}
	if s.AutoAccept {
		return verdict{store.Accepted, "auto_accept"}, nil
	}
	if s.AutosignCerts && len(c.certificates) > 0 {
		_, err := s.verifyCertificate(c.certificates, request.ID)
		if err == nil {
			return verdict{store.Accepted, "autosign_certs"}, nil
		}
		t.server.report(t.Tenant, attempt, err)
	}
	if listed, err := s.enrolment.sign.lists(request.ID); listed || err != nil {
		return verdict{store.Accepted, "autosign_file"}, err
	}
	if listed, err := s.enrolment.listsGrain(request.Grains); listed || err != nil {
		return verdict{store.Accepted, "autosign_grains_dir"}, err
	}
	return verdict{state: store.Pending}, nil
}

// presentedToken returns the join token in a sign-in, if there is one and it looks good for this id.
func (t *live) presentedToken(ctx context.Context, request *auth.SignIn) (*store.Token, error) {
	text := request.Grains.Text(auth.JoinGrain)
	if text == "" {
		return nil, nil // most sign-ins have none
	}
	presented, err := auth.ParseJoinToken(text)
	if err != nil {
		return nil, refuse(badToken, "%w", err)
	}
	token, err := t.rows.Token(ctx, presented.Hash())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, refuse(badToken, "the join token is revoked, or not this tenant's")
	case err != nil:
		return nil, err
	case !time.Now().Before(token.Expires):
		return nil, refuse(badToken, "the join token %s has expired", tokenID(token.Hash))
	case token.UsesLeft <= 0:
		return nil, refuse(badToken, "the join token %s is spent", tokenID(token.Hash))
	case !pyre.NewGlob(token.IDGlob).Match(request.ID):
		return nil, refuse(badToken, "the join token %s is for ids that match %q", tokenID(token.Hash), token.IDGlob)
	}
	return &token, nil
}
