package ops

import (
	"context"
	"slices"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/ratelimit"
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
	if err := op.limiter.Take(settingsLimit(op.tenant.Name())); err != nil {
		return client.Settings{}, err
	}
	edit := settings.Change{Unset: change.Unset, Typed: change.Typed, Values: change.Set}
	if err := op.tenant.ChangeSettings(ctx, op.who.Actor(), edit, op.guardSettings); err != nil {
		return client.Settings{}, err
	}
	return op.tenant.DescribeSettings()
}

// settingsLimit bounds changes, since each makes every node open the tenant's sources and Python anew.
func settingsLimit(tenant string) ratelimit.Limit {
	return ratelimit.Limit{What: "changes of settings", Key: "settings of " + tenant, Burst: 100, Interval: 2 * time.Second}
}

// guardSettings leaves to administrators the keys that say who may log in, and with what rights.
func (op *operation) guardSettings(changed []string, before, after *tenant.Config) error {
	if slices.Contains(changed, "oidc") || slices.Contains(changed, "external_auth") {
		if err := op.require(acl.Admin, ""); err != nil {
			return err
		}
	}
	if slices.Contains(changed, "oidc") {
		return op.guardSSO(before.OIDC, after.OIDC)
	}
	return nil
}
