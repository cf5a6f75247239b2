package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/refusal"
)

func listTenants(r *route.Request) (any, error) { return r.Caller.Tenants().List(r.Ctx) }

func showTenant(r *route.Request) (any, error) {
	return r.Caller.Tenants().Describe(r.Ctx, r.Path("name"))
}

func showUsage(r *route.Request) (any, error) { return r.Caller.Tenants().Usage(r.Ctx) }

func addTenant(r *route.Request, table *client.TenantTable) (any, error) {
	if err := r.Caller.Tenants().Add(r.Ctx, *table); err != nil {
		return nil, err
	}
	return r.Caller.Tenants().Describe(r.Ctx, table.Name)
}

func updateTenant(r *route.Request, table *client.TenantTable) (any, error) {
	if table.Name != "" && table.Name != r.Path("name") {
		return nil, refusal.Invalidf("a tenant cannot be renamed")
	}
	table.Name = r.Path("name")
	stored, err := r.Caller.Tenants().Update(r.Ctx, *table, isDryRun(r))
	if err != nil || isDryRun(r) {
		return stored, err
	}
	return showTenant(r)
}

func removeTenant(r *route.Request) (any, error) {
	return nil, r.Caller.Tenants().Remove(r.Ctx, r.Path("name"), isDryRun(r))
}

func isDryRun(r *route.Request) bool { return r.HTTP.URL.Query().Has("dry_run") }

func suspendTenant(r *route.Request) (any, error) {
	return nil, r.Caller.Tenants().SetSuspended(r.Ctx, r.Path("name"), true)
}

func resumeTenant(r *route.Request) (any, error) {
	return nil, r.Caller.Tenants().SetSuspended(r.Ctx, r.Path("name"), false)
}
