package ops

import (
	"context"

	"strait/internal/client"
	"strait/internal/master"
	"strait/internal/refusal"
)

// Tenants are the operations on the host's tenants.
type Tenants struct{ caller *Caller }

// Tenants returns the operations on the host's tenants.
func (c *Caller) Tenants() Tenants { return Tenants{c} }

// List describes every tenant.
func (t Tenants) List(ctx context.Context) ([]master.TenantInfo, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return nil, err
	}
	return op.master.DescribeTenants(ctx)
}

// Describe describes a tenant, also one that is suspended or not served.
func (t Tenants) Describe(ctx context.Context, name string) (master.TenantInfo, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return master.TenantInfo{}, err
	}
	if name == client.ImpliedTenant {
		only, err := op.who.findTenant()
		if err != nil {
			return master.TenantInfo{}, err
		}
		name = only.Name()
	}
	return op.master.DescribeTenant(ctx, name)
}

// Add adds a tenant.
func (t Tenants) Add(ctx context.Context, table client.TenantTable) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if table.Adopt {
		return op.master.AdoptTenant(ctx, op.who.Actor(), table.Name, table.Settings)
	}
	return op.master.AddTenant(ctx, op.who.Actor(), table.Name, table.Settings)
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
		settings, err := op.master.CheckUpdate(ctx, table.Name, table.Settings)
		return client.TenantTable{Name: table.Name, Settings: settings}, err
	}
	return table, op.master.UpdateTenant(ctx, op.who.Actor(), table.Name, table.Settings)
}

// Remove deletes a tenant. With dryRun, it only tells whether it would refuse.
func (t Tenants) Remove(ctx context.Context, name string, dryRun bool) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if dryRun {
		return op.master.CheckRemoval(ctx, name)
	}
	return op.master.RemoveTenant(ctx, op.who.Actor(), name)
}

// SetSuspended suspends a tenant, or resumes it.
func (t Tenants) SetSuspended(ctx context.Context, name string, suspended bool) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if suspended {
		return op.master.SuspendTenant(ctx, op.who.Actor(), name)
	}
	return op.master.ResumeTenant(ctx, op.who.Actor(), name)
}

// Usage returns what the caller's tenant takes of the master. Any of its users may ask.
func (t Tenants) Usage(ctx context.Context) (master.Usage, error) {
	op, err := t.caller.begin(ctx, anyCaller)
	if err != nil {
		return master.Usage{}, err
	}
	return op.tenant.Usage(ctx)
}
