package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/store"
)

// Owner returns the owner of the master's socket, under the name that it gives.
func (s *Service) Owner(from Origin, name string) *Caller {
	return &Caller{Principal: Principal{Kind: Operator, Name: cmp.Or(name, "operator"), rights: acl.Everything()}, Origin: from, service: s}
}

// ByToken proves a caller by the token of a session, or of a program.
func (s *Service) ByToken(ctx context.Context, from Origin, token string) (*Caller, error) {
	if err := s.registry.Store.Fresh(); err != nil {
		return nil, err
	}
	login, err := s.accounts.CheckToken(ctx, token)
	if err != nil {
		return nil, err
	}
	return s.callerOf(from, login)
}

func (s *Service) callerOf(from Origin, login *account.Login) (*Caller, error) {
	c := &Caller{Principal: Principal{User, login.Tenant, login.Name, login.Rights, login}, Origin: from, service: s, about: login.Tenant}
	if login.Tenant == store.Host {
		c.Kind = Operator
	} else if _, err := c.findTenant(); err != nil {
		return nil, err
	}
	return c, nil
}

// Credentials are a name, which may be TENANT/NAME, and a password.
type Credentials struct {
	Name, Password string
	Eauth          string // the backend of external_auth, if the caller names one
	// Tenant may be [client.ImpliedTenant], for the one at the host name Host, or else the default or only one.
	Tenant, Host string
}

// ByPassword proves a user of one tenant, or an operator of the host. No other tenant's user is tried.
func (s *Service) ByPassword(ctx context.Context, from Origin, given Credentials) (*Caller, error) {
	if err := s.registry.Store.Fresh(); err != nil {
		return nil, err
	}
	a := account.Attempt{Tenant: given.Tenant, Name: given.Name, Password: given.Password, Source: from.Source, Backend: given.Eauth}
	if tenant, name, ok := strings.Cut(a.Name, "/"); ok {
		a.Tenant, a.Name, a.Qualified = tenant, name, true
	}
	if a.Tenant == client.ImpliedTenant {
		a.Tenant = s.tenantAt(given.Host)
	}
	noTenant := a.Tenant == ""
	if _, err := s.registry.Tenant(a.Tenant); err != nil {
		a.Tenant = store.Host
	}
	a.Failed = func(tenant string) {
		s.auditRefusal(ctx, tenant, store.Record{
			Actor: account.Actor(tenant, a.Name), Action: "user.login", Subject: from.Route, Detail: "a wrong password, from " + from.Source,
		})
	}
	login, err := s.accounts.CheckPassword(ctx, a)
	if errors.Is(err, account.ErrBadLogin) {
		// The name is not logged, since it may be a password typed in the wrong place.
		s.throttle.Warn("bad_login", "a login failed", zap.String("peer", from.Source))
		if noTenant {
			err = fmt.Errorf("%w; a tenant's user logs in here as TENANT/NAME", err)
		}
	}
	if refused := refusal.Of(err); refused != nil && refused.Reason == refusal.Unavailable {
		s.throttle.Warn("external_auth", "a login could not be checked", zap.String("tenant", a.Tenant), zap.Error(refused.Cause))
	}
	if err != nil {
		return nil, err
	}
	return s.callerOf(from, login)
}

// tenantAt returns the name of the tenant at a host name, or else of the default or only one, or "".
func (s *Service) tenantAt(host string) string {
	if t := s.registry.TenantAt(host); t != nil {
		return t.Name()
	}
	return ""
}

// Login checks a password, and starts a session.
func (s *Service) Login(ctx context.Context, from Origin, given Credentials) (*Caller, account.Session, error) {
	c, err := s.ByPassword(ctx, from, given)
	if err != nil {
		return nil, account.Session{}, err
	}
	return s.startSession(ctx, from, c.login)
}

func (s *Service) startSession(ctx context.Context, from Origin, login *account.Login) (*Caller, account.Session, error) {
	c, err := s.callerOf(from, login)
	if err != nil {
		return nil, account.Session{}, err
	}
	session, err := s.accounts.StartSession(ctx, login, from.Source, time.Duration(s.Config().TokenExpire))
	return c, session, err
}

// Logout ends the caller's session, if it has one.
func (c *Caller) Logout(ctx context.Context) error {
	op, err := c.beginEither(ctx, anyCaller)
	if err != nil || c.login == nil {
		return err
	}
	return op.accounts.EndSession(ctx, c.login, c.Source)
}

// Abilities tells a front end what to offer. It grants nothing: each operation checks for itself.
func (c *Caller) Abilities(ctx context.Context) (client.Abilities, error) {
	op, err := c.beginEither(ctx, anyCaller)
	if err != nil {
		return client.Abilities{}, err
	}
	who, tenants := op.who.Principal, []string{}
	if who.Kind == Operator {
		for _, t := range op.registry.Tenants() {
			tenants = append(tenants, t.Name())
		}
	} else {
		tenants = append(tenants, who.Tenant)
	}
	return client.Abilities{Name: who.Name, Tenants: tenants, May: map[string]bool{
		"run":      !who.rights.Observer(),
		"jobs":     !who.rights.Observer() || listJobs.allows(who, nil),
		"activity": seesActivity(who),
		"states":   seesHighstates(who),
		"claims":   !trustScope(who).Empty(),
		"keys":     listKeys.allows(who, nil),
		"tokens":   who.rights.Holds(acl.Tokens).All,
		"users":    who.rights.Holds(acl.Admin).All,
		"settings": who.rights.Holds(acl.Settings).All,
		"trees":    who.rights.Holds(acl.Tree).All,
		"audit":    who.rights.Holds(acl.Audit).All,
		"sso":      who.login != nil && who.login.BySSO(),
		"host":     who.Kind == Operator,
	}}, nil
}
