package account

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/store"
)

const (
	// tokenPrefix tells a program's token from a session's, also to a scanner of leaked secrets.
	tokenPrefix = "strait_api_"
	// tokenStamp starts the [Login.Stamp] of a program's token, and the token's hash follows.
	tokenStamp = "token:"

	maxTokens        = 1000 // in a tenant
	maxTokenRights   = 16 << 10
	maxTokenLifetime = 366 * 24 * time.Hour
)

var (
	errMakerGone        = refusal.New(refusal.NoLogin, "the token's maker has been removed, has a new password, or may no longer log in")
	errMakerUnconfirmed = refusal.New(refusal.NoLogin, "the login provider no longer confirms the token's maker, who must log in again")
)

// A Token is a program's. It works only while its maker could log in, and has all its rights.
type Token struct {
	ID, Name, Maker  string
	Rights           []any
	Created, Expires time.Time
	Fault            string // why it does not work now
	Secret           string // only when it has just been made
}

// makerStamp changes with a user's password, and if a user of the same name is added again.
func makerStamp(row store.User) string {
	return hashToken(fmt.Sprint(row.Password, row.Created.UnixMicro()))
}

// NewToken makes a token with the name and the rights of a change. The maker is nil for the owner of the master's socket.
func (s *Service) NewToken(ctx context.Context, maker *Login, c Change, lifetime time.Duration) (Token, error) {
	switch {
	case !isUserName(c.Name):
		return Token{}, refusal.Invalidf("a token's name is up to 128 letters, digits and . _ @ + -, not %.200q", c.Name)
	case lifetime < time.Second || lifetime > maxTokenLifetime:
		return Token{}, refusal.Invalidf("a token may last from a second to %d days", maxTokenLifetime/(24*time.Hour))
	case len(c.rights) > maxTokenRights:
		return Token{}, refusal.Invalidf("a token's rights may take %d KiB; name the minions by a group", maxTokenRights>>10)
	}
	secret, now := tokenPrefix+rand.Text(), time.Now().UTC().Truncate(time.Microsecond)
	t := store.APIToken{Tenant: c.Tenant, Hash: hashToken(secret), Name: c.Name, Rights: c.rights, Maker: c.Actor, Created: now, Expires: now.Add(lifetime)}
	rights, err := unpackRights(t.Rights)
	if err != nil {
		return Token{}, err
	}
	if maker != nil {
		if err := s.checkMaker(ctx, maker, rights); err != nil {
			return Token{}, err
		}
		t.MakerTenant, t.Maker, t.MakerStamp = maker.Tenant, maker.Name, makerStamp(maker.row)
	}
	made := describeToken(t, rights)
	made.Secret = secret
	return made, s.store.Tenant(c.Tenant).Update(ctx, func(tx *store.Tx) error {
		if count, err := tx.PruneAPITokens(); err != nil {
			return err
		} else if count >= maxTokens {
			return refusal.Invalidf("a tenant may have at most %d tokens; revoke one", maxTokens)
		}
		detail := fmt.Sprintf("until %s, with %s", t.Expires.Format(time.RFC3339), c.detail)
		return errors.Join(tx.AddAPIToken(t), tx.Audit(store.Record{Actor: c.Actor, Action: "user.token.create", Subject: tokenName(t), Detail: detail}))
	})
}

// checkMaker refuses a token that could outlast or exceed its maker's own access.
func (s *Service) checkMaker(ctx context.Context, maker *Login, rights *acl.List) error {
	switch {
	case maker.token != nil:
		return refusal.New(refusal.NotAllowed, "a program's token cannot make another; log in as a user")
	case isExternal(maker.row):
		return refusal.New(refusal.NotAllowed, "a user of external_auth cannot make a token, since the master would not learn of the user's removal")
	case isSSO(maker.row):
		if last, err := s.store.Tenant(maker.Tenant).Confirmation(ctx, maker.Name); err != nil {
			return err
		} else if last.Refresh == "" {
			return refusal.New(refusal.NotAllowed, "the login provider gave no refresh token, so the master could not check on a token's maker")
		}
	}
	if err := maker.Rights.Covers(rights); err != nil {
		return refusal.New(refusal.NotAllowed, "a token can have only your own rights: %v", err)
	}
	return nil
}

// tokenName is a token's name in jobs and the audit log. No user's has a colon.
func tokenName(t store.APIToken) string { return "token:" + t.Name + "+" + t.ID() }

func describeToken(t store.APIToken, rights *acl.List) Token {
	return Token{ID: t.ID(), Name: t.Name, Maker: Actor(t.MakerTenant, t.Maker), Rights: rights.Entries(), Created: t.Created, Expires: t.Expires}
}

// tokenLogin proves a caller by the hash of a program's token. It returns old, which may be nil, if nothing has changed.
func (s *Service) tokenLogin(ctx context.Context, hash string, old *Login) (*Login, error) {
	t, err := s.store.APIToken(ctx, hash, time.Now())
	if err != nil {
		return nil, notFoundAs(err, ErrNoLogin)
	}
	login := &Login{Tenant: t.Tenant, Name: tokenName(t), token: &t}
	if t.MakerStamp != "" {
		row, err := s.makerOf(ctx, t)
		if err == nil {
			row, err = s.confirmed(ctx, row)
		}
		if refusal.Is(err, refusal.NoLogin) && !errors.Is(err, errMakerGone) {
			return nil, errMakerUnconfirmed
		} else if err != nil {
			return nil, err
		}
		if old != nil && s.isCurrent(old, row) {
			return old, nil
		}
		login.row, login.provider = row, s.provider(row.Tenant)
	}
	if login.Rights, err = unpackRights(t.Rights); err != nil || t.MakerStamp == "" {
		return login, err
	}
	return login, s.checkStillCovered(login.row, login.Rights)
}

func (s *Service) makerOf(ctx context.Context, t store.APIToken) (store.User, error) {
	row, err := s.store.Tenant(t.MakerTenant).User(ctx, t.Maker)
	if err == nil && makerStamp(row) != t.MakerStamp {
		err = errMakerGone
	}
	return row, notFoundAs(err, errMakerGone)
}

func (s *Service) checkStillCovered(maker store.User, rights *acl.List) error {
	login, err := s.newLogin(maker, "")
	if refusal.Is(err, refusal.NoLogin) {
		return errMakerGone
	} else if err != nil {
		return err
	}
	if err := login.Rights.Covers(rights); err != nil {
		return refusal.New(refusal.NoLogin, "the token has more than its maker's present rights: %v", err)
	}
	return nil
}

// tokensOf returns a tenant's tokens that have not expired: those that a user has made or, if by is nil, all.
func (s *Service) tokensOf(ctx context.Context, tenant string, by *Login) ([]store.APIToken, error) {
	tokens, err := s.store.Tenant(tenant).APITokens(ctx)
	return slices.DeleteFunc(tokens, func(t store.APIToken) bool {
		return by != nil && (t.MakerTenant != by.Tenant || t.Maker != by.Name || t.MakerStamp != makerStamp(by.row))
	}), err
}

// Tokens lists the tokens that a user has made or, if by is nil, all of a tenant's. It asks no provider.
func (s *Service) Tokens(ctx context.Context, tenant string, by *Login) ([]Token, error) {
	rows, err := s.tokensOf(ctx, tenant, by)
	tokens := make([]Token, len(rows))
	for i, t := range rows {
		rights, err := unpackRights(t.Rights)
		if err != nil {
			return nil, err
		}
		tokens[i] = describeToken(t, rights)
		if err := s.tokenFault(ctx, t, rights); refusal.Is(err, refusal.NoLogin) {
			tokens[i].Fault = err.Error()
		} else if err != nil {
			return nil, err
		}
	}
	return tokens, err
}

func (s *Service) tokenFault(ctx context.Context, t store.APIToken, rights *acl.List) error {
	if t.MakerStamp == "" {
		return nil
	}
	maker, err := s.makerOf(ctx, t)
	if err != nil {
		return err
	}
	if isSSO(maker) {
		if last, err := s.store.Tenant(maker.Tenant).Confirmation(ctx, maker.Name); err != nil {
			return notFoundAs(err, errMakerUnconfirmed)
		} else if last.Refresh == "" {
			return errMakerUnconfirmed
		}
	}
	return s.checkStillCovered(maker, rights)
}

// RevokeToken ends one of the tokens that [Service.Tokens] lists. The change's name is its id, or a name that only it has.
func (s *Service) RevokeToken(ctx context.Context, by *Login, c Change) error {
	tokens, err := s.tokensOf(ctx, c.Tenant, by)
	tokens = slices.DeleteFunc(tokens, func(t store.APIToken) bool { return t.ID() != c.Name && t.Name != c.Name })
	switch {
	case err != nil:
		return err
	case len(tokens) == 0:
		return refusal.New(refusal.NotFound, "there is no token with that id or name") // which may be a secret, given by mistake
	case len(tokens) > 1:
		return refusal.Invalidf("%d tokens have the name %q; give an id", len(tokens), c.Name)
	}
	return s.revoke(ctx, c.Actor, tokens[0])
}

func (s *Service) revoke(ctx context.Context, actor string, t store.APIToken) error {
	return s.store.Tenant(t.Tenant).Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.DeleteAPIToken(t.Hash), tx.Audit(store.Record{Actor: actor, Action: "user.token.revoke", Subject: tokenName(t)}))
	})
}
