package api

import (
	"strait/internal/api/route"
	"strait/internal/value"
)

func login(r *route.Request, fields *value.Map) (any, error) { return route.LogIn(r, fields) }

func logout(r *route.Request) (any, error) { return nil, route.LogOut(r) }

func listUsers(r *route.Request) (any, error) { return r.Caller.Users().List(r.Ctx) }

func addUser(r *route.Request, fields *value.Map) (any, error) {
	return nil, r.Caller.Users().Add(r.Ctx, r.Path("name"), fields)
}

func changeUser(r *route.Request, fields *value.Map) (any, error) {
	return nil, r.Caller.Users().Update(r.Ctx, r.Path("name"), fields)
}

func removeUser(r *route.Request) (any, error) {
	return nil, r.Caller.Users().Remove(r.Ctx, r.Path("name"))
}

func listAudit(r *route.Request) (any, error) {
	filter, err := r.AuditFilter()
	if err != nil {
		return nil, err
	}
	return r.Caller.Audit(r.Ctx, filter)
}
