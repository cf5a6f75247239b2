package api

import (
	"cmp"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/value"
)

func login(r *route.Request, fields *value.Map) (*value.Map, error) { return route.LogIn(r, fields) }

func welcome(r *route.Request, w *client.Welcome) (*value.Map, error) {
	who, session, err := r.Ops.Welcome(r.Ctx, r.Origin(), *w)
	if err != nil {
		return nil, err
	}
	return route.GiveSession(r, who, session, ""), nil
}

func newLink(r *route.Request) (client.Link, error) {
	link, err := r.Caller.Users().NewLink(r.Ctx)
	link.URL = r.PublicURL() + link.URL
	return link, err
}

func offerSSO(r *route.Request) (client.SSOOffer, error) { return r.Ops.OfferSSO() }

func beginSSO(r *route.Request, request *client.SSORequest) (client.SSOFlow, error) {
	hint, host := r.TenantHint(nil)
	return r.Ops.BeginSSO(r.Ctx, r.Origin(), r.PublicURL(), cmp.Or(request.Tenant, hint), host)
}

func finishSSO(r *route.Request, answer *client.SSOAnswer) (*value.Map, error) {
	who, session, err := r.Ops.FinishSSO(r.Ctx, r.Origin(), r.PublicURL(), *answer)
	if err != nil {
		return nil, err
	}
	return route.GiveSession(r, who, session, ""), nil
}

func listUserTokens(r *route.Request) (*value.Map, error) { return r.Caller.Users().Tokens(r.Ctx) }

func createUserToken(r *route.Request, fields *value.Map) (*value.Map, error) {
	return r.Caller.Users().NewToken(r.Ctx, fields)
}

func revokeUserToken(r *route.Request) error {
	return r.Caller.Users().RevokeToken(r.Ctx, r.Path("id"))
}

func logout(r *route.Request) error { return route.LogOut(r) }

func listUsers(r *route.Request) (*value.Map, error) { return r.Caller.Users().List(r.Ctx) }

func addUser(r *route.Request, fields *value.Map) error {
	return r.Caller.Users().Add(r.Ctx, r.Path("name"), fields)
}

func changeUser(r *route.Request, fields *value.Map) error {
	return r.Caller.Users().Update(r.Ctx, r.Path("name"), fields)
}

func removeUser(r *route.Request) error {
	return r.Caller.Users().Remove(r.Ctx, r.Path("name"))
}

func listAudit(r *route.Request) ([]client.AuditRecord, error) {
	filter, err := r.AuditFilter()
	if err != nil {
		return nil, err
	}
	return r.Caller.Audit(r.Ctx, filter)
}
