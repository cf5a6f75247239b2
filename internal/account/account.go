// Package account keeps users, their passwords, sessions and tokens, and proves who is asking.
//
//	login, err := accounts.CheckPassword(ctx, account.Attempt{Tenant: "acme", Name: "ann", Password: password})
//	session, err := accounts.StartSession(ctx, login, source, 12*time.Hour)
//	login, err = accounts.CheckToken(ctx, session.Token)
//
// Deciding what a user may do is left to package ops.
package account

import (
	"strait/internal/eauth"
	"strait/internal/ratelimit"
	"strait/internal/sso"
	"strait/internal/store"
)

// A Service keeps the users of all tenants, and the host's operators, whose tenant is [store.Host].
type Service struct {
	store    *store.Store
	limiter  *ratelimit.Limiter
	hashes   hashQueue
	external func(tenant string) *eauth.Service
	provider func(tenant string) *sso.Provider
}

// New returns the accounts in a store. The functions return a tenant's external_auth and OpenID provider, or nil.
func New(db *store.Store, limiter *ratelimit.Limiter, external func(tenant string) *eauth.Service, provider func(tenant string) *sso.Provider) *Service {
	return &Service{store: db, limiter: limiter, external: external, provider: provider, hashes: hashQueue{slots: make(chan struct{}, maxHashing)}}
}

// Actor returns the name that a user has in jobs, events and the audit log. A tenant's user is TENANT/NAME, so that none
// can pass for an operator of the host, whose name stands alone.
func Actor(tenant, name string) string {
	if tenant == store.Host {
		return name
	}
	return tenant + "/" + name
}
