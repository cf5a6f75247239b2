package ops

import (
	"context"

	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

// Tenants are the operations on the host's tenants.
type Tenants struct{ caller *Caller }

// Tenants returns the operations on the host's tenants.
func (c *Caller) Tenants() Tenants { return Tenants{c} }

// List describes every tenant.
func (t Tenants) List(ctx context.Context) ([]tenant.Info, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return nil, err
	}
	return op.registry.DescribeTenants(ctx)
}

// Describe describes a tenant, also one that is suspended or not served.
func (t Tenants) Describe(ctx context.Context, name string) (tenant.Info, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return tenant.Info{}, err
	}
	if name == client.ImpliedTenant {
		only, err := op.who.findTenant()
		if err != nil {
			return tenant.Info{}, err
		}
		name = only.Name()
	}
	return op.registry.DescribeTenant(ctx, name)
}

// Add adds a tenant.
func (t Tenants) Add(ctx context.Context, table client.TenantTable) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if table.Adopt {
		return op.registry.Hosting.Adopt(ctx, op.who.Actor(), table.Name, table.Settings)
	}
	return op.registry.Hosting.Add(ctx, op.who.Actor(), table.Name, table.Settings)
}

// Update replaces a tenant's settings. With dryRun, it only returns the table as it would be stored.
func (t Tenants) Update(ctx context.Context, table client.TenantTable, dryRun bool) (client.TenantTable, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return table, err
	}
	if table.Settings == "" {
		return table, refusal.Invalidf("the settings are empty; they replace all that the tenant has")
	}
	if dryRun {
		settings, err := op.registry.Hosting.CheckUpdate(ctx, table.Name, table.Settings)
		return client.TenantTable{Name: table.Name, Settings: settings}, err
	}
	return table, op.registry.Hosting.Update(ctx, op.who.Actor(), table.Name, table.Settings)
}

// Remove deletes a tenant. With dryRun, it only tells whether it would refuse.
func (t Tenants) Remove(ctx context.Context, name string, dryRun bool) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if dryRun {
		return op.registry.Hosting.CheckRemoval(ctx, name)
	}
	return op.registry.Hosting.Remove(ctx, op.who.Actor(), name)
}

// SetSuspended suspends a tenant, or resumes it.
func (t Tenants) SetSuspended(ctx context.Context, name string, suspended bool) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if suspended {
		return op.registry.Hosting.Suspend(ctx, op.who.Actor(), name)
	}
	return op.registry.Hosting.Resume(ctx, op.who.Actor(), name)
}
