package ops

import (
	"context"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/store"
)

// ByLocalUser returns a user of this machine, whom the kernel has named, with the rights that a tenant's publisher_acl
// gives. The tenant may be [client.ImpliedTenant], for the default or only one.
func (s *Service) ByLocalUser(ctx context.Context, from Origin, tenant, name string) (*Caller, error) {
	if tenant == client.ImpliedTenant {
		tenant = s.tenantAt("")
	}
	c := &Caller{Principal: Principal{Kind: LocalUser, Tenant: tenant, Name: name}, Origin: from, service: s, about: tenant}
	proven, err := c.prove(ctx)
	if _, errTenant := s.registry.Tenant(tenant); refusal.Is(err, refusal.NotAllowed) && errTenant == nil && tenant != "" {
		s.auditRefusal(ctx, tenant, store.Record{Actor: c.Actor(), Action: "api.forbidden", Subject: from.Route, Detail: err.Error()})
	}
	return proven, err
}

// localRights returns what publisher_acl gives a local user now. Its refusal does not tell which tenants there are.
func (s *Service) localRights(who Principal) (*acl.List, error) {
	if t, err := s.registry.Tenant(who.Tenant); err == nil && who.Tenant != "" {
		if rights := t.Config().PublisherACL.Of(who.Name); rights != nil {
			return rights, nil
		}
	}
	return nil, refusal.New(refusal.NotAllowed, "publisher_acl does not name %s; choose another --tenant, or use sudo or a login", who)
}

// AdmitsLocalUsers reports whether any tenant has a publisher_acl, and returns a channel that is closed when that may
// have changed.
func (s *Service) AdmitsLocalUsers() (bool, <-chan struct{}) {
	routing := s.registry.Routing()
	return routing.HasPublisherACL(), routing.Replaced()
}
