// Package enrol decides whose keys a tenant accepts: at a sign-in, by autosign and join tokens, and by an operator's
// command. Every way to an accepted key that a running master has is here, and each checks max_minions.
//
//	member, err := service.Enrol(ctx, enrol.Request{SignIn: signIn})
//	changed, err := service.ChangeKeys(ctx, actor, enrol.Accept, keys)
package enrol

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/fleet/roster"
	"strait/internal/policy"
	"strait/internal/redact"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/trust"
)

// Config says who may enrol.
type Config struct {
	HostConfig
	OwnConfig
}

// HostConfig is the keys that only the host sets.
type HostConfig struct {
	AutosignFile      string `toml:"autosign_file"`
	AutorejectFile    string `toml:"autoreject_file"`
	AutosignGrainsDir string `toml:"autosign_grains_dir"`
	MaxMinions        int    `toml:"max_minions"` // no limit if zero, as in Salt
	MaxPendingKeys    int    `toml:"max_pending_keys"`
	MaxJoinTokens     int64  `toml:"max_join_tokens"`
}

// OwnConfig is the keys that the tenant may set.
type OwnConfig struct {
	AutoAccept     bool  `toml:"auto_accept"`
	AutosignCerts  bool  `toml:"autosign_certs"`
	AllowKeyRevoke *bool `toml:"allow_minion_key_revoke"`
}

// SetDefaults fills in what is not set.
func (c *OwnConfig) SetDefaults() { c.AllowKeyRevoke = cmp.Or(c.AllowKeyRevoke, new(true)) }

// SetDefaults fills in what is not set.
func (c *HostConfig) SetDefaults() {
	c.MaxMinions = cmp.Or(c.MaxMinions, math.MaxInt)
	c.MaxPendingKeys = cmp.Or(c.MaxPendingKeys, 10_000)
	c.MaxJoinTokens = cmp.Or(c.MaxJoinTokens, 200_000)
}

// A Service keeps one tenant's minion keys and join tokens.
type Service struct {
	Config   *Config
	Lists    *Lists
	Rows     *store.Tenant
	Roster   *roster.Roster
	Trust    *trust.Service
	Log      *attempts.Log
	InFlight *InFlight
	// JoinDetails returns all of a join token but its secret: where minions like id find the tenant, and how they know it.
	JoinDetails func(ctx context.Context, id string) (auth.JoinToken, error)
	// DeletePushedFiles deletes what a minion has pushed to this node.
	DeletePushedFiles func(id string) error
}

// InFlight counts the new keys that are on their way to the store.
type InFlight struct{ Accepted, Others atomic.Int64 }

// A Request is a sign-in, with what its connection shows.
type Request struct {
	*auth.SignIn
	Certificates []*x509.Certificate // the client's, unverified
	Attempt      attempts.Attempt
}

// The refusals of a sign-in that the minion is told. Each wraps what it is told, which is the same for a rejected key and
// a denied one, so %.0w leaves that out of the text.
var (
	errPending  = refusal.New(refusal.KeyPending, "%w", auth.Pending)
	errRejected = refusal.New(refusal.KeyRejected, "the key is rejected%.0w", auth.Rejected)
	errDenied   = refusal.New(refusal.KeyDenied, "the id has another key, so this one is denied%.0w", auth.Rejected)
)

// Enrol finds the state of the key in a sign-in, giving it one if it is new, and returns the member if it is accepted.
func (s *Service) Enrol(ctx context.Context, request Request) (*roster.Member, error) {
	if err := auth.CheckID(request.ID); err != nil {
		return nil, refusal.New(refusal.BadID, "%w: %w", err, auth.Rejected)
	}
	if redact.Text(request.ID) != request.ID {
		return nil, refusal.New(refusal.BadID, "the id holds a join token or a signed grain: %w", auth.Rejected)
	}
	key := auth.PublicText(request.PublicKey)
	m := s.Roster.Lookup(request.ID)
	if m == nil || m.State == store.Pending && m.PublicKey == key {
		if err := s.admit(ctx, request, m != nil); err != nil {
			return nil, err
		}
		m = s.Roster.Lookup(request.ID)
	}
	if m == nil { // another sign-in has stored the key first, perhaps on another node
		if err := s.Rows.CatchUp(ctx); err != nil {
			return nil, err
		}
		m = s.Roster.Lookup(request.ID)
	}
	switch {
	case m == nil:
		return nil, errors.New("the key was deleted as soon as it was stored")
	case m.State == store.Rejected:
		return nil, errRejected
	case m.PublicKey != key:
		return nil, s.deny(ctx, request.ID, key)
	case m.State == store.Pending:
		return nil, errPending
	}
	return m, nil
}

// deny keeps a key that was offered for an id that has another, for the operator to see.
func (s *Service) deny(ctx context.Context, id, key string) error {
	known, err := s.Rows.DeniedKey(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && known.PublicKey != key {
		err = s.Rows.Update(ctx, func(tx *store.Tx) error { return tx.PutDeniedKey(id, key) })
	}
	if err != nil {
		return err
	}
	return errDenied
}

// A verdict is the state that a new key gets, and what decided that.
type verdict struct {
	state store.KeyState
	by    string
}

// admit stores a key that is new, or moves one that is pending if a token or the configuration now decides it.
func (s *Service) admit(ctx context.Context, request Request, pending bool) error {
	v, err := s.judge(request)
	if err != nil {
		return err
	}
	token, err := s.presentedToken(ctx, request.SignIn)
	if token != nil && v.state == store.Pending { // the token alone would accept the key
		err = s.checkOpenToken(ctx, token, request.ID)
	}
	if refusal.OfMinion(err) != nil {
		token = nil
		s.Log.Refused(request.Attempt, err)
	} else if err != nil {
		return err
	}
	if v.state == store.Rejected {
		token = nil
	}
	if pending && v.state == store.Pending && token == nil {
		return nil
	}
	accepting, queue := v.state == store.Accepted || token != nil, &s.InFlight.Others
	if accepting {
		queue = &s.InFlight.Accepted
	}
	ahead := queue.Add(1) - 1
	defer queue.Add(-1)
	if err := s.checkLimits(accepting, int(ahead)); err != nil {
		return err
	}
	return s.Rows.Update(ctx, func(tx *store.Tx) error { return storeKey(tx, request, v, token) })
}

// checkLimits counts the keys of its kind that are ahead of this one, on their way to the store.
func (s *Service) checkLimits(accepting bool, ahead int) error {
	limits := s.Config
	if accepting && ahead+s.Roster.Count(store.Accepted) >= limits.MaxMinions {
		return refusal.New(refusal.TenantFull, "the tenant has max_minions, %d: %w", limits.MaxMinions, auth.Full)
	}
	if !accepting && ahead+s.Roster.Count(store.Pending)+s.Roster.Count(store.Rejected) >= limits.MaxPendingKeys {
		return refusal.New(refusal.TenantFull, "the tenant has max_pending_keys, %d: %w", limits.MaxPendingKeys, auth.Full)
	}
	return nil
}

// storeKey looks at the id again, since another sign-in may have come first, and spends the token in the same
// transaction as the key is accepted.
func storeKey(tx *store.Tx, request Request, v verdict, token *store.Token) error {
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
	return recordKeyChange(tx, v.by, actFor[v.state], id, fmt.Sprintf("%s from %s", request.Attempt.Fingerprint, request.Attempt.Source))
}

// judge gives the state that the configuration has for a new key.
func (s *Service) judge(request Request) (verdict, error) {
	if listed, err := s.Lists.reject.lists(request.ID); err != nil {
		return verdict{}, fmt.Errorf("no new key is taken until autoreject_file can be read: %w", err)
	} else if listed {
		return verdict{store.Rejected, "autoreject_file"}, nil
	}
	if s.Config.AutoAccept {
		return verdict{store.Accepted, "auto_accept"}, nil
	}
	if s.Config.AutosignCerts && len(request.Certificates) > 0 {
		_, err := s.Trust.VerifyCertificate(request.Certificates, request.ID)
		if err == nil {
			return verdict{store.Accepted, "autosign_certs"}, nil
		}
		s.Log.Refused(request.Attempt, err)
	}
	if listed, err := s.Lists.sign.lists(request.ID); listed || err != nil {
		return verdict{store.Accepted, "autosign_file"}, err
	}
	if listed, err := s.Lists.listsGrain(request.Grains); listed || err != nil {
		return verdict{store.Accepted, "autosign_grains_dir"}, err
	}
	return verdict{state: store.Pending}, nil
}
