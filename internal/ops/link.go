package ops

import (
	"context"

	"strait/internal/account"
	"strait/internal/client"
)

// NewLink makes the tenant's one-time link, with a URL that lacks the master's address.
func (u Users) NewLink(ctx context.Context) (client.Link, error) {
	if _, err := u.caller.AtHost(ctx); err != nil {
		return client.Link{}, err
	}
	op, err := u.caller.beginIdle(ctx, anyCaller)
	if err != nil {
		return client.Link{}, err
	}
	secret, expires, err := op.accounts.NewLink(ctx, op.tenant.Name(), op.who.Actor())
	return client.Link{URL: client.LinkPath(op.tenant.Name(), secret), Expires: expires}, err
}

// Welcome adds the holder of a one-time link as an administrator, and starts a session.
func (s *Service) Welcome(ctx context.Context, from Origin, w client.Welcome) (*Caller, account.Session, error) {
	if err := s.registry.Store.Fresh(); err != nil {
		return nil, account.Session{}, err
	}
	if _, err := s.registry.Tenant(w.Tenant); err != nil {
		w.Tenant = "" // which has no link, so a stranger cannot tell which tenants exist
	}
	login, err := s.accounts.RedeemLink(ctx, w.Tenant, w.Secret, w.Username, w.Password)
	if err != nil {
		return nil, account.Session{}, err
	}
	return s.startSession(ctx, from, login)
}
