package ops

import (
	"context"

	"strait/internal/refusal"
	"strait/internal/usage"
)

// KeepUsage samples the tenants' usage until Close.
func (s *Service) KeepUsage() { s.tasks.Go(func() { s.usage.Keep(s.lifetime) }) }

// Usage returns what the caller's tenant takes of the master, and may take. Any of its users may ask.
func (t Tenants) Usage(ctx context.Context) (usage.Report, error) {
	op, err := t.caller.beginIdle(ctx, anyCaller)
	if err != nil {
		return usage.Report{}, err
	}
	return usage.Of(ctx, op.tenant)
}

// UsageHistory returns what tenants have taken over time, also those that were removed since.
func (t Tenants) UsageHistory(ctx context.Context, q usage.Query) ([]usage.Period, error) {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return nil, err
	}
	return op.usage.Read(ctx, q)
}

// SetLimits changes some max_* keys in the table of an added tenant, as [usage.SetLimits] does.
func (t Tenants) SetLimits(ctx context.Context, name string, values map[string]string) error {
	op, err := t.caller.beginAtHost(ctx)
	if err != nil {
		return err
	}
	if len(values) == 0 {
		return refusal.Invalidf("name a limit to change, such as max_minions")
	}
	return op.registry.Hosting.Edit(ctx, op.who.Actor(), name, func(table string) (string, error) { return usage.SetLimits(table, values) })
}
