package ops

import (
	"context"
	"slices"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/settings"
	"strait/internal/tenant"
)

// Settings returns the tenant's own keys, without their secrets, and the host's limits.
func (c *Caller) Settings(ctx context.Context) (client.Settings, error) {
	op, err := c.beginIdle(ctx, holds(acl.Settings, ""))
	if err != nil {
		return client.Settings{}, err
	}
	return op.tenant.DescribeSettings()
}

// ChangeSettings changes the tenant's own keys, and returns them as Settings does.
func (c *Caller) ChangeSettings(ctx context.Context, change client.SettingsChange) (client.Settings, error) {
	op, err := c.beginIdle(ctx, holds(acl.Settings, ""))
	if err != nil {
		return client.Settings{}, err
	}
	edit := settings.Change{Unset: change.Unset, Typed: change.Typed, Values: change.Set}
	if err := op.tenant.ChangeSettings(ctx, op.who.Actor(), edit, op.guardSettings); err != nil {
		return client.Settings{}, err
	}
	return op.tenant.DescribeSettings()
}

// guardSettings leaves to administrators the keys that say who may log in, and with what rights.
func (op *operation) guardSettings(changed []string, _, _ *tenant.Config) error {
	if slices.Contains(changed, "oidc") || slices.Contains(changed, "external_auth") {
		return op.require(acl.Admin, "")
	}
	return nil
}
