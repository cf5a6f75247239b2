package ops

import (
	"context"
	"crypto/rand"
	"reflect"
	"slices"
	"time"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/sso"
	"strait/internal/store"
	"strait/internal/tenant"
)

// provider returns the OpenID provider of a tenant or of the host, or nil.
func (s *Service) provider(name string) *sso.Provider {
	if name == store.Host {
		return s.Config().Provider
	}
	return s.registry.Provider(name)
}

// OfferSSO says whose logins a front end should offer to take to a provider.
func (s *Service) OfferSSO() (client.SSOOffer, error) {
	hasProvider := func(t *tenant.Tenant) bool { return s.provider(t.Name()) != nil }
	offer := client.SSOOffer{Tenants: slices.ContainsFunc(s.registry.Tenants(), hasProvider), Operators: s.provider(store.Host) != nil}
	return offer, s.registry.Store.Fresh()
}

// An ssoAttempt is a stranger's request to log in to one tenant, or as an operator.
type ssoAttempt struct {
	tenant   string
	provider *sso.Provider
	flow     sso.Flow
}

// attemptSSO finds the provider of a tenant, or of [client.Operators]. A stranger cannot tell which tenants exist without one.
func (s *Service) attemptSSO(from Origin, publicURL, name, secret string) (a ssoAttempt, err error) {
	a = ssoAttempt{tenant: name, flow: sso.Flow{Secret: secret, RedirectURL: publicURL + client.SSOPath + name}}
	if name == client.Operators {
		a.tenant, a.provider = store.Host, s.provider(store.Host)
	} else if _, err := s.registry.Tenant(name); err == nil && name != store.Host {
		a.provider = s.provider(name)
	}
	switch {
	case name == "":
		return a, refusal.Invalidf("name the tenant to log in to")
	case a.provider == nil:
		return a, refusal.New(refusal.NotFound, "there is no single sign-on for %.80q", name)
	case publicURL == "":
		return a, refusal.Invalidf("single sign-on needs the master's URL; give --url, or have the host set public_url")
	}
	return a, s.limiter.Take(ratelimit.Limit{What: "single sign-ons", Key: "sso " + from.Source, Burst: 200, Interval: 200 * time.Millisecond})
}

// BeginSSO begins a login to a tenant, which may be [client.ImpliedTenant] as in [Credentials], or as an operator.
func (s *Service) BeginSSO(ctx context.Context, from Origin, publicURL, name, host string) (client.SSOFlow, error) {
	if err := s.registry.Store.Fresh(); err != nil {
		return client.SSOFlow{}, err
	}
	if name == client.ImpliedTenant {
		name = s.tenantAt(host)
	}
	a, err := s.attemptSSO(from, publicURL, name, rand.Text())
	if err != nil {
		return client.SSOFlow{}, err
	}
	address, err := a.provider.Begin(ctx, a.flow)
	return client.SSOFlow{URL: address, Secret: a.flow.Secret, Console: publicURL + "/console/"}, err
}

// FinishSSO checks a provider's answer, and starts a session in the tenant whose provider that is.
func (s *Service) FinishSSO(ctx context.Context, from Origin, publicURL string, answer client.SSOAnswer) (*Caller, account.Session, error) {
	if err := s.registry.Store.Fresh(); err != nil {
		return nil, account.Session{}, err
	}
	name, query, err := answer.Parse()
	if err != nil {
		return nil, account.Session{}, refusal.Invalidf("%w", err)
	}
	a, err := s.attemptSSO(from, publicURL, name, answer.Secret)
	if err != nil {
		return nil, account.Session{}, err
	}
	var login *account.Login
	who, err := a.provider.Finish(ctx, a.flow, query)
	if err == nil {
		login, err = s.accounts.AdmitSSO(ctx, a.tenant, a.provider, who)
	}
	if refused := refusal.Of(err); refused != nil {
		s.auditRefusal(ctx, a.tenant, store.Record{
			Actor: account.Actor(a.tenant, "sso:"+who.Subject), Action: "user.login", Subject: from.Route, Detail: refused.Text + ", from " + from.Source,
		})
	}
	if err != nil {
		return nil, account.Session{}, err
	}
	return s.startSession(ctx, from, login)
}

// guardSSO checks the rights in a tenant's new oidc table, and keeps the tenant from locking itself out: passwords can be
// off only under a table by which the caller has logged in, and is an administrator. An operator can always get back in.
func (op *operation) guardSSO(before, after *sso.Config) error {
	if after == nil {
		return nil
	}
	for group, list := range after.Rights {
		if err := op.checkRights(list); err != nil {
			return refusal.Invalidf("oidc.rights, for %q: %w", group, err)
		}
	}
	if after.AllowsPasswords() || op.who.Kind == Operator {
		return nil
	}
	if op.who.login == nil || !op.who.login.BySSO() {
		return refusal.Invalidf("to have passwords off, first log in by single sign-on, which shows that it works")
	}
	if before == nil || !reflect.DeepEqual(before.Client, after.Client) {
		return refusal.Invalidf("with passwords off, a mistake in this change would lock everybody out; make it together with oidc.passwords=true")
	}
	if rights := after.Rights.Of(op.who.login.Groups()); rights == nil || !rights.Holds(acl.Admin).All {
		return refusal.Invalidf("with passwords off, one of your own groups must keep %s", acl.Admin)
	}
	return nil
}
