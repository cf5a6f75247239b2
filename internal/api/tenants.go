package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

func listTenants(r *route.Request) ([]tenant.Info, error) { return r.Caller.Tenants().List(r.Ctx) }

func showTenant(r *route.Request) (tenant.Info, error) {
	return r.Caller.Tenants().Describe(r.Ctx, r.Path("name"))
}

func addTenant(r *route.Request, table *client.TenantTable) (tenant.Info, error) {
	if err := r.Caller.Tenants().Add(r.Ctx, *table); err != nil {
		return tenant.Info{}, err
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

func removeTenant(r *route.Request) error {
	return r.Caller.Tenants().Remove(r.Ctx, r.Path("name"), isDryRun(r))
}

func isDryRun(r *route.Request) bool { return len(r.QueryAll("dry_run")) > 0 }

func suspendTenant(r *route.Request) error {
	return r.Caller.Tenants().SetSuspended(r.Ctx, r.Path("name"), true)
}

func resumeTenant(r *route.Request) error {
	return r.Caller.Tenants().SetSuspended(r.Ctx, r.Path("name"), false)
}
