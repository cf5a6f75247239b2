package ops

import (
	"context"
	"errors"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/value"
)

// pack returns what any node needs to go on with the caller's work later. It holds no secret.
func (c *Caller) pack() *value.Map {
	packed := value.MapOf("kind", int64(c.Kind), "tenant", c.Tenant, "name", c.Name, "source", c.Source, "route", c.Route)
	if c.login != nil {
		packed.Set("stamp", c.login.Stamp())
	} else {
		packed.Set("rights", c.Rights())
	}
	return packed
}

// unpackCaller undoes pack. A user gets the rights that it has now; a caller without a login keeps those that it had.
func (s *Service) unpackCaller(ctx context.Context, about string, packed *value.Map) (_ *Caller, err error) {
	c := &Caller{
		Principal: Principal{Kind: Kind(packed.Int("kind")), Tenant: packed.Text("tenant"), Name: packed.Text("name")},
		Origin:    Origin{Source: packed.Text("source"), Route: packed.Text("route")}, service: s, about: about,
	}
	if !packed.Has("stamp") {
		c.rights, err = acl.Parse(packed.List("rights"))
		return c, err
	}
	c.login, err = s.accounts.Resume(ctx, c.Tenant, c.Name, packed.Text("stamp"))
	if errors.Is(err, account.ErrNoLogin) {
		return nil, refusal.New(refusal.NoLogin, "%s has been removed, or has a new password", c.Principal)
	}
	return c, err
}
