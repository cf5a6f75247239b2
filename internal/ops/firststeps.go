package ops

import (
	"context"

	"strait/internal/acl"
)

// FirstSteps returns which of "tree", "minion" and "job" the tenant still lacks, in that order.
func (t Tenants) FirstSteps(ctx context.Context) ([]string, error) {
	op, err := t.caller.beginIdle(ctx, holds(acl.Admin, ""))
	if err != nil {
		return nil, err
	}
	hasMinion, err := op.rows().HasAccepted(ctx)
	if err != nil {
		return nil, err
	}
	lastJob, err := op.rows().LastSerial(ctx) // which outlives the job
	remaining := []string{}
	if setup := op.tenant.Setup(); setup.SelfService && setup.Push == nil && len(setup.Remotes) == 0 && len(setup.FileRoots) == 0 {
		remaining = append(remaining, "tree")
	}
	if !hasMinion {
		remaining = append(remaining, "minion")
	}
	if lastJob == 0 {
		remaining = append(remaining, "job")
	}
	return remaining, err
}
